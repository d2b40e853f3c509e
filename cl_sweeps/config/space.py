"""What `tune` may vary in one condition: the ranges of its method's and add-on's files, and those that were typed."""

from collections.abc import Iterator, Mapping
from typing import Any

from cl_sweeps.config.composer import Composed
from cl_sweeps.config.loaded import UnknownSetting
from cl_sweeps.config.origin import Presets, described
from cl_sweeps.config.outranked import LAYERED
from cl_sweeps.config.overrides import key_of
from cl_sweeps.config.presets import make_settings
from cl_sweeps.config.ranges import COUNTS, Dimension, dimension_of, is_relative
from cl_sweeps.config.schema import declared
from cl_sweeps.config.study import written
from cl_sweeps.errors import SettingError
from cl_sweeps.settings import as_typed, flatten

TUNABLE = ("lr", "lambda", "method.lambda", "readout", "memory", *COUNTS)
TUNABLE_SECTIONS = ("optimizer.", "strategies.", "backbone.", "memory_options.", "callbacks.", "benchmark.transform.")

# In a job's configuration. Any other setting has its file's value there.
NULL_UNLESS_GIVEN = (*LAYERED, "lambda", "memory", "memory_epochs")


class Space:
    """Settings have the names that would be typed for this condition alone: `lambda` is its add-on's, if it has one."""

    def __init__(self, job: Composed, presets: Presets) -> None:
        if job.config.start_from is not None:
            raise SettingError("tune cannot go with start_from: a continued run keeps the settings of the first.")
        if "data.split_seed" in job.follows_seed:
            raise SettingError(
                "tune needs one split of the data, or its trials could see the final runs' test images. "
                "Give data.split_seed a number."
            )
        self.job = job
        self.has_addon = job.choices["addon"] != "none"
        # Beside add-ons, `lambda` is theirs. It means nothing to a job that has none.
        self.lacks_lambda = job.owner == "addon" and not self.has_addon
        left_out = ("seed", "validation", *(["lambda"] if self.lacks_lambda else []))
        self.fixed = [override for override in job.overrides if key_of(override) not in left_out]
        self.dimensions: dict[str, Dimension] = {}
        self.keys: dict[str, str] = {}  # as an override needs them: with + for an argument that no file lists
        self.idle: list[str] = []  # typed ranges that have no effect on this condition

        settings = make_settings(job)[0].plain()
        origin = presets.origin(settings, job)
        self.values = described(settings, origin) | as_typed(settings)
        self.typed = [key_of(line) for line in job.ranges]
        given = {*map(self.name_of, self.typed), *self.given_names(origin.departures)}
        for name, (key, value, file) in self.declared_ranges().items():
            if name not in given:
                self.add_declared(name, key, value, file)
        for line in job.ranges:
            own_name = self.name_of(key_of(line))
            if own_name is None or not self.add(own_name, line):
                self.idle.append(key_of(line))
        self.dimensions = dict(sorted(self.dimensions.items()))

    @property
    def preset(self) -> dict[str, Any]:
        """The values that the searched settings have without a search."""
        return {name: self.values[name] for name in self.dimensions if self.values.get(name) is not None}

    def overrides(self, values: Mapping[str, Any]) -> list[str]:
        kept = [override for override in self.fixed if key_of(override) not in values]
        return [*kept, *(f"{self.keys[name]}={as_text(value)}" for name, value in values.items())]

    def compose(self, values: Mapping[str, Any], *further: str) -> Composed:
        replaced = set(map(key_of, further))
        kept = [override for override in self.overrides(values) if key_of(override) not in replaced]
        return self.job.composer.compose([*kept, *further])

    def name_of(self, key: str) -> str | None:
        """For a typed name. None if this condition has no such setting."""
        if key in ("lambda", "addon.lambda"):
            return None if self.lacks_lambda or (key == "addon.lambda" and not self.has_addon) else "lambda"
        return "lambda" if key == "method.lambda" and not self.has_addon else key

    def given_names(self, departures: list[str]) -> Iterator[str | None]:
        """What the user has given a value is not searched. A change to a benchmark or a scale only moves the preset."""
        for override in self.job.overrides:
            if not override.endswith("=null"):
                key = key_of(override)
                yield self.name_of(key if key == "method.lambda" else key.removeprefix("method."))
        for name, value in flatten(self.job.config.model_dump(by_alias=True)):  # an experiment's file may give these
            if value is not None and name in NULL_UNLESS_GIVEN:
                yield self.name_of(name)
        yield from (name for name in departures if name not in NULL_UNLESS_GIVEN)

    def declared_ranges(self) -> dict[str, tuple[str, Any, str]]:
        """By name: the key and the value as they were written, and the file. An add-on's replace its method's."""
        job, found = self.job, {}
        methods_weight = "method.lambda" if self.has_addon else "lambda"
        for owner in ("method", "addon") if self.has_addon else ("method",):
            weights = {"method.lambda": methods_weight, "addon.lambda": "lambda"}
            for key, value in flatten(getattr(job.config, owner).search):
                name = f"{owner}.lambda" if key == "lambda" else key_of(key)
                found[weights.get(name, name)] = key, value, f"{owner}={job.choices[owner]}"
        return found

    def add_declared(self, name: str, key: str, value: Any, file: str) -> None:
        composer = self.job.composer
        line = f"{key}=choice({','.join(map(as_text, value))})" if isinstance(value, list) else f"{key}={value}"
        try:
            if line.count("(") != line.count(")"):
                raise SettingError(f"{line} is cut off at a comma. Inside YAML's braces, put a range in quotes.")
            if isinstance(value, list) and None in value:
                raise SettingError(f"null cannot be among the choices of {name}.")
            check_tunable(name)
            section, *inside = name.split(".")
            if section == "strategies" and inside[0] not in composer.files_alone(self.fixed).written["strategies"]:
                raise SettingError(f"it has no strategy {inside[0]!r}.")
            if value is None:
                return
            if not self.values.get(name) and name in declared() and is_relative(composer.grammar.parse(line)):
                return  # as for a method without a lambda
            self.add(name, line)
        except UnknownSetting:
            raise SettingError(
                f"In the search of {file}: there is no setting {name!r}. "
                "An argument that is searched needs a value in the file too, as its preset."
            ) from None
        except SettingError as error:
            raise SettingError(f"In the search of {file}: {error}") from None

    def add(self, name: str, line: str) -> bool:
        """False if the range would change nothing."""
        check_tunable(name)
        if name.endswith("lambda") and self.values.get(name) is None:
            return False
        if name.startswith("strategies.") and name.split(".")[1] not in self.job.config.strategies:
            return False
        dimension = dimension_of(self.job.composer.grammar.parse(line), self.values.get(name))
        self.keys[name] = f"++{name}" if line.startswith("+") and name not in declared() else name
        first, *others = (make_settings(self.compose({name: value}))[0] for value in dimension.extremes())
        if all(other == first for other in others):
            return False
        self.dimensions[name] = dimension
        return True


def check_tunable(name: str) -> None:
    if not (name in TUNABLE or name.startswith(TUNABLE_SECTIONS)) or name.endswith("_target_"):
        raise SettingError(
            f"{name} cannot be searched. List its values to sweep over them. A search takes "
            f"{', '.join([*TUNABLE, *(f'{section}*' for section in TUNABLE_SECTIONS)])}."
        )


def as_text(value: Any) -> str:
    """A value in Hydra's grammar. Text that could be read as something else gets quotes."""
    is_word = (
        isinstance(value, str) and value.isidentifier() and value.lower() not in ("true", "false", "null", "inf", "nan")
    )
    return written(value, text=isinstance(value, str) and not is_word)
