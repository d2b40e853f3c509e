"""The user's own strategy: the example file, what names its runs, and a class passed from Python."""

import json
import shutil
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import commands
import pytest
from commands import ROOT, make_job

import cl_sweeps
from cl_sweeps import SettingError, Strategy, Term
from cl_sweeps.config.composer import Composer
from cl_sweeps.notebook.live_code import Description
from cl_sweeps.store import code


@pytest.fixture
def short(tiny, tmp_path):
    return [*tiny, "method=er", "tasks=2", "epochs=1", "workers=1", f"store={tmp_path / 'store'}"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A copy of the example that takes its cosine from a helper module."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    folder = shutil.copytree(ROOT / "examples", tmp_path / "project", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "feature_anchor.py").rename(folder / "own_anchor.py")
    edit(folder / "addon/anchor.yaml", "feature_anchor", "own_anchor")
    edit(folder / "own_anchor.py", "from torch import Tensor", "import own_helper\nfrom torch import Tensor")
    edit(folder / "own_anchor.py", "Term(self.loss, self.weight)", "Term(self.loss, self.weight * own_helper.SCALE)")
    (folder / "own_helper.py").write_text("SCALE = 1\n")
    yield folder
    for name in ("own_anchor", "own_helper"):
        sys.modules.pop(name, None)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.mark.parametrize(
    ("file", "old", "new", "renames"),
    [
        ("project/own_anchor.py", "1 - F", "2 - F", True),
        ("project/own_helper.py", "1", "2", True),
        ("cl_sweeps/strategies/replay/er.py", "True", "False", True),
        ("cl_sweeps/training/update.py", "import torch", "import os, torch", True),
        ("project/own_anchor.py", "    capturable", "\n    # A comment.\n    capturable", False),
        ("project/own_anchor.py", "A new loss", "Another docstring", False),
        ("cl_sweeps/strategies/icf.py", "True", "False", False),
        ("cl_sweeps/report/__init__.py", "", "import os\n", False),
        ("cl_sweeps/store/labels.py", "ALIKE", "SIMILAR", False),
    ],
)
def test_which_edits_rename_a_run(tiny, project, tmp_path, monkeypatch, file, old, new, renames):
    package = shutil.copytree(
        code.PACKAGE, tmp_path / "cl_sweeps", ignore=shutil.ignore_patterns("__pycache__", "quick")
    )
    monkeypatch.setattr(code, "PACKAGE", package)
    monkeypatch.setattr(cl_sweeps.__spec__, "submodule_search_locations", [str(package)])
    monkeypatch.setattr(commands, "composer", cache(lambda: Composer(project)))
    before = make_job(*tiny, "method=er", "addon=anchor").name
    edit(tmp_path / file, old, new)
    assert (make_job(*tiny, "method=er", "addon=anchor").name != before) == renames


def test_an_edit_between_two_calls_is_what_trains(short, project):
    def weights(*more):
        return [run["weights_sha256"] for run in cl_sweeps.run(*short, "addon=anchor", *more, config_dir=project)]

    sys.path.append(str(project))
    import own_helper

    once, twice = weights("lambda=1,2")
    edit(project / "own_helper.py", "1", "2")
    assert weights() == [twice] != [once]
    assert sys.modules["own_helper"] is own_helper


CELL = """
import torch
from cl_sweeps import Strategy, Term

SCALE, TABLE, KINDS = 1, torch.ones(2), {"a", "b", "c"}

def size(features):
    return SCALE * TABLE[0] * features.square().mean()

class Shrink(Strategy):
    def __init__(self, weight: float = 0.5, power: int = 1):
        super().__init__()
        self.weight, self.power = weight, power

    def terms(self, learner):
        return {"shrink": Term(lambda step: size(step.forward().features) ** self.power, self.weight)} if KINDS else {}
"""


def run_cell(text, name="<cell 1>"):
    namespace = {"__name__": "__main__"}
    exec(compile(text, name, "exec"), namespace)
    return namespace


def test_a_class_from_a_cell_is_named_by_what_it_does(short):
    def run(namespace, *more):
        results = cl_sweeps.run(*short, *more, addon=namespace["Shrink"])
        return [(result["name"], result["weights_sha256"]) for result in results]

    notebook = run_cell(CELL)
    base, half, whole = run(notebook, "addon=none", "lambda=0.5,1")
    assert len({base[1], half[1], whole[1]}) == 3
    assert run(run_cell(f"# Run again, after a restart.\n{CELL}", "<cell 7>")) == [half]
    notebook["SCALE"] = 2
    edits = [
        notebook,
        *(
            run_cell(CELL.replace(*change))
            for change in (("torch.ones", "2 * torch.ones"), ("= weight,", "= 2 * weight,"))
        ),
    ]
    for edited in edits:
        ((name, weights),) = run(edited)
        assert name not in (half[0], whole[0])
        assert weights == whole[1]
    notebook["SCALE"] = 1
    assert run(notebook, "force=true") == [half]
    assert run(notebook, "strategies.Shrink.power=2")[0][1] != half[1]


@pytest.mark.parametrize(
    "definition",
    [
        "@functools.cache\ndef used(): return 111",
        "@torch.no_grad()\ndef used(): return 111",
        "def used(x=111): return used(x)",
        "used = (lambda x: lambda: x)(111)",
        "used = functools.partial(max, 111)",
        "used = collections.defaultdict(int, a=numpy.full(9999, 111))",
        "used = torch.nn.Dropout(0.111)",
        "@dataclasses.dataclass\nclass Config:\n  x: int = 1\nused = Config(111)",
        "class used(enum.Enum):\n  A = 111",
        "class Base:\n  @property\n  def x(self): return 111\nclass used(Base): pass",
    ],
)
def test_a_class_is_described_by_all_that_it_uses(definition):
    def digest(text):
        start = "import collections, dataclasses, enum, functools, numpy, torch, cl_sweeps"
        cell = (
            f"{start}\n{text}\nclass Own(cl_sweeps.Strategy):\n  def build(self, learner): return [used for _ in 'a']"
        )
        return Description(run_cell(cell)["Own"]).digest

    assert digest(definition) == digest(f"unused = 1\n{definition}") != digest(definition.replace("111", "222"))


class Nothing(Strategy):
    def terms(self, learner):
        return {"nothing": Term(lambda step: 0 * step.forward().logits.sum())}


def test_a_classes_winners_are_rerun_as_they_are(short):
    finals = cl_sweeps.run(*short, "addon=none", "tune=2", "validation=0.25", "workers=1", addon=Nothing)
    store = Path(finals[0]["folder"]).parents[1]
    again = cl_sweeps.run(
        f"study={store / 'winners.yaml'}", f"store={store}", "device=cpu", "wandb.mode=disabled", addon=Nothing
    )
    assert again == finals and [result["addon"] for result in again] == ["none", "Nothing"]


def test_an_imported_class_and_what_is_not_a_strategy(short):
    base, added = cl_sweeps.run(*short, "addon=none", addon=Nothing)
    assert (added["addon"], added["weights_sha256"]) == ("Nothing", base["weights_sha256"])
    with pytest.raises(SettingError, match="not an instance"):
        cl_sweeps.run(*short, addon=Nothing())
    with pytest.raises(SettingError, match="cannot be copied"):
        cl_sweeps.run(*short, addon=run_cell(CELL + "import threading\nKINDS = threading.Lock()")["Shrink"])


def test_a_script_with_workers(short, project, tmp_path):
    """One worker pool serves versions of a class, and is replaced when a file that the class uses is edited."""
    script = CELL.replace("return SCALE", "return own_helper.SCALE * SCALE") + textwrap.dedent(f"""
        import json, pathlib, cl_sweeps, own_helper
        found = []
        def sweep(*more):
            found.append(cl_sweeps.run(*{short!r}, "workers=2", "seed=1,2", *more, addon=Shrink))
        sweep()
        SCALE = 2
        sweep()
        SCALE = 1
        sweep("force=true")
        pathlib.Path("own_helper.py").write_text("SCALE = 2.0")
        sweep()
        pathlib.Path("found.json").write_text(json.dumps(found))
    """)
    (project / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=project, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    found = json.loads((project / "found.json").read_text())
    first, doubled, again, edited = ([run["weights_sha256"] for run in sweep] for sweep in found)
    assert first == again != doubled == edited
    assert len({sweep[0]["name"] for sweep in found}) == 3
    assert len(cl_sweeps.load(found[0][0], config_dir=project).classes) == 10


def test_libraries_do_not_name_runs_wherever_they_are_installed(monkeypatch):
    monkeypatch.setattr("cl_sweeps.store.code.is_library", lambda path: False)
    modules = code.CodeReader().files("icf")
    assert len(modules) > 1 and all(name.startswith("cl_sweeps.strategies.") for name in modules.values())
