"""The scores that were added after a run was stored, worked out from its files. Nothing in the store is changed."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from cl_sweeps import metrics
from cl_sweeps.data.cache import cache_folder, short_digest
from cl_sweeps.files import read_json
from cl_sweeps.store.arrays import UNREADABLE, array_name
from cl_sweeps.store.layout import Run
from cl_sweeps.store.result import Content

FORMAT = 1  # of the files in the cache. Raise it also if `metrics.class_scores` changes
OF_EVERY_READOUT = ("seen_accuracy", "balanced_accuracy", "top5_accuracy")

ByReadout = dict[str, dict[str, Any]]


def splits_of(result: Content) -> dict[str, Content]:
    return {"test": result} | ({"validation": result["validation"]} if result["validation"] else {})


def completed(result: dict[str, Any], run: Run) -> dict[str, Any]:
    if "class_accuracies" in result:
        return result
    by_class = cached_class_scores(result, run)
    splits = {
        name: completed_split(split, by_class.get(name, {}), result["readout"])
        for name, split in splits_of(result).items()
    }
    return splits["test"] | {"validation": splits.get("validation")}


def completed_split(split: Content, by_class: ByReadout, reported: str) -> dict[str, Any]:
    seen = [task.get("seen_accuracy") for task in split["after_task"]]
    incremental = {"average_incremental_accuracy": None if None in seen else metrics.average_incremental_accuracy(seen)}
    readouts = dict(split["readouts"])
    for readout, scores in by_class.items():
        readouts[readout] = readouts[readout] | {name: scores[name] for name in OF_EVERY_READOUT}
    return {**split, **incremental, **by_class.get(reported, {}), "readouts": readouts}


def cached_class_scores(result: Content, run: Run) -> dict[str, ByReadout]:
    """By split; empty without usable logits. They are cached, since a large store has gigabytes of logits."""
    try:
        stat = run.logits.stat()
        name = short_digest([str(run.logits), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
        entry = cache_folder() / f"scores-{FORMAT}" / f"{name}.json"
        with suppress(OSError, ValueError):  # a file that was cut off is not JSON
            return read_json(entry)
        with np.load(run.logits) as arrays:
            found = {split: class_scores(result, split, arrays) for split in splits_of(result)}
    except UNREADABLE:
        return {}
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(json.dumps(found))
    return found


def class_scores(result: Content, split: str, arrays: Any) -> ByReadout:
    """Other readouts are read only for the tables' sake: release 0.1.0 stored no balanced accuracy for them."""
    stored, reported = splits_of(result)[split], result["readout"]
    labels = arrays[array_name(split, "labels")]
    others = [name for name in stored["readouts"] if name != reported and "test_counts" not in stored]
    names = {reported: "logits"} | {readout: f"logits_{readout}" for readout in others}
    classes = sum(result["task_classes"])
    return {
        readout: metrics.class_scores(metrics.ranks(arrays[array_name(split, name)], labels), labels, classes)
        for readout, name in names.items()
    }
