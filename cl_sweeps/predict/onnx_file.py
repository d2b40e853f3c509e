"""A model as an ONNX file. The file takes its name only once onnxruntime has given the model's own results with it."""

import io
import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn
from torch.nn import functional as F

from cl_sweeps import __version__
from cl_sweeps.encoders.weights import one_line
from cl_sweeps.errors import SettingError
from cl_sweeps.predict.encoded import EncodedModel
from cl_sweeps.predict.module import Model

FORMAT = 1  # of the file's input, outputs and metadata
INPUT, OUTPUTS = "images", ["logits", "probabilities"]
# For probabilities, and for scores as a share of their size. Rounding alone comes to about a hundredth of it, since a
# resize may round a few pixels the other way. A graph that is wrong is far off.
TOLERANCE = 0.01


@dataclass(frozen=True)
class Written:
    files: list[Path]
    shape: str  # of the input
    error: float  # the largest difference from the model's probabilities


class WithProbabilities(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model(images)
        return logits, logits.softmax(dim=1)


def write(model: Model, path: Path) -> Written:
    """`model` is on the CPU, in float32. Weights too large for one file go beside it, in `<name>.data`."""
    try:
        with TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            example, *others = sample_batches(model)
            convert(model, example).save(draft)
            error = compare(model, draft, others)
            files = put_in_place(draft, path)
    except OSError as problem:
        raise SettingError(f"{path} cannot be written ({problem.strerror or problem}). Give another FILE.") from None
    sides = "height, width" if isinstance(model, EncodedModel) else f"{model.shape[0]}, {model.shape[1]}"
    return Written(files, f"(N, {example.shape[1]}, {sides})", error)


def sample_batches(model: Model) -> list[Tensor]:
    """Blotchy images to trace with and then to compare on, in batches that differ in every size that is free."""
    height, width, channels = model.shape
    shapes = [(count, channels, height, width) for count in (2, 1, 7)]
    if isinstance(model, EncodedModel):
        shapes = [(2, 3, 45, 52), (1, 3, 2 * height + 7, width + 30), (5, 3, 20, 31)]
    generator = torch.Generator().manual_seed(0)
    blotches = [torch.rand(*shape[:2], 6, 6, generator=generator) for shape in shapes]
    return [
        (255 * F.interpolate(small, shape[2:], mode="bilinear")).byte()
        for small, shape in zip(blotches, shapes, strict=True)
    ]


def refusal(model: Model, reason: str) -> SettingError:
    readout = (model.network.classifier if isinstance(model, EncodedModel) else model.network).readout
    return SettingError(
        f"This run's model, with readout={readout}, cannot be exported: {reason}. Use it through cl_sweeps.load."
    )


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter gives advice to torch's developers, and prints its graph when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def convert(model: Model, example: Tensor) -> Any:
    names = {0: "N", 2: "height", 3: "width"} if isinstance(model, EncodedModel) else {0: "N"}
    free = dict.fromkeys(names, torch.export.Dim.DYNAMIC)
    try:
        with quietly(), torch.no_grad():
            # Given the module, torch.onnx would fix a size that it cannot leave free, and say nothing.
            traced = torch.export.export(WithProbabilities(model).eval(), (example,), dynamic_shapes=[free])
            program = torch.onnx.export(
                traced, input_names=[INPUT], output_names=OUTPUTS, dynamic_shapes=[names], verbose=False
            )
    except Exception as error:  # the tracer, the converter and the user's own code each have errors of their own
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise refusal(
            model, f"torch cannot turn it into one graph for all batches ({cause[:200].rstrip('.')})"
        ) from None
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # each node has its source file's path
    program.model.metadata_props.update(
        format=str(FORMAT), cl_sweeps=__version__, classes=json.dumps(model.classes), levels=json.dumps(model.levels)
    )
    return program


@torch.no_grad()
def compare(model: Model, path: Path, batches: list[Tensor]) -> float:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # a failure is raised too
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        found = [session.run(OUTPUTS, {INPUT: batch.numpy()}) for batch in batches]
    except Exception as error:  # onnxruntime's errors have no common base
        raise refusal(model, f"onnxruntime cannot run it ({one_line(error)})") from None
    logits, probabilities = (np.concatenate(parts) for parts in zip(*found, strict=True))
    expected = torch.cat([model(batch) for batch in batches])
    usual = float(expected.abs().median())
    if logits.shape == expected.shape and np.allclose(logits, expected.numpy(), TOLERANCE, TOLERANCE * usual):
        difference = float(np.abs(probabilities - expected.softmax(dim=1).numpy()).max())
        if difference <= TOLERANCE:
            return difference
    raise refusal(model, "onnxruntime gives other scores than torch")


def put_in_place(draft: Path, path: Path) -> list[Path]:
    """The model's own file comes last, and is never left beside another model's weights."""
    weights = [file for file in draft.parent.iterdir() if file != draft]
    for file in (*weights, draft):
        with file.open("r+b") as written:
            os.fsync(written.fileno())
    if weights:
        path.unlink(missing_ok=True)
    moved = [file.replace(path.with_name(file.name)) for file in (*weights, draft)]
    return moved[::-1]
