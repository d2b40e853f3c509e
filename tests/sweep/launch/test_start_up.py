"""What the command's own processes put off importing."""

import subprocess
import sys

PROGRAM = """
import sys
from cl_sweeps.sweep.launch import process, worker

process.claim()
worker.import_training()
assert not {"matplotlib", "scipy", "torchvision", "torchmetrics.functional"} & sys.modules.keys()

import torch
from lightning.pytorch.core.module import Metric
from torchmetrics.classification import BinaryAccuracy
from torchmetrics import MeanMetric

assert issubclass(MeanMetric, Metric)
assert MeanMetric().plot(torch.tensor(1.0))[0].axes
print(BinaryAccuracy()(torch.tensor([1, 0]), torch.tensor([1, 1])).item())
"""


def test_training_loads_little_of_torchmetrics_and_a_strategy_still_gets_all_of_it():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert done.stdout == "0.5\n", done.stderr
