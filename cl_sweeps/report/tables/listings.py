"""Tables that list runs."""

from cl_sweeps.report.formats import Row, Table, number
from cl_sweeps.report.tables.source import Source, link, listed
from cl_sweeps.store.summary import device_of


def runs(source: Source) -> Table:
    rows: list[Row] = [
        {
            "condition": link(condition),
            "seed": record.seed,
            **{score.title: number(score.of(record.content), ".2f") for score in source.scores},
            "readout": source.readout(condition),
            "seconds": number(record.content.get("times", {}).get("train")),
            "device": device_of(record.content) if record.status == "done" else None,
            "status": ": ".join(filter(None, (record.status, record.failure))),
            "folder": f"runs/{record.run.name}",
        }
        for condition in source.section.conditions
        for record in condition.records
    ]
    return source.table("runs", "Runs", rows, "Every run, with its training time.")


def other_code(source: Source) -> Table:
    rows: list[Row] = [
        {
            "condition": condition.label,
            "seeds": listed([record.seed for record in condition.records]),
            "reason": reason,
            "folders": f"runs/{condition.records[0].run.name.rpartition('-')[0]}-*",
        }
        for condition, reason in source.section.apart.items()
    ]
    caption = "No table, figure or test uses these runs. With --older, a report of its own does."
    return source.table("other_code", "Runs of other code", rows, caption)
