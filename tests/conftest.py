import os

import numpy as np
import pytest
import torch

from cl_sweeps.data.sources import QUICK

os.environ["WANDB_ERROR_REPORTING"] = "false"


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test reads the user's W&B login or writes to their caches."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_") and name != "WANDB_ERROR_REPORTING"]:
            patch.delenv(name)
        for name in ("CL_SWEEPS_CACHE", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home / name.lower()))
        patch.setenv("NETRC", str(home / "netrc"))
        torch.set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings for a run of under a second: 20 images a class, and 2 epochs of 3 steps a task, the last one short."""
    path = tmp_path_factory.mktemp("data") / "tiny.npz"
    arrays = {}
    with np.load(QUICK) as sample:
        for split, count in (("train", 20), ("test", 5)):
            images, labels = sample[f"x_{split}"], sample[f"y_{split}"]
            keep = np.sort(np.concatenate([np.flatnonzero(labels == label)[:count] for label in range(10)]))
            arrays |= {f"x_{split}": images[keep], f"y_{split}": labels[keep]}
    np.savez(path, **arrays)
    sizes = [
        "epochs=2",
        "memory_epochs=2",
        "batch_size=16",
        "buffer=30",
        "backbone.width=4",
        "benchmark.drop_last=false",
    ]
    return [f"data.path={path}", *sizes, "device=cpu", "threads=1", "wandb.mode=disabled", "report=false"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def small_encoder(tmp_path_factory):
    """Settings for an encoder that needs no network: a ViT with random weights and 64 features, on 32 pixels."""
    import timm

    path = tmp_path_factory.mktemp("encoder") / "small_vit.pt"
    with torch.random.fork_rng():
        torch.manual_seed(0)
        torch.save(timm.create_model("test_vit").state_dict(), path)
    return [f"encoder='{path}'", "encoder_architecture=test_vit", "encoder_size=32"]


@pytest.fixture(scope="session")
def on_features(tiny, small_encoder):
    """`tiny` on that encoder's features."""
    return [*(setting for setting in tiny if not setting.startswith("backbone.")), *small_encoder]
