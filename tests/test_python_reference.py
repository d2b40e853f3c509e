"""The names in the first column of docs/python.md's tables exist, and take the arguments that it shows."""

import inspect
import re
from dataclasses import fields
from operator import attrgetter

import pytest
from commands import ROOT
from helpers import learner_inside, planned_step

import cl_sweeps
import cl_sweeps.report
from cl_sweeps.training.evaluation import Evaluation

PAGE = (ROOT / "docs/python.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))
TITLES = ["Running and loading", "Lightning", *(title for title in SECTIONS if title in cl_sweeps.__all__)]


def entries(title):
    """As in "step.has(name)". A cell that starts with a link is about a setting."""
    cells = re.findall(r"^\| (`[^|]*) \|", SECTIONS[title], re.MULTILINE)
    return [entry for cell in cells for entry in re.findall(r"`([^`]+)`", cell)]


def arguments(function):
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(inspect.Signature(bare)).replace("'", '"')


@pytest.fixture(scope="module")
def objects(tiny):
    """By the word before an entry's first dot, or else by its section's title."""
    learner = learner_inside(2, *tiny, "method=er")
    strategy = cl_sweeps.Strategy()
    strategy.log = learner.log  # as when training begins
    return {
        "cl_sweeps": cl_sweeps,
        "learner": learner,
        "network": learner.network,
        "task": learner.task,
        "plan": learner.make_plan(0),
        "step": planned_step(learner),
        "evaluation": Evaluation(None, None, None, {}),
        "Strategy": strategy,
        "Lightning": strategy,
        "Term": cl_sweeps.Term(print),
        "Needs": cl_sweeps.Needs(),
        "Memory": learner.memory,
        "Retrieval": cl_sweeps.Retrieval(),
    }


@pytest.mark.parametrize("title", TITLES)
def test_each_documented_name_exists_with_its_arguments(objects, title):
    assert entries(title)
    for entry in entries(title):
        name, rest = re.fullmatch(r"([\w.]+)(.*)", entry).groups()
        owner, _, path = name.partition(".")
        if rest.startswith("["):
            assert objects[name][rest.strip('["]')] is not None
            continue
        if name == title:
            found = getattr(cl_sweeps, name)
        else:
            found = attrgetter(path or name)(objects[owner if path else title])
        if rest:
            assert arguments(found) == rest, entry


def test_every_export_is_documented():
    called = {re.split(r"[.(]", entry)[1] for entry in entries("Running and loading")}
    assert set(cl_sweeps.__all__) <= {*SECTIONS, *called}


def test_every_hook_and_need_is_documented():
    hooks = {name for name, value in vars(cl_sweeps.Strategy).items() if inspect.isfunction(value) and name[0] != "_"}
    assert hooks <= {entry.partition("(")[0] for entry in entries("Strategy")}
    assert {field.name for field in fields(cl_sweeps.Needs)} == set(entries("Needs"))
