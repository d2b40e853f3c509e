"""A loaded model may be put in train mode, as any module that holds it would do."""

import numpy as np
import pytest
import timm
import torch
from sample_data import noise

import cl_sweeps


@pytest.mark.parametrize("with_encoder", [False, True])
def test_train_mode_changes_no_prediction(tmp_path, tiny, with_encoder):
    settings = [*tiny, "method=finetune", "tasks=1", "epochs=1", f"store={tmp_path}"]
    if with_encoder:
        torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "encoder.pt")
        settings += [f"encoder={tmp_path / 'encoder.pt'}", "encoder_architecture=test_resnet", "encoder_size=32"]
    model, images = cl_sweeps.load(cl_sweeps.run(*settings)[0]), noise(6, 28, 28)
    before = model.logits(images)
    model.train()
    if with_encoder:
        model(torch.rand(4, 3, 32, 32))
    assert np.array_equal(model.logits(images), before)
    assert model.training
