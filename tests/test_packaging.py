"""The package as users get it."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from functools import partial
from importlib.metadata import packages_distributions, version

import pytest
from commands import COMMAND, ROOT, results
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pages import broken_links

BESIDE_THE_PACKAGE = ("conf", "docs", "examples")  # in a checkout. A wheel has them inside it
OF_A_CHECKOUT = r"\b(docs/|examples/|conf/|multirun/recorded|make (run|test|reproduce|record|docs|digests)\b)"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LISTED = [*PROJECT["dependencies"], *(line for lines in PROJECT["optional-dependencies"].values() for line in lines)]
BOUNDS = {canonicalize_name(wanted.name): wanted.specifier for wanted in map(Requirement, LISTED)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A wheel that was built from the sdist, unpacked."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for folder in ("cl_sweeps", *BESIDE_THE_PACKAGE):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    return site


@pytest.fixture
def installed(site, tmp_path):
    """Runs a command with only the wheel, in an empty folder."""
    return partial(subprocess.check_output, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True)


def test_the_wheel_has_every_file(site):
    for folder in ("cl_sweeps", *BESIDE_THE_PACKAGE):
        for path in (ROOT / folder).rglob("*.*"):
            shipped = site / "cl_sweeps" / str(path.relative_to(ROOT)).removeprefix("cl_sweeps/")
            assert shipped.exists() or "__pycache__" in path.parts, path


def test_the_wheel_works_in_an_empty_folder(site, installed, tmp_path):
    assert str(site / "cl_sweeps" / "conf") in installed([*COMMAND, "--info", "searchpath"])
    settings = ["epochs=1", "tasks=2", "backbone.width=4", "threads=1", "wandb.mode=disabled", "report=true"]
    assert "Report:" in installed([*COMMAND, *settings])
    assert [result["benchmark"] for result in results(tmp_path / "multirun")] == ["quick"]


@pytest.mark.parametrize("command", ["", ".report", ".reproduce", ".export", ".store", ".dashboard"])
def test_help_leads_to_the_manual_in_the_wheel(site, installed, command):
    printed = installed([sys.executable, "-m", f"cl_sweeps{command}", "--help"])
    manual = site / "cl_sweeps/docs"
    pages = re.findall(r"\S+\.md", printed)
    assert str(manual) in printed
    assert pages
    assert all((manual / page).is_file() for page in pages)
    assert not re.search(OF_A_CHECKOUT, printed.replace(str(manual), ""))


def test_the_manuals_links_stay_inside_the_wheel(site):
    pages = [page for page in site.glob("cl_sweeps/docs/**/*.md") if page.name != "contributing.md"]
    assert {page.name: broken for page in pages if (broken := broken_links(page))} == {}


def test_no_tutorial_needs_a_checkout():
    for page in ROOT.glob("docs/tutorials/*.md"):
        assert not re.search(OF_A_CHECKOUT, page.read_text(encoding="utf-8")), page


def test_no_message_needs_a_checkout():
    """Docstrings are for those who read the source, and two commands are for contributors."""
    for path in ROOT.glob("cl_sweeps/**/*.py"):
        if path.match("reproduce/docs.py") or path.match("store/digests.py"):
            continue
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                assert not re.search(OF_A_CHECKOUT, str(node.value)), f"{path}:{node.lineno}"


def test_every_library_that_is_imported_is_declared():
    modules = set()
    for path in ROOT.glob("cl_sweeps/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    providers = packages_distributions()
    for module in modules - sys.stdlib_module_names - {"cl_sweeps", "triton"}:  # torch chooses its own Triton
        assert BOUNDS.keys() & set(map(canonicalize_name, providers.get(module, [module]))), module


def test_the_bounds_admit_the_tested_releases_and_no_harmful_one():
    for wanted in map(Requirement, PROJECT["dependencies"]):
        assert version(wanted.name) in wanted.specifier, wanted
    for name, release in (("lightning", "2.6.2"), ("lightning", "2.6.3"), ("wandb-workspaces", "0.4.0")):
        assert release not in BOUNDS[name]
    for name in ("cloudpickle", "hydra-core", "joblib", "lightning", "omegaconf", "submitit", "torch", "wandb"):
        assert "999" not in BOUNDS[name], f"private names of {name} are used"


def test_nothing_installs_the_project_by_its_name():
    """On PyPI that name is not ours."""
    assert "cl-sweeps" not in BOUNDS
    for pattern in ("*.md", "Makefile", "docs/**/*.md", "cl_sweeps/**/*.py", "conf/**/*.yaml"):
        for path in ROOT.glob(pattern):
            assert not re.search(r"pip install\W+(-\S+\W+)*cl[_-]sweeps", path.read_text(encoding="utf-8")), path
