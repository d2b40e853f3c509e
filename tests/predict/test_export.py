"""python -m cl_sweeps.export, and the manual's way to use its file."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
import torch
from commands import LONG_BEST, ROOT
from finished_runs import trained
from helpers import own
from PIL import ExifTags, Image

import cl_sweeps
from cl_sweeps import Strategy
from cl_sweeps.export import main

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

QUIET = ["device=cpu", "threads=1", "workers=1", "wandb.mode=disabled", "report=false"]
COLOURS = {"rouge é": (200, 30, 30), 'a "green"': (30, 200, 30), "blue": (30, 30, 200), "grey, light": (190, 190, 190)}


def photographs(folder, names):
    """JPEG files of several sizes, darker at the top. Every other one is stored on its side."""
    rng = np.random.default_rng(len(names))
    for name in names:
        (folder / name).mkdir(parents=True)
        for i in range(10):
            height, width = rng.integers(40, 300, size=2)
            pixels = np.linspace(0.3, 1, height)[:, None, None] * COLOURS[name] + rng.integers(
                50, size=(height, width, 3)
            )
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = 6 if i % 2 else 1
            Image.fromarray(np.rot90(pixels.astype(np.uint8), i % 2)).save(folder / name / f"{i}.jpg", exif=exif)
    return folder


def as_in_the_manual(files):
    """Run the manual's code in the current folder, which has model.onnx. Returns classes and probabilities."""
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(encoding="utf-8"), re.DOTALL)[-1]
    shutil.copy(files[0], "robin.jpg")
    exec(code, names := {})
    return names["classes"], np.stack([names["probabilities"](file) for file in files])


@pytest.mark.parametrize("with_encoder", [True, False])
def test_train_delete_continue_export_and_predict(with_encoder, small_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (
        photographs(tmp_path / "first", list(COLOURS)[:2]),
        photographs(tmp_path / "second", list(COLOURS)[2:]),
    )
    method = ["method=ncm", *small_encoder] if with_encoder else ["method=er", "backbone=convnet", "data.image_size=16"]
    (run,) = cl_sweeps.run("benchmark=custom", f"data.path={first}", "tasks=1", "store=store", *method, *QUIET)
    shutil.rmtree(first)
    (run,) = cl_sweeps.run(f"start_from={run['folder']}", f"data.path={second}", "store=store", *QUIET)
    assert main([run["folder"], "model.onnx"]) == 0

    files = sorted(photographs(tmp_path / "new", COLOURS).glob("*/[01].jpg"))
    Image.new("RGBA", (30, 50), (255, 0, 0, 90)).save(tmp_path / "clear.png")
    Image.open(files[0]).convert("L").save(tmp_path / "grey.jpg")
    files += [tmp_path / "clear.png", tmp_path / "grey.jpg"]
    classes, probabilities = as_in_the_manual(files)
    model = cl_sweeps.load(run, precision="fp32")
    assert sorted(classes) == sorted(COLOURS)
    assert [classes[output] for output in probabilities.argmax(axis=1)] == model.predict(files)
    np.testing.assert_allclose(probabilities, model.probabilities(files), atol=5e-3 if with_encoder else 1e-5)
    assert not list(tmp_path.glob("*model.onnx?*"))
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()


def check_export(folder, images):
    assert main([str(folder), str(folder / "model.onnx")]) == 0
    session, model = onnxruntime.InferenceSession(folder / "model.onnx"), cl_sweeps.load(folder, precision="fp32")
    channels = session.get_inputs()[0].shape[1]
    (logits,) = session.run(["logits"], {"images": images.transpose(0, 3, 1, 2).repeat(channels, axis=1)})
    expected = model.logits(images)
    np.testing.assert_allclose(logits, expected, atol=1e-4 * np.abs(expected).max())
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes


@pytest.mark.parametrize("recipe", [LONG_BEST, "method=icarl", "method=clser", "method=ider readout=second_pass"])
def test_each_kind_of_readout_on_pixels(tiny, recipe, tmp_path):
    _, images, _ = trained(tmp_path, *tiny, *recipe.split(), "tasks=2", "precision=bf16")
    check_export(tmp_path, images)


@pytest.fixture(scope="module")
def shallow_encoder(tmp_path_factory):
    """It takes a second to export, where the ViT takes four."""
    import timm

    path = tmp_path_factory.mktemp("encoder") / "shallow.pt"
    with torch.random.fork_rng():
        torch.manual_seed(0)
        torch.save(timm.create_model("test_resnet").state_dict(), path)
    return [f"encoder='{path}'", "encoder_architecture=test_resnet", "encoder_size=28", "preprocess=ranpac"]


@pytest.mark.parametrize("recipe", ["ranpac strategies.ranpac.size=300", "fecam", "slda", "best"])
def test_each_kind_of_readout_on_features(tiny, shallow_encoder, recipe, tmp_path):
    _, images, _ = trained(tmp_path, tiny[0], *QUIET, *shallow_encoder, *f"method={recipe}".split(), "tasks=2")
    check_export(tmp_path, images)


class Awkward(Strategy):
    def readouts(self):
        return {
            "branch": lambda step: step.forward().logits * (1 if step.forward().logits.sum() > 0 else 2),
            "counted": lambda step: step.forward().logits + torch.zeros(len(step.forward().logits), 1),
            "noisy": lambda step: step.forward().logits + torch.randn_like(step.forward().logits),
        }


@pytest.mark.parametrize("readout", ["neural_process", "branch", "counted", "noisy"])
def test_a_readout_that_cannot_be_exported_is_refused_and_nothing_is_written(tiny, readout, tmp_path, capfd):
    recipe = ["method=npcl"] if readout == "neural_process" else ["method=er", own(Awkward), f"readout={readout}"]
    trained(tmp_path / "run", *tiny, *recipe, "tasks=2")
    (earlier := tmp_path / "model.onnx").write_text("an earlier export")
    capfd.readouterr()
    assert main([str(tmp_path / "run"), str(earlier)]) == 2
    output, errors = capfd.readouterr()
    assert (output, len(errors.splitlines())) == ("", 1)
    assert f"readout={readout}, cannot be exported" in errors
    assert earlier.read_text() == "an earlier export"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "run"]


def test_large_weights_go_beside_the_file(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.onnx._internal.exporter._onnx_program, "_LARGE_MODEL_THRESHOLD", 0)
    _, images, _ = trained(tmp_path, *tiny, "method=er", "tasks=1")
    check_export(tmp_path, images)
    assert (tmp_path / "model.onnx.data").stat().st_size
    assert "model.onnx.data" in capsys.readouterr().out


def test_bad_input_gets_one_message(tiny, tmp_path, monkeypatch, capsys):
    run = str(trained(tmp_path / "run", *tiny, "method=er", "tasks=1")[0].folder)
    monkeypatch.chdir(tmp_path)

    def message(*arguments):
        assert main(list(arguments)) == 2
        return capsys.readouterr().err

    assert "ends in .onnx" in message("model.onnx", run)
    assert "ends in .onnx" in message(run, "run/weights.pt")
    assert "folder of a finished run" in message("nothing", "model.onnx")
    assert "cannot be written" in message(run, "absent/model.onnx")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "pip install onnxscript" in message(run, "model.onnx")
