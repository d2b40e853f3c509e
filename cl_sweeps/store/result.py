"""The model of a result: what a run.json and a result.json hold, and which of its scores are shown.

Results travel as the dictionaries that users get. The model checks them when they are written and when they are read.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cl_sweeps.config.origin import Origin

Content = Mapping[str, Any]  # of a result.json
Rows = list[dict[str, float]]
Matrix = list[list[float]]

ROUNDING = 1e-9  # scores closer than this are equal: one test image is worth far more


class Fields(BaseModel):
    """A field with a default was added later, so that an earlier result may lack it."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class Headline(Fields):
    """The main settings, which a result repeats at its top level."""

    method: str
    addon: str
    weight: float | None = Field(alias="lambda")
    seed: int
    buffer: int | None
    memory: str | None
    benchmark: str
    scale: str
    readout: str


class StoredSettings(Headline):
    """The settings that readers of a store rely on."""

    epochs: int
    batch_size: int
    stream: dict[str, Any]
    backbone: dict[str, Any]
    strategies: dict[str, dict[str, Any]]


class Planned(Fields):
    """What a run.json and a result.json share."""

    name: str
    condition: str
    settings: StoredSettings
    origin: Origin
    data: str
    data_summary: dict[str, Any] | None
    code: dict[str, int | str]
    pretrained: str | None
    encoder: dict[str, Any] | None = None


class Scores(Fields):
    """What is kept for every readout."""

    final_accuracy: float
    seen_accuracy: float | None = None
    balanced_accuracy: float | None = None
    top5_accuracy: float | None = None
    average_incremental_accuracy: float | None = None
    task_il_accuracy: float | None
    forgetting: float | None
    ece: float | None
    ece_pooled: float | None
    nll: float | None
    brier: float | None


class Reliability(Fields):
    count: list[int]
    confidence: list[float]
    accuracy: list[float]


class Curve(Fields):
    """The evaluations during training, thinned for a figure."""

    step: list[int]
    task: list[int]
    accuracy: list[float]
    earlier_accuracy: list[float | None] | None
    images: list[int]  # that were scored of each set


class Online(Fields):
    """The scores from evaluations during training."""

    anytime_accuracy: float | None = None
    min_accuracy: float | None = None
    worst_case_accuracy: float | None = None
    stability_gap: float | None = None
    curve: Curve | None = None


class Split(Scores, Online):
    """What is measured on the test images, and likewise on the validation images."""

    accuracy_matrix: Matrix
    task_il_matrix: Matrix | None
    backward_transfer: float | None
    forward_transfer: float | None = None
    test_counts: list[int] | None = None  # the images of each class
    class_accuracies: list[float | None] | None = None
    task_share: list[float]
    reliability: Reliability
    readouts: dict[str, Scores]
    after_task: list[Any]


class Times(Fields):
    train: float
    eval: float


class Result(Headline, Planned, Split):
    backbone: str | None = None
    validation: Split | None
    diagnostics: list[dict[str, float | None]]
    checks: list[str]
    weights_sha256: str
    classes: list[str]
    task_classes: list[int]
    domains: list[str] | None = None  # in a domain stream, the name of each task's
    test_domains: list[str] | None = None  # and of each column of the matrix
    earlier_tasks: int = 0  # those of the run that this one continues
    parameters: int
    steps: int
    times: Times
    resumes: int
    finished_at: str
    versions: dict[str, str]
    hardware: dict[str, Any]
    probes: Rows | None = None  # each task's mean diagnostics, in a recorded result, which has no history


