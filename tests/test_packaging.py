"""The package as users get it."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, version

from commands import COMMAND, ROOT, results
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LISTED = [*PROJECT["dependencies"], *(line for lines in PROJECT["optional-dependencies"].values() for line in lines)]
BOUNDS = {canonicalize_name(wanted.name): wanted.specifier for wanted in map(Requirement, LISTED)}


def test_a_wheel_built_from_the_sdist_works_in_an_empty_folder(tmp_path):
    source, site, empty = (tmp_path / name for name in ("source", "site", "empty"))
    for folder in ("cl_sweeps", "conf"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = {str(path.relative_to(source)) for path in source.glob("*/**/*") if path.is_file()}
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name if name.startswith("cl_sweeps") else f"cl_sweeps/{name}" for name in files} <= set(
            wheel.namelist()
        )
        wheel.extractall(site)
    empty.mkdir()
    options = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    assert str(site / "cl_sweeps" / "conf") in subprocess.check_output([*COMMAND, "--info", "searchpath"], **options)
    settings = ["epochs=1", "tasks=2", "backbone.width=4", "threads=1", "wandb.mode=disabled", "report=true"]
    assert "Report:" in subprocess.check_output([*COMMAND, *settings], **options)
    assert [result["benchmark"] for result in results(empty / "multirun")] == ["quick"]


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
    for pattern in ("*.md", "Makefile", "docs/*.md", "cl_sweeps/**/*.py", "conf/**/*.yaml"):
        for path in ROOT.glob(pattern):
            assert not re.search(r"pip install\W+(-\S+\W+)*cl[_-]sweeps", path.read_text(encoding="utf-8")), path
