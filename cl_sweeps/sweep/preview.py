"""`--cfg job`: the settings that will be trained with, once presets and tuned values have been applied."""

import yaml

from cl_sweeps.config.composer import Composer
from cl_sweeps.config.origin import Presets
from cl_sweeps.config.presets import make_execution, make_settings
from cl_sweeps.config.request import Request
from cl_sweeps.config.space import Space
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import as_typed, flatten
from cl_sweeps.store.parent import Parent


def preview(composer: Composer, overrides: list[str], section: str | None) -> str:
    """A YAML document for each job, with a line for each setting as it would be typed."""
    request, documents = Request(composer, overrides, multirun=True), []
    presets = Presets(composer)
    for job in request.jobs:
        config = job.config
        if config.start_from is None:
            values = as_typed(make_settings(job)[0].plain()) | {"precision": config.precision}
        else:
            values = as_typed(Parent.at(config.start_from).inherited(job)[0].plain())
        values |= {"class_order": config.class_order}
        others = {"data": config.data.model_dump(), **make_execution(job).model_dump(), **request.options.model_dump()}
        values |= dict(flatten(others))
        if config.tune is None:
            values = {name: value for name, value in values.items() if not name.startswith("tuning.")}
        else:
            values |= {f"search.{name}": str(one) for name, one in Space(job, presets).dimensions.items()}
        shown = {name: value for name, value in values.items() if not section or f"{name}.".startswith(f"{section}.")}
        if not shown:
            raise SettingError(f"--package {section} names no setting.")
        documents.append(shown)
    return yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True, default_flow_style=False)
