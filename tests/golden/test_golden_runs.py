"""What each method computes, pinned. `make golden` records it again, after a revision has been raised."""

import hashlib
import json
import os
from collections import Counter
from pathlib import Path

import pytest
import torch
from commands import CLOSED_FORM, RECIPES
from helpers import Recorder, learner_inside, train

from cl_sweeps.training.update import Update

FOLDER = Path(__file__).parent
RECORDING = bool(os.environ.get("RECORD_GOLDEN"))
TORCH = torch.__version__.partition("+")[0]


def pinned(file, recipe, measured):
    path = FOLDER / file
    content = json.loads(path.read_text()) if path.exists() else {}
    if RECORDING:
        content[recipe] = measured
        lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in sorted(content.items()))
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return content[recipe]


def settings_of(tiny, recipe):
    rate = 0.001 if recipe == "method=cdd" else 0.02  # CDD's steep cosine head amplifies a processor's rounding
    return [*tiny, *recipe.split(), "precision=fp32", "tasks=2", f"lr={rate}", "diagnostics_every=0"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_losses_across_a_task_boundary(tiny, recipe):
    check_losses(recipe, settings_of(tiny, recipe))


@pytest.mark.parametrize("method", [*CLOSED_FORM, "best", "er", "ider"])
def test_losses_on_features(on_features, method):
    smaller = ["strategies.ranpac.size=300"] if method == "ranpac" else []
    check_losses(f"method={method} on features", [*settings_of(on_features, f"method={method}"), *smaller])


def check_losses(recipe, settings):
    loop = train(*settings)
    measured = {
        f"task {row['task']}, step {row['step']}, {name}": round(value, 6)
        for row in loop.progress.history
        for name, value in row.items()
        if name.startswith("loss/") or name == "test/nll"
    }
    expected = pinned("losses.json", recipe, measured)
    assert measured == pytest.approx(expected, rel=5e-3, abs=1e-4), "results changed: raise the revision"


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_operations_of_a_step(tiny, recipe):
    """They are what a GPU replays, so a change to them needs the GPU tests."""
    learner = learner_inside(1 if recipe == "method=joint" else 2, *settings_of(tiny, recipe), "tasks=5")
    update = Update(learner)
    table, shapes = learner.make_plan(1).pack(learner.device)
    torch.manual_seed(0)
    with Recorder() as recorder:
        update(table[0], shapes[0])
    measured = {
        "torch": TORCH,
        "counts": dict(Counter(str(operation).removeprefix("aten.") for operation, _ in recorder.calls)),
        "digest": hashlib.sha256(repr(recorder.calls).encode()).hexdigest()[:16],
    }
    expected = pinned("operations.json", recipe, measured)
    if expected["torch"] != TORCH:
        pytest.skip(f"the operations were recorded with torch {expected['torch']}")
    assert measured["counts"] == expected["counts"]
    assert measured["digest"] == expected["digest"], "the order, shapes or arguments of the operations changed"
