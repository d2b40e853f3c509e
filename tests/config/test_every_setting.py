"""No setting is ignored in silence."""

import random

import pytest
from commands import METHODS, ROOT, composer

from cl_sweeps.config.request import Request
from cl_sweeps.config.schema import GROUPS, declared
from cl_sweeps.config.study import written
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import flatten
from cl_sweeps.sweep.hardware import Hardware
from cl_sweeps.sweep.jobs import JobList

CONTEXTS = [
    "",
    "buffer=0",
    "epochs=1",
    "lr=0.3",
    "optimizer.name=adam",
    "validation=0.2",
    "backbone=mlp",
    "scale=small",
]
# Values to try where none can be made from the present one. Any other setting at null gets a number.
OTHERS = {
    "memory": ["greedy", "herding"],
    "readout": ["nearest_mean", "linear"],
    "name": ["adam", "sgd"],
    "schedule": ["cosine"],
    "precision": ["bf16"],
    "device": ["cuda:7"],
    "mode": ["offline"],
    "logger": ["csv"],
    "milestones": [[0.5]],
    "mean": [[0.5]],
    "std": [[0.5]],
    "restart": [False],
    "report": [True],
    "memory_options": ["{a:1}"],
    "callbacks": ["{timer:{_target_:lightning.pytorch.callbacks.Timer}}"],
    **dict.fromkeys(("momentum", "warmup", "validation"), (0.25,)),
    "image_size": [20],
}


def outcome(overrides):
    """The run's name, how it is carried out, and the settings that the user is told have no effect."""
    request = Request(composer(), overrides, multirun=False)
    listed = JobList(request.jobs, Hardware(None))
    (job,) = listed.jobs
    return (job.name, job.source, job.execution, request.options), " ".join(listed.ignored), request.jobs[0], job


def another(name, value, in_use):
    if listed := OTHERS.get(name.rpartition(".")[2]):
        return next(other for other in (*listed, None) if other not in (value, in_use))
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1 if isinstance(value, int) else value * 0.7 or 0.25
    return {str: "other", list: ["other"], dict: "{other:other}"}.get(type(value), 3)


@pytest.mark.parametrize("seed", range(8))
def test_changing_one_setting_changes_the_run_or_is_refused_or_reported(tiny, seed):
    rng = random.Random(seed)
    while True:
        base = [tiny[0], "device=cpu", "precision=fp32", f"method={rng.choice(METHODS)}"]
        base += [f"addon={rng.choice(['none', 'none', 'icf', 'ider'])}", *rng.choice(CONTEXTS).split()]
        try:
            before, _, composed, job = outcome(base)
            break
        except SettingError:
            continue
    values = dict(flatten(composed.config.model_dump(by_alias=True)))
    in_use = dict(flatten(job.settings.plain()))
    presets = [name for name in values if name.startswith(("benchmark.", "method.", "scale.", "addon.", "study."))]
    # Each seed takes all ordinary settings, and its share of those inside the presets.
    names = [name for name in values if name not in presets] + presets[seed::8]
    silent, accepted = [], 0
    for name in names:
        override = f"{name}={written(another(name, values[name], in_use.get(name)))}"
        try:
            after, told, _, _ = outcome([*base, override])
        except SettingError:
            continue
        accepted += 1
        if after == before and name not in told:
            silent.append(override)
    assert not silent, base
    assert accepted > 0.6 * len(names)


def test_every_declared_setting_is_in_the_manual():
    manual = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    ordinary = [name for name, section in declared().items() if not section and name.split(".")[0] not in GROUPS]
    assert [name for name in ordinary if f"`{name}" not in manual] == []
