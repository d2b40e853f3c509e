"""What names a run, and what must never do so."""

import importlib
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from commands import job_list, make_job

import cl_sweeps
from cl_sweeps import parts
from cl_sweeps.settings import Settings
from cl_sweeps.store import code, format1
from cl_sweeps.store.digests import source_digests


def test_the_package_knows_its_own_source():
    assert code.released_digests() == source_digests(), "raise the revision if results can change; run `make digests`"


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ("method=icf", "icf-quick-1c1935a81bad-seed42"),
        ("method=gdumb seed=3", "gdumb-quick-3ea761eb7404-seed3"),
        ("method=derpp addon=ider lambda=1", "derpp_ider-quick-9b1abb7f27fe-seed42"),
    ],
)
def test_names_stay_as_they_were_released(settings, name):
    """If this fails and no revision was raised, every user's finished runs have become pending."""
    assert make_job(*settings.split(), "precision=fp32", "device=cpu").name == name


def test_a_new_setting_at_its_neutral_value_renames_nothing(tiny):
    class Later(Settings):
        novelty: float = 0

    job = make_job(*tiny)
    names = [replace(job, settings=Later(**job.settings.plain(), novelty=value)).name for value in (0, 1)]
    assert names[0] == job.name != names[1]


def test_a_release_renames_runs_only_with_a_revision(tiny, tmp_path, monkeypatch):
    def names():
        return [make_job(*tiny, f"method={method}").name for method in ("icf", "er")]

    def release():
        digests = source_digests()
        monkeypatch.setattr(code, "released_digests", lambda: digests)

    release()
    icf, er = names()
    package = shutil.copytree(code.PACKAGE, tmp_path / "cl_sweeps", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code, "PACKAGE", package)
    monkeypatch.setattr(cl_sweeps.__spec__, "submodule_search_locations", [str(package)])
    source = package / "strategies/icf.py"
    source.write_text(source.read_text().replace("squared", "square_of_it"))
    assert names()[0] != icf and names()[1] == er  # a user's edit

    source.rename(package / "strategies/moved.py")
    moved = parts.shipped() | {"icf": parts.Part("strategy", 1, "strategies.moved.CentroidRepulsion")}
    monkeypatch.setattr(parts, "shipped", lambda: moved)
    release()
    assert names() == [icf, er]  # the same edit, and a move, in a release

    moved["icf"] = parts.Part("strategy", 2, moved["icf"].path)
    assert names()[0] != icf and names()[1] == er


def test_stored_files_name_shipped_parts_by_their_short_names(tiny):
    job = make_job(*tiny, f"strategies.icf._target_={parts.path_of('icf')}")
    assert job.name == make_job(*tiny).name
    assert "cl_sweeps." not in json.dumps(job.public())


def test_normalisation_names_a_run(tiny):
    assert make_job(*tiny, "+benchmark.source.standardise=false").name != make_job(*tiny).name


def test_renamed_classes_give_a_model_with_the_new_names(tiny, tmp_path):
    arrays = dict(np.load(tiny[0].removeprefix("data.path=")))
    settings = [*tiny, f"data.path={tmp_path / 'named.npz'}", f"store={tmp_path}", "tasks=1", "epochs=1"]
    for names in (list("abcdefghij"), list("bacdefghij")):
        np.savez(tmp_path / "named.npz", **arrays, classes=names)
        assert cl_sweeps.load(cl_sweeps.run(*settings)[0]).classes == names


def test_pretrained_weights_name_a_run(tiny, monkeypatch):
    pytest.importorskip("timm")
    settings = [item for item in tiny if "backbone" not in item] + ["backbone=timm", "backbone.pretrained=true"]
    names = set()
    for digest in ("first", "second"):
        monkeypatch.setattr("cl_sweeps.backbones.timm_models.weights_digest", lambda name, digest=digest: digest)
        names.add(make_job(*settings).name)
    assert len(names) == 2


def test_the_paths_of_the_first_release_still_name_their_parts():
    assert all(parts.name_of(path) == part["name"] for path, part in format1.release()["parts"].items())


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("import importlib; importlib.import_module('by_name')", []),
        ("", ["+strategies.own.make._target_=by_name.make"]),
        ("", ["+strategies.own.make=by_name.make"]),
    ],
)
def test_own_code_that_is_reached_by_name_counts(tmp_path, line, arguments):
    (tmp_path / "reaching.py").write_text(f"class Own:\n    pass\n{line}")
    names = set()
    for value in (1, 2):
        (tmp_path / "by_name.py").write_text(f"def make(): return {value}")
        names.add(job_list("+strategies.own._target_=reaching.Own", *arguments, config_dir=tmp_path).jobs[0].name)
    assert len(names) == 2


def test_a_constant_that_is_changed_only_in_memory_is_refused(tiny, tmp_path, monkeypatch):
    path = tmp_path / "with_constant.py"
    path.write_text("from cl_sweeps import Strategy\nRATE = 0.3\nclass Own(Strategy):\n    pass\n")
    os.utime(path, (0, 0))
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("with_constant").RATE = 0.1
    with pytest.raises(cl_sweeps.SettingError, match=r"with_constant\.RATE is 0\.1 here"):
        cl_sweeps.run(*tiny, f"store={tmp_path / 'store'}", "+strategies.own._target_=with_constant.Own")