def keys(model: type[Fields]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def finite(value: Any) -> Any:
    """With None for each number that JSON cannot hold."""
    if isinstance(value, dict):
        return {name: finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Score:
    """A column of the tables."""

    title: str
    path: tuple[str, ...]  # the keys that lead to it in a result

    def of(self, result: Content) -> float | None:
        value: Any = result
        for key in self.path:
            if (value := value.get(key)) is None:
                return None
        return value

    def on_validation(self) -> "Score":
        title = "validation" if self == ACCURACY else f"validation {self.title}"
        return Score(title, ("validation", *self.path))

    def under(self, readout: str) -> "Score":
        return Score(self.title, (*self.path[:-1], "readouts", readout, self.path[-1]))


ACCURACY = Score("accuracy", ("final_accuracy",))
ALL_IMAGES = Score("all images", ("seen_accuracy",))
BALANCED = Score("balanced", ("balanced_accuracy",))
TASK_IL = Score("task-IL", ("task_il_accuracy",))
FORGETTING = Score("forgetting", ("forgetting",))
ECE = Score("ECE", ("ece",))
VALIDATION = ACCURACY.on_validation()
INCREMENTAL = Score("incremental", ("average_incremental_accuracy",))
TOP5 = Score("top-5", ("top5_accuracy",))
FORWARD_TRANSFER = Score("forward transfer", ("forward_transfer",))
ANYTIME = Score("anytime", ("anytime_accuracy",))
MIN_ACCURACY = Score("min-ACC", ("min_accuracy",))
WORST_CASE = Score("WC-ACC", ("worst_case_accuracy",))
STABILITY_GAP = Score("stability gap", ("stability_gap",))
FURTHER = (INCREMENTAL, TOP5, FORWARD_TRANSFER)
ONLINE = (ANYTIME, MIN_ACCURACY, WORST_CASE, STABILITY_GAP)  # from evaluations during training


def is_continued(result: Content) -> bool:
    return bool(result.get("earlier_tasks"))


def has_other_test_domains(result: Content) -> bool:
    return result.get("domains") != result.get("test_domains")


def is_uneven(result: Content) -> bool:
    """Whether tasks or classes differ in size, so that the mean over tasks can mislead."""
    splits = [split for split in (result, result["validation"]) if split]
    tested_on_own_classes = not result.get("domains") and not is_continued(result)
    return (
        (tested_on_own_classes and len(set(result["task_classes"])) > 1)
        or any(len(set(split.get("test_counts") or ()) - {0}) > 1 for split in splits)
        # Where the counts are lost, the scores can still tell.
        or abs((ALL_IMAGES.of(result) or 0) - result["final_accuracy"]) > ROUNDING
    )


def accuracies(results: Iterable[Content]) -> list[Score]:
    """The accuracies to show for these results. Validation comes first, since choices must be made on it."""
    results = list(results)
    scores = [ACCURACY, ALL_IMAGES, BALANCED] if any(map(is_uneven, results)) else [ACCURACY]
    if any(result["validation"] for result in results):
        return [*(score.on_validation() for score in scores), *scores]
    return scores


def present(scores: Iterable[Score], results: Sequence[Content]) -> list[Score]:
    return [score for score in scores if any(score.of(result) is not None for result in results)]


def main_scores(results: Sequence[Content]) -> list[Score]:
    """Those that every readout has."""
    return [*accuracies(results), *present([TASK_IL, FORGETTING, ECE], results)]


def shown_scores(results: Sequence[Content]) -> list[Score]:
    return [*main_scores(results), *present([*FURTHER, *ONLINE], results)]


def explanation(scores: list[Score]) -> str:
    """Sentences for a caption, on the columns that not every table has."""
    sentences = []
    if VALIDATION in scores:
        sentences.append("“Validation” is accuracy on the validation images: choose by it, not by the test scores.")
    if BALANCED in scores:
        sentences.append(
            "Tasks or classes are uneven: “accuracy” weighs each task alike, “all images” each image, "
            "and “balanced” each class."
        )
    return " ".join(sentences)


def scope(results: Sequence[Content]) -> str:
    """Sentences for a caption, where the held-out images are not those of all the tasks learned."""
    sentences = []
    if any(map(is_continued, results)):
        sentences.append(
            "A continued run (start_from) is scored on its new data's test images only, "
            "so its scores do not show what it has forgotten of the earlier data."
        )
    if any(map(has_other_test_domains, results)):
        sentences.append("Where the test domains are not the training domains, forgetting is not defined.")
    return " ".join(sentences)


def accuracy_by_class(result: Content) -> dict[str, float]:
    """By name, for the classes that have held-out images."""
    named = zip(result["classes"], result.get("class_accuracies") or (), strict=False)  # GCIL may never meet the last
    return {name: accuracy for name, accuracy in named if accuracy is not None}


def numbers(result: Content) -> dict[str, float]:
    """A result's scores and times under flat names, as in W&B's summary."""
    found = {name: value for name, value in result.items() if isinstance(value, float) and name != "lambda"}
    validation = result["validation"] or {}
    found |= {f"validation_{name}": value for name, value in validation.items() if isinstance(value, float)}
    found |= {f"{name}_seconds": seconds for name, seconds in result["times"].items()}
    for readout, scores in result["readouts"].items():
        found |= {f"readout/{readout}/{name}": scores[name] for name in ("final_accuracy", "ece")}
    return found
