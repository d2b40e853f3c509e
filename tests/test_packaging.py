"""The package as users get it."""

import os
import shutil
import subprocess
import sys
import zipfile

from commands import COMMAND, ROOT, results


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
