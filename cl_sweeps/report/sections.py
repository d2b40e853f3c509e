"""A store's runs into sections, which share their data, their encoder and a version of the code."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cl_sweeps.config.origin import ENCODING
from cl_sweeps.errors import SettingError
from cl_sweeps.report.conditions import Condition, group_by, level_order, make_conditions
from cl_sweeps.report.options import Options
from cl_sweeps.report.records import Record
from cl_sweeps.store.frame import Place, place
from cl_sweeps.store.labels import BUILT_IN, TUNED_EARLIER, data_names
from cl_sweeps.store.versions import PresentCode, select

MAX_NAME = 200  # characters of a section's folder


@dataclass
class Section:
    """The conditions of one benchmark, at one scale, on the same images, seen through the same encoder or none."""

    name: str  # of its folder
    benchmark: str
    details: dict[str, str]  # what its title says beyond that
    conditions: list[Condition]
    split: str  # that its scores are from: test or validation
    apart: dict[Condition, str]  # those of other code, which no table uses, each with the reason
    current: bool  # False if none of its finished runs is of the present code
    data_notes: list[str]  # how its data differs from that of its benchmark's other sections

    @property
    def title(self) -> str:
        return ", ".join([self.benchmark, *(f"{key}={value}" for key, value in self.details.items())])

    @property
    def finished(self) -> list[Condition]:
        return [condition for condition in self.conditions if condition.done]

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        return [result for condition in self.conditions for result in condition.results]

    @cached_property
    def factors(self) -> dict[str, list[str]]:
        """For each method, the settings that its labels name. Not lambda, if that is only tuned to the buffer."""
        factors = {}
        for method, conditions in group_by(self.conditions, lambda condition: condition.method).items():
            given = [one for one in conditions if "lambda" not in one.tuned or one.won_as_preset]
            points = {(one.shown["buffer"], one.shown["lambda"]) for one in given}
            swept = len(points) > len(dict(points))
            keys = dict.fromkeys(key for condition in conditions for key in condition.keys)
            factors[method] = [key for key in keys if key != "lambda" or swept]
        return factors

    def families(self, key: str, *, unfinished: bool = False) -> list[list[Condition]]:
        """Conditions that differ in this one setting alone, each family in the order of its levels.

        What a search chose is no difference, but the winners of searches form families of their own.
        A preset that won is also among the untuned.
        """
        conditions = self.conditions if unfinished else self.finished

        def others(condition: Condition) -> tuple[str | None, ...]:
            names = (name for name in self.factors[condition.method] if name != key)
            values = (None if name in condition.tuned else condition.shown.get(name) for name in names)
            return condition.method, condition.tuning, *values

        groups = defaultdict(list)
        for one in conditions:
            if one.tuning != TUNED_EARLIER and key in self.factors[one.method]:
                for role in one.roles:
                    if key not in role.tuned:
                        groups[others(role)].append(one)
        families = [
            sorted(family, key=lambda condition: level_order(condition.shown.get(key, "absent")))
            for family in groups.values()
            if len({condition.shown.get(key) for condition in family}) > 1
        ]
        # Presets that all won form two families, of which one may add nothing to the other.
        for family in [family for family in families if all(one.won_as_preset for one in family)]:
            if any(other is not family and set(family) <= set(other) for other in families):
                families = [other for other in families if other is not family]
        return families


def make_sections(records: list[Record], options: Options, present: PresentCode | None = None) -> list[Section]:
    if options.validation:
        records = [found.on_validation() for found in records if found.content["settings"]["stream"].get("validation")]
        if not records:
            raise SettingError("--validation: no run has validation data. Sweep with validation=0.1.")
    present = present or PresentCode()
    places = dict(sorted(group_by(records, lambda record: place(record.content)).items()))
    sections: list[Section] = []
    for alike in group_by(places, lambda key: (key.benchmark, key.scale)).values():
        names = data_names((key.data, record.data_file) for key in alike for record in places[key])
        keys = {name: [key for key in alike if key.data == digest] for digest, name in names.items()}
        by_data = {data: [record for key in found for record in places[key]] for data, found in keys.items()}
        for data in sorted(keys):
            for key, protocol in protocols({key: places[key][0] for key in keys[data]}).items():
                section = make_section(places[key], data, by_data, protocol, options, present)
                if any(earlier.name.lower() == section.name.lower() for earlier in sections):
                    section.name += f"-{len(sections)}"
                sections.append(section)
    if records:
        check_words(sections, options)
    return [section for section in sections if section.conditions or section.apart]


def protocols(examples: dict[Place, Record]) -> dict[Place, dict[str, str]]:
    """For the sections of one data set, the words that tell them apart. An encoder is always named."""
    scenarios_differ = len({key.scenario for key in examples}) > 1
    found = {}
    for key, record in examples.items():
        settings = record.content["settings"]
        words = {name: str(settings[name]) for name in ENCODING if settings.get(name) is not None}
        if scenarios_differ and key.scenario != "classes":
            words["scenario"] = key.scenario
        if key.continued:
            words["runs"] = "continued"
        found[key] = words
    alike = [key for key, words in found.items() if list(found.values()).count(words) > 1]
    for key in alike:  # one name stood for other weights
        found[key]["encoder"] += f"@{key.encoder[:8]}"
    return found


def make_section(
    members: list[Record],
    data: str,
    by_data: dict[str, list[Record]],
    protocol: dict[str, str],
    options: Options,
    present: PresentCode,
) -> Section:
    """`by_data` holds all the runs of its benchmark and scale, by the name of their data."""
    settings = members[0].content["settings"]
    details = {}
    if settings["scale"] != "full":
        details["scale"] = settings["scale"]
    if len(by_data) > 1 or members[0].data_file not in (None, BUILT_IN):
        details["data"] = data
    details |= protocol
    if options.validation:
        details["split"] = "validation"
    in_name = [value for key, value in details.items() if key != "data" or len(by_data) > 1]

    selection = select([(record.run, record.content) for record in members], present)

    def conditions_of(records: list[Record]) -> list[Condition]:
        conditions = make_conditions(records, selection.apart, data, options.choices.names)
        if options.only is None:
            return conditions
        kept = [record for one in conditions if one.matches(options.only) for record in one.records]
        # They are labelled again, since fewer conditions need fewer words.
        return make_conditions(kept, selection.apart, data, options.choices.names)

    left_out = group_by(members, lambda record: not options.older and record.run.name in selection.apart)
    return Section(
        name=re.sub(r"[^\w-]", "_", "-".join([settings["benchmark"], *in_name]), flags=re.ASCII)[:MAX_NAME],
        benchmark=settings["benchmark"],
        details=details,
        conditions=conditions_of(left_out.get(False, [])),
        split="validation" if options.validation else "test",
        apart={one: selection.apart[one.records[0].run.name] for one in conditions_of(left_out.get(True, []))},
        current=selection.current or all(record.status != "done" for record in members),
        data_notes=list(data_notes(data, by_data)),
    )


def check_words(sections: list[Section], options: Options) -> None:
    """Refuse an --only or a --baseline that picks nothing."""
    apart = [condition for section in sections for condition in section.apart]
    finished = [condition for section in sections for condition in section.finished]
    if not any(section.conditions for section in sections):
        if apart:
            raise SettingError(f"--only {options.only} matches only runs of other code. Add --older to use them.")
        raise SettingError(
            f"--only {options.only} matches no condition. Give words of a label, as in 'er,ider buffer=200'."
        )
    if options.baseline is not None and not any(condition.matches(options.baseline) for condition in finished):
        if any(condition.matches(options.baseline) for condition in apart):
            raise SettingError(
                f"--baseline {options.baseline} matches only runs of other code. Add --older to use them."
            )
        examples = "; ".join(condition.label for condition in finished[:8])
        among = "" if options.only is None else f" among those that --only {options.only} keeps"
        raise SettingError(
            f"--baseline {options.baseline} matches no finished condition{among}. Some labels: {examples}."
        )


def data_notes(data: str, by_data: dict[str, list[Record]]) -> Iterator[str]:
    """Sentences on the copies of this data, and on how it differs from the first of the others."""
    if len(files := sorted({record.data_file for record in by_data[data] if record.data_file})) > 1:
        yield f"{' and '.join(files)} hold the same images and labels."
    if others := sorted(by_data.keys() - {data}):
        ours, theirs = data_facts(by_data[data]), data_facts(by_data[others[0]])
        shared = [name for name in ours if name in theirs]
        differences = [f"{name}: {ours[name]} against {theirs[name]}" for name in shared if ours[name] != theirs[name]]
        if not differences:
            differences = [
                "other pixels or labels, at the same counts and shape" if "shape" in shared else "other images"
            ]
        yield f"Not comparable with data={others[0]}. This data differs from it in {'; '.join(differences)}."


def data_facts(records: list[Record]) -> dict[str, str]:
    """What the runs have recorded of their data. Release 0.1.0 recorded only the classes."""
    facts = {}
    for record in records:
        if summary := record.content["data_summary"]:
            facts["classes"] = f"{summary['classes']:,}"
            facts["training images"] = f"{summary['counts']['train']:,}"
            facts["test images"] = f"{summary['counts']['test']:,}"
            if summary["shape"]:  # files that an encoder reads have none
                facts["shape"] = "×".join(map(str, summary["shape"]))
            break
        if record.status == "done":
            facts["classes"] = f"{len(record.content['classes']):,}"
    return facts
