"""Loading a model whose backbone's file has been edited."""

import sys

import numpy as np

import cl_sweeps

BACKBONE = """
from torch import nn

def make(shape):
    return nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1], 8), nn.ReLU())
"""


def test_each_load_uses_the_file_as_it_is_and_names_an_edit(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "backbone").mkdir()
    (tmp_path / "backbone/mine.yaml").write_text("_target_: edited_backbone.make")
    settings = [item for item in tiny if "backbone" not in item] + ["backbone=mine", "tasks=1", "precision=fp32"]
    images, results = np.load(tiny[0].removeprefix("data.path="))["x_test"], []
    for activation in ("ReLU", "Sigmoid"):
        (tmp_path / "edited_backbone.py").write_text(BACKBONE.replace("ReLU", activation))
        results += cl_sweeps.run(*settings, f"store={tmp_path / 'store'}", config_dir=tmp_path)
        stored = np.load(f"{results[-1]['folder']}/logits.npz")["logits"]
        np.testing.assert_allclose(cl_sweeps.load(results[-1], config_dir=tmp_path).logits(images), stored, atol=1e-5)
    assert "edited" not in caplog.text
    cl_sweeps.load(results[0], config_dir=tmp_path)
    assert "edited_backbone.make has been edited" in caplog.text
