"""Fill in the page's template, with its style sheet and scripts inside it."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cl_sweeps import __version__
from cl_sweeps.report.figures.canvas import Picture
from cl_sweeps.report.formats import Link, Numbers, Table, text_of
from cl_sweeps.report.page.columns import Columns
from cl_sweeps.report.page.data import page_data
from cl_sweeps.report.sections import Section
from cl_sweeps.report.statistics import power_note
from cl_sweeps.store.result import ACCURACY

SCRIPTS = ("common.js", "downloads.js", "filter.js", "tables.js", "chart.js", "runs.js")  # they share one scope
FIRST_ROWS = 50  # of a table: the others are shown on request
MAX_COMPARISONS = 5000  # of one table that the page holds, since pairs can outnumber runs many times

# Where a section's tables stand. Any other is folded away under "More tables".
RESULTS = (
    *("results", "validation_comparisons", "comparisons", "balanced_comparisons", "not_comparable", "not_compared"),
    *("best_lambda", "online", "domains"),
)
TUNING = ("winners", "trials")
RUNS = ("runs", "other_code")


@dataclass
class Part:
    """What the page shows of one section."""

    section: Section
    benchmark: str  # its published name
    tables: dict[str, Table]
    pictures: list[Picture] | None  # None if the section is not among those that get figures
    code_notes: list[str]

    def details(self, *, unlike: Sequence["Part"] = ()) -> str:
        """What its title says beyond the benchmark; or only what tells it from the other parts of that benchmark."""
        words = self.section.details.items()
        alike = [part.section.details for part in unlike if part.section.benchmark == self.section.benchmark]
        return ", ".join(
            f"{key}={value}" for key, value in words if not alike or any(other.get(key) != value for other in alike)
        )

    def tables_among(self, names: Sequence[str]) -> list[Table]:
        return [self.tables[name] for name in names if name in self.tables]

    @property
    def more_tables(self) -> list[Table]:
        return [table for name, table in self.tables.items() if name not in (*RESULTS, *TUNING, *RUNS)]

    def figures(self, *, of_searches: bool) -> list[Picture]:
        return [picture for picture in self.pictures or () if picture.name.startswith("search") == of_searches]

    @property
    def is_tuned(self) -> bool:
        return bool(self.tables_among(TUNING) or self.figures(of_searches=True))

    @property
    def power(self) -> str:
        """What the usual number of seeds can show."""
        counts = [len(one.done) for one in self.section.finished if not one.repeats(one.scores(ACCURACY).values())]
        seeds = Counter([count for count in counts if count > 1] or counts).most_common(1)
        return power_note(seeds[0][0]) if seeds else ""

    @property
    def checks(self) -> Counter[str]:
        return Counter(check for result in self.section.results for check in result["checks"])

    @property
    def only(self) -> str:
        """The words for --only that pick this section."""
        shown = self.section.conditions[0].shown
        names = ("benchmark", "scale", "data", "encoder", "preprocess")
        return " ".join(f"{name}={shown[name]}" for name in names if name in shown)


def asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def in_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def sort_value(cell: Numbers | int) -> str:
    """Empty for a cell that holds no number. An interval is sorted by its lower end."""
    value = next(iter(cell.values.values()), None) if isinstance(cell, Numbers) else cell
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def render(parts: Sequence[Part], files: Mapping[str, bytes], **opening: Any) -> str:
    """`files` are those to download, and `opening` is what the template shows above the sections."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"text": text_of, "base64": in_base64, "sort_value": sort_value, "columns": Columns}
    environment.tests["link"] = lambda cell: isinstance(cell, Link)
    environment.tests["numbers"] = lambda cell: isinstance(cell, Numbers)
    sections = [part.section for part in parts]
    conditions = {condition.id: condition for section in sections for condition in section.conditions}
    environment.globals |= {"conditions": conditions, "FIRST_ROWS": FIRST_ROWS, "MAX_COMPARISONS": MAX_COMPARISONS}
    script = "\n".join(map(asset, SCRIPTS))
    return environment.get_template("page.html").render(
        parts=parts,
        places={"results": RESULTS, "runs": RUNS},
        states=Counter(record.status for condition in conditions.values() for record in condition.records),
        data=page_data(sections, files),
        style=asset("page.css"),
        script=script,
        script_digest=in_base64(hashlib.sha256(script.encode()).digest()),
        version=__version__,
        **opening,
    )
