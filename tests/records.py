"""Made-up results in the store's format, for testing what reads them, and ways to read their report."""

import hashlib
import json
import math
import random

from cl_sweeps.report.choices import read_choices
from cl_sweeps.report.findings import Findings
from cl_sweeps.report.options import Options
from cl_sweeps.report.records import Reader
from cl_sweeps.report.sections import make_sections
from cl_sweeps.report.tables import Tables
from cl_sweeps.store.layout import FORMAT, Store
from cl_sweeps.store.result import Headline, keys
from cl_sweeps.store.searches import Dimension, SearchRecord, TrialRecord, write_search


def split_scores(accuracy):
    scores = {"final_accuracy": accuracy, "task_il_accuracy": 90.0, "forgetting": 90.0 - accuracy, "ece": accuracy / 5}
    scores |= {"seen_accuracy": accuracy, "balanced_accuracy": accuracy, "ece_pooled": 1.0, "nll": 1.0, "brier": 0.5}
    return scores | {
        "readouts": {"linear": scores, "nearest_mean": scores | {"final_accuracy": accuracy + 5}},
        "accuracy_matrix": [[90.0], [accuracy, accuracy]],
        "task_il_matrix": None,
        "after_task": [],
        "test_counts": [10, 10, 10, 10],
        "backward_transfer": accuracy - 90,
        "task_share": [0.3, 0.7],
        "reliability": {"count": [10, 30], "confidence": [0.4, 0.9], "accuracy": [0.3, 0.6]},
    }


def make_result(
    method="er", seed=0, accuracy=50.0, *, validated=None, code="c0de", finished_at="2026-01-01", **changes
):
    settings = {
        "method": method,
        "addon": "none",
        "benchmark": "quick",
        "scale": "full",
        "lambda": None,
        "buffer": 200,
        "memory": "reservoir",
        "readout": "linear",
        "precision": "fp32",
        "replay_size": 32,
        "epochs": 5,
        "batch_size": 32,
        "lr": 0.1,
        "stream": {"validation": 0.0 if validated is None else 0.1},
        "backbone": {"_target_": "convnet"},
        "strategies": {"main": {"_target_": f"strategies.{method}"}},
    } | changes
    condition = hashlib.sha256(json.dumps([settings, code], sort_keys=True).encode()).hexdigest()[:12]
    planned = {
        "name": f"{condition}-seed{seed}",
        "condition": condition,
        "settings": settings | {"seed": seed},
        "data": "da7a",
        "data_summary": None,
        "pretrained": None,
        "code": {f"strategies.{method}": code},
        "origin": {
            "lambda_arguments": [],
            "method_lambda_arguments": [],
            "addon_strategies": [],
            "follows_seed": {},
            "departures": [],
        },
    }
    return finished(planned, accuracy, validated=validated, finished_at=finished_at)


def finished(planned, accuracy, *, validated=None, finished_at="2026-01-01"):
    """A result for what `Job.public` gives."""
    return {
        **{name: planned["settings"][name] for name in keys(Headline)},
        **split_scores(accuracy),
        **planned,
        "weights_sha256": "5ha",
        "classes": ["a", "b", "c", "d"],
        "parameters": 1000,
        "resumes": 0,
        "versions": {"cl_sweeps": "1.0", "torch": "2.11.0"},
        "task_classes": [2, 2],
        "validation": None if validated is None else split_scores(validated),
        "diagnostics": [{}, {"centroid_drift": 0.25}],
        "checks": ["memory_quota"],
        "steps": 100,
        "times": {"train": 2.0, "eval": 0.1},
        "finished_at": finished_at,
        "hardware": {"device": "cpu", "cpu": "Xeon"},
    }


def seeds_of(method, accuracies, **changes):
    return [make_result(method, seed, float(accuracy), **changes) for seed, accuracy in enumerate(accuracies)]


