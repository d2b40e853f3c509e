"""The table that ends a sweep: mean ± population deviation over the seeds of each condition."""

from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from cl_sweeps.store.layout import Run
from cl_sweeps.store.summary import COLUMNS, summary_rows


def spread(row: dict[str, Any], title: str) -> str:
    if title not in row:
        return "-"
    deviation = row[f"{title} deviation"]
    return f"{row[title]:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def closing_table(runs: dict[Run, str]) -> Table:
    rows = summary_rows(runs)
    titles = [*COLUMNS.values(), *["validation"] * any("validation" in row for row in rows)]
    table = Table(
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        caption="percent; mean ± population deviation over seeds",
        caption_justify="left",
    )
    table.add_column("condition", overflow="fold")
    for title in ("runs", *titles):
        table.add_column(title, justify="right", no_wrap=True)
    for row in rows:
        count = f"{row['finished']}/{row['planned']}" + f", {row['failed']} failed" * bool(row["failed"])
        table.add_row(Text(row["condition"]), count, *(spread(row, title) for title in titles))
    return table
