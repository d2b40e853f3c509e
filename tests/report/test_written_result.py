"""What a finished run records."""

import pytest
from commands import results

import cl_sweeps
from cl_sweeps.store.result import Result, keys


def test_a_result_holds_exactly_the_fields_of_its_model(command, tmp_path):
    command("method=finetune", "backbone=resnet18", "backbone.width=16", "tasks=1")
    (result,) = results(tmp_path)
    assert set(result) - {"format"} == set(keys(Result)) - {"probes"}
    assert (result["backbone"], "timm" in result["versions"]) == ("resnet18", False)


def test_a_timm_backbone_is_recorded_with_the_librarys_version(tiny, tmp_path):
    timm = pytest.importorskip("timm")
    settings = [setting for setting in tiny if not setting.startswith("backbone.")]
    backbone = ["backbone=timm", "backbone.name=test_resnet", "backbone.pretrained=false", "backbone.input_size=32"]
    (result,) = cl_sweeps.run(*settings, *backbone, "method=finetune", "tasks=1", "workers=1", f"store={tmp_path}")
    assert (result["backbone"], result["versions"]["timm"]) == ("timm/test_resnet", timm.__version__)