def save(root, results, name="result"):
    runs = [Store(root).run(result["name"]) for result in results]
    for run, result in zip(runs, results, strict=True):
        run.folder.mkdir(parents=True, exist_ok=True)
        (run.folder / f"{name}.json").write_text(json.dumps({"format": FORMAT, **result}))
    return runs


def made_up_trials(space, preset, budget, tasks, stops, generator):
    """Random trials, halved after each of `stops`. The third diverges."""
    trials = []
    for place in range(budget):
        drawn = {name: one.low * (one.high / one.low) ** generator.random() for name, one in space.items()}
        values = {name: float(f"{value:.2g}") for name, value in drawn.items()} if place else preset
        level = 70 - 5 * abs(math.log(values["lr"] / 0.04)) + generator.gauss(0, 1.5)
        accuracies = [] if place == 2 else [level + 5 * (tasks - task) for task in range(1, tasks + 1)]
        trials.append(TrialRecord(values=values, accuracies=accuracies, steps=0, diverged=place == 2, runs=[]))
    for stop in stops:
        going = sorted((one for one in trials[1:] if len(one.accuracies) > stop), key=lambda one: one.accuracies[0])
        for trial in going[: len(going) // 2]:
            del trial.accuracies[stop:]
    for trial in trials:
        trial.steps = 20 * len(trial.accuracies)
    return trials


def save_tuned(root, method, accuracies, *, budget=12, chosen_at="2026-01-01", **changes):
    """Write a search that has ended, and its winner's final runs with these accuracies. Return the search.

    The untuned runs, which are not written, are `seeds_of(method, ..., **changes)`.
    """
    preset = make_result(method, **changes)
    names = ["lr"] if preset["settings"]["lambda"] is None else ["lr", "lambda"]
    space = {name: Dimension(low=0.003, high=1.0, log=True) for name in names}
    generator = random.Random(f"{preset['condition']} {budget}")
    trials = made_up_trials(space, {name: preset["settings"][name] for name in names}, budget, 5, [2, 3], generator)
    winner = max(range(budget), key=lambda place: trials[place].accuracies[4:])
    results = seeds_of(method, accuracies, **changes | trials[winner].values)
    for result in results:
        result["origin"]["departures"] = ["lr"] if winner else []
    save(root, results)
    search = SearchRecord(
        name=f"{method}-{preset['condition']}-{budget}",
        label=f"{method} buffer={preset['settings']['buffer']}",
        preset=preset["condition"],
        space=space,
        budget=budget,
        sampler="tpe",
        seeds=[1000],
        validation=0.1,
        tasks=5,
        stops=[2, 3],
        trials=trials,
        winner=winner,
        condition=results[0]["condition"],
        chosen_at=chosen_at,
    )
    write_search(Store(root), search)
    return search


def save_tuned_store(root):
    """What `method=er,derpp,ider buffer=200,500 tune=12 seed=0,1,2,3,4` might leave. Return its searches."""
    generator = random.Random(0)
    return [
        save_tuned(
            root,
            method,
            [level + buffer / 100 + generator.gauss(0, 0.7) for _ in range(5)],
            **{"buffer": buffer, "lambda": weight},
        )
        for method, weight, level in [("er", None, 60), ("derpp", 0.1, 64), ("ider", 0.05, 64.5)]
        for buffer in (200, 500)
    ]


def sections_of(root, **options):
    return make_sections(Reader(Store(root)).records, Options(**options))


def findings_of(root, **options):
    options["choices"] = read_choices(root)
    sections, options = sections_of(root, **options), Options(**options)
    return Findings(sections, options, [Tables(section, options).all() for section in sections])


def table(root, name, **options):
    """The rows of a table in a store with one section, as text; none if the report has no such table."""
    (section,) = sections_of(root, **options)
    header, *rows = Tables(section, Options(**options)).one(name).lines()
    return [dict(zip(header, row, strict=True)) for row in rows]


def pairs(root, **options):
    return {(row["condition"], row["against"]) for row in table(root, "comparisons", **options)}
