"""The model of a run.json and of a result.json."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cl_sweeps.config.origin import Origin

Rows = list[dict[str, float]]


class Part(BaseModel):
    """The fields that the report reads."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class Headline(Part):
    method: str
    addon: str
    benchmark: str
    scale: str
    weight: float | None = Field(alias="lambda")
    seed: int
    buffer: int | None
    epochs: int
    batch_size: int
    stream: dict[str, Any]
    backbone: dict[str, Any]
    strategies: dict[str, dict[str, Any]]


class Planned(Part):
    condition: str
    data: str
    code: dict[str, int | str]
    origin: Origin
    data_summary: dict[str, Any] | None
    pretrained: str | None
    settings: Headline


class Scores(Part):
    final_accuracy: float
    task_il_accuracy: float | None
    forgetting: float | None
    ece: float
    nll: float
    brier: float


class Reliability(Part):
    count: list[int]
    confidence: list[float]
    accuracy: list[float]


class Times(Part):
    train: float


class Split(Scores):
    accuracy_matrix: list[list[float]]
    backward_transfer: float | None
    task_share: list[float]
    reliability: Reliability
    readouts: dict[str, Scores]


class Result(Planned, Split):
    readout: str
    task_classes: list[int]
    validation: Split | None
    diagnostics: list[dict[str, float | None]]
    checks: list[str]
    steps: int
    times: Times
    finished_at: str
    hardware: dict[str, Any]
    probes: Rows | None = None  # `task_means` of the history, in a record that is kept without it


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
