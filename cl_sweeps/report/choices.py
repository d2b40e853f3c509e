"""The user's choices for the paper's table and for names, in the store's paper.yaml, which no report writes."""

from pathlib import Path
from typing import Annotated

from omegaconf import OmegaConf
from pydantic import Field, ValidationError

from cl_sweeps.config.yaml_files import parse, read_text
from cl_sweeps.errors import SettingError
from cl_sweeps.report.scores import BY_TITLE
from cl_sweeps.settings import Model
from cl_sweeps.store.result import ACCURACY, FORGETTING, VALIDATION

CHOICES = "paper.yaml"
EXAMPLES = {
    "columns": "[accuracy, forgetting]",
    "methods": "[er, derpp, er+icf]",
    "benchmarks": "[cifar10, cifar100]",
    "buffers": "[200, 500]",
    "names": "{mine: Ours}",
    "colours": '{mine: "#aa0000"}',
    "caption": "Results on two benchmarks",
    "label": "tab:main",
    "decimals": "2",
}


class Choices(Model):
    """An empty list of methods, benchmarks or buffers stands for all of them."""

    columns: list[str] = Field(default=[VALIDATION.title, ACCURACY.title, FORGETTING.title], min_length=1)
    methods: list[str] = Field(default=[])
    benchmarks: list[str] = Field(default=[])
    buffers: list[int] = Field(default=[])
    names: dict[str, Annotated[str, Field(min_length=1)]] = Field(default={})
    colours: dict[str, Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]] = Field(default={})
    caption: Annotated[str, Field(min_length=1)] | None = None
    label: Annotated[str, Field(pattern=r"^[A-Za-z0-9_:.-]+$")] = "tab:results"
    decimals: Annotated[int, Field(ge=0, le=4)] = 1


def read_choices(root: Path) -> Choices:
    path = root / CHOICES
    if not path.is_file():
        return Choices()
    written = OmegaConf.to_container(parse(path, read_text(path)))
    try:
        choices = Choices.model_validate(written)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        if name not in EXAMPLES:
            raise SettingError(f"{path} has no setting {name}. It takes {', '.join(EXAMPLES)}.") from None
        raise SettingError(f"{path}: {name} is not valid. Write it like this: {name}: {EXAMPLES[name]}") from None
    if unknown := [name for name in choices.columns if name not in BY_TITLE]:
        raise SettingError(f"{path}: there is no column {unknown[0]}. Choose from {', '.join(BY_TITLE)}.")
    return choices
