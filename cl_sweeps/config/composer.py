"""Hydra composes the YAML files and the overrides of a job; this checks the outcome against the schema."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.types import Override, OverrideType
from hydra.types import RunMode
from omegaconf import OmegaConf
from pydantic import ValidationError

from cl_sweeps.config.hydra_private import Application
from cl_sweeps.config.loaded import Loaded, UnknownSetting, hydra_errors
from cl_sweeps.config.overrides import EXPERIMENT, Grammar, key_of, with_right_prefix
from cl_sweeps.config.references import check_references, drop_variables, weighed_arguments
from cl_sweeps.config.schema import GROUPS, Config, Study, declared, suggest
from cl_sweeps.config.tuned import Tuned
from cl_sweeps.config.yaml_files import parse, read_text
from cl_sweeps.errors import SettingError
from cl_sweeps.parts import SHIPPED, import_first_from
from cl_sweeps.settings import M, explain, flatten

CONF = SHIPPED / "conf"
FEATURES = "features"  # the choice of `inputs` under an encoder, and its key in tables of tuned values
IMAGE_BACKBONES = ("convnet", "resnet", "timm", "vit")
SEED = "<seed>"  # stands in for the seed, to find the settings that follow it
NO_SWEEPERS = "hydra/sweeper cannot be changed: a sweep is a grid. For a search, use tune=30."


@dataclass(frozen=True)
class Composed:
    """One job's configuration."""

    composer: "Composer"
    overrides: list[str]  # those that apply
    unused: list[str]  # those for strategies that this method does not have
    choices: dict[str, str]  # of each group
    config: Config
    weights: dict[str, list[str]]  # for "method" and "addon", the arguments that their lambda stands for
    owner: str  # whose weight the user's `lambda` is: "method" or "addon"
    follows_seed: dict[str, str]  # such as {"class_order": "${seed}"}
    ranges: tuple[str, ...] = ()  # overrides for a search, such as "lr=interval(0,1)". They are not among the others


class Composer:
    def __init__(self, config_dir: str | Path | None = None, generated: Sequence[Path] = ()) -> None:
        """`config_dir` holds the user's own YAML files, and Python files that they name as `_target_`.

        `generated` are folders of YAML files that were written for the user.
        """
        self.import_paths = [str(Path.cwd())]
        self.config_dirs: list[Path] = []
        if config_dir is not None:
            folder = Path(config_dir).expanduser().resolve()
            if not folder.is_dir():
                raise SettingError(f"--config-dir {config_dir} is not a folder.")
            self.config_dirs.append(folder)
            self.import_paths.insert(0, str(folder))
        self.own_folders = [*generated, *self.config_dirs]
        self.import_paths += [str(folder.parent) for folder in generated]
        import_first_from(self.import_paths)
        self.hydra = Application(CONF, self.own_folders)
        self.grammar = Grammar(self.hydra.config_loader)
        self.loaded: dict[tuple[str, ...], Loaded] = {}
        self.composed: dict[tuple[str, ...], Composed] = {}

    def expand(self, overrides: list[str]) -> list[list[str]]:
        """The overrides of each job."""
        return self.grammar.expand(list(map(with_right_prefix, overrides)))

    def one_job(self, overrides: list[str]) -> list[str]:
        """For Hydra's own listings, which cannot show a sweep."""
        jobs = self.expand(overrides)
        if len(jobs) != 1:
            raise SettingError("This listing takes one value for each setting. For a sweep, use --cfg job.")
        self.load(jobs[0])
        return jobs[0]

    def options(self, group: str) -> list[str]:
        return sorted(set(self.hydra.config_loader.get_group_options(group)))

    @cached_property
    def table_keys(self) -> list[str]:
        """The keys that a table of tuned values may have."""
        files = [file for folder in (*self.own_folders, CONF) for file in folder.glob("benchmark/*.yaml")]
        presets = [name for file in files for name in parse(file, read_text(file)).get("presets", [])]
        return [*self.options("scale"), *self.options("benchmark"), *presets, FEATURES]

    def load(self, overrides: list[str]) -> Loaded:
        groups = [override for override in overrides if key_of(override) in GROUPS]
        key = (*sorted(groups), *(override for override in overrides if override not in groups))
        if key not in self.loaded:
            for override in map(self.grammar.parse, overrides):
                self.check_override(override)
            with hydra_errors():
                tree = self.hydra.config_loader.load_configuration("config", overrides, RunMode.MULTIRUN)
            written = cast(dict[str, Any], OmegaConf.to_container(tree))
            self.loaded[key] = Loaded(tree, written, written.pop("hydra")["runtime"]["choices"])
        return self.loaded[key]

    def check_override(self, override: Override) -> None:
        name, value = override.key_or_group, override.value()
        if override.is_delete() and name.split(".")[0] in declared() and not name.startswith("strategies."):
            remedy = "choose another" if name in GROUPS else f"write {name}=null"
            raise SettingError(f"{name} cannot be removed. Leave it out, or {remedy}.")
        if name == "hydra/sweeper" and value != "basic":
            raise SettingError(NO_SWEEPERS)
        if name.startswith("hydra.sweeper.params"):
            raise SettingError(f"{name} is for an experiment's file. In a command, list the values: seed=1,2 -m.")
        if name in (*GROUPS, "hydra/launcher"):
            self.check_choice(name, override.get_value_element_as_str(), value)
        elif name == EXPERIMENT:
            for choice in value if isinstance(value, list) else [value]:
                self.check_choice(name, str(choice), choice)
        elif declared().get(name) and not isinstance(value, dict | None):
            inner = [known for known in declared() if known.rpartition(".")[0] == name]
            raise SettingError(f"{name} is a section. Set one of {', '.join(inner)}.")

    def check_choice(self, group: str, typed: str, choice: Any) -> None:
        options = self.options(group)
        if choice in options or (group == EXPERIMENT and self.has_file(f"{group}/{choice}.yaml")):  # in a subfolder
            return
        others = f"Choose from: {', '.join(options)}." if options else f"--config-dir needs a folder {group} in it."
        if folder := self.folder_not_given(f"{group}/{choice}.yaml"):
            raise SettingError(f"{group}={typed} is a file of your own. Add --config-dir {shlex.quote(str(folder))}")
        raise SettingError(f"{group}={typed} does not exist.{self.near_miss(group, str(choice))} {others}")

    def has_file(self, file: str) -> bool:
        return any((folder / file).is_file() for folder in self.own_folders)

    def folder_not_given(self, file: str) -> Path | None:
        """The working folder, or one in it, if it has this file."""
        folders = (folder for folder in (Path(), *sorted(Path().glob("*/"))) if folder.resolve() != CONF)
        return next((folder for folder in folders if os.path.isfile(folder / file)), None)  # noqa: PTH113 (never raises)

    def near_miss(self, group: str, choice: str) -> str:
        for folder in self.own_folders:
            for file in folder.glob("*/*"):
                if file.parent.name.lower().startswith(group) and file.name.lower().startswith(f"{choice.lower()}."):
                    return f" To use {file}, name it {group}/{choice}.yaml."
        return suggest(choice, self.options(group))

    def compose(self, overrides: list[str], *, for_addon: bool = False) -> Composed:
        """One job's configuration. With `for_addon`, `lambda` is the add-on's even if this job has none."""
        overrides = [*self.implied_by_encoder(overrides), *overrides]
        seeds = [override for override in overrides if re.fullmatch(r"seed=\d+", override)]
        condition = (*(override for override in overrides if override not in seeds), f"{for_addon} {bool(seeds)}")
        first = self.composed.get(condition)
        if first is None or first.follows_seed:
            self.composed[condition] = self.resolve(overrides, for_addon=for_addon)
            return self.composed[condition]
        # The seeds of a condition share the work.
        seed = self.grammar.parse(seeds[-1]).value() if seeds else first.config.seed
        applied = [override for override in overrides if override not in first.unused]
        return replace(first, overrides=applied, config=first.config.model_copy(update={"seed": seed}))

    def implied_by_encoder(self, overrides: list[str]) -> list[str]:
        """With an encoder, the protocol for features applies, and a head replaces a preset's backbone for images."""
        typed = {key_of(override): override for override in overrides}
        files = self.files_alone(overrides).written
        encoder = self.grammar.parse(typed["encoder"]).value() if "encoder" in typed else files["encoder"]
        if encoder is None:
            return []
        implied = [] if "inputs" in typed else [f"inputs={FEATURES}"]
        if "backbone" not in typed and files["backbone"].get("_target_") in (*IMAGE_BACKBONES, "mlp"):
            implied.append("backbone=head")
        return implied

    def resolve(self, overrides: list[str], *, for_addon: bool) -> Composed:
        unused = self.for_absent_strategies(overrides)
        overrides = [override for override in overrides if override not in unused]
        declared_references = self.files_alone(overrides).references()
        with self.applied(overrides) as loaded, ExitStack() as changes:
            owner = "addon" if for_addon or loaded.choices["addon"] != "none" else "method"
            references = loaded.references()
            weights = weighed_arguments(declared_references | references)
            if weights[owner] and (weight := loaded.tree["lambda"]) is not None:
                changes.enter_context(loaded.changed(f"{owner}.lambda", weight))
            values = loaded.values()
            refers_to_seed = any(name.endswith("seed") for names in references.values() for name in names)
            follows_seed = seed_followers(loaded) if refers_to_seed else {}
        check_references(values, references)
        drop_variables(values, references)
        if EXPERIMENT in loaded.choices:
            unused = [*unused, *drop_absent_strategies(values)]
        choices = {group: loaded.choices[group] for group in GROUPS}
        config = self.validated(Config, self.with_tuned_values(values, choices), loaded)
        return Composed(self, overrides, unused, choices, config, weights, owner, follows_seed)

    @contextmanager
    def applied(self, overrides: list[str]) -> Iterator[Loaded]:
        """The composition with these overrides. It is shared, so plain values are set only until the block ends."""
        loaded = self.load([override for override in overrides if not self.is_plain_value(override)])
        with hydra_errors(), ExitStack() as changes:
            for override in map(self.grammar.parse, filter(self.is_plain_value, overrides)):
                changes.enter_context(loaded.changed(override.key_or_group, override.value()))
            yield loaded

    def files_alone(self, overrides: list[str]) -> Loaded:
        """What the files that the overrides choose say, before any typed value."""
        return self.load([override for override in overrides if self.is_group(key_of(override))])

    def is_group(self, name: str) -> bool:
        if name in GROUPS or name in declared():
            return name in GROUPS
        return name == EXPERIMENT or any((folder / name.partition("@")[0]).is_dir() for folder in self.own_folders)

    def for_absent_strategies(self, overrides: list[str]) -> list[str]:
        added = {key_of(override).split(".")[1] for override in overrides if override.startswith("+strategies.")}
        return [
            override
            for override in overrides
            if override.startswith(("strategies.", "~strategies."))
            and key_of(override).split(".")[1] not in {*self.files_alone(overrides).written["strategies"], *added}
        ]

    def is_plain_value(self, override: str) -> bool:
        """Whether it gives a scalar to a setting of config.yaml, or to an argument of a strategy or the backbone."""
        parsed = self.grammar.parse(override)
        name = parsed.key_or_group
        if parsed.type != OverrideType.CHANGE or isinstance(parsed.value(), dict | list) or self.is_group(name):
            return False
        return declared().get(name) is False or re.fullmatch(r"(strategies\.\w+|backbone)\.\w+", name) is not None

    def with_tuned_values(self, values: dict[str, Any], choices: dict[str, str]) -> dict[str, Any]:
        benchmark = values["benchmark"]
        buffer = benchmark["buffer"] if values["buffer"] is None else values["buffer"]
        if not isinstance(buffer, int) or not isinstance(benchmark["presets"], list):
            buffer, benchmark = 0, {"presets": []}  # the schema names the fault
        keys = [FEATURES] if choices["inputs"] == FEATURES else [choices["benchmark"], *benchmark["presets"]]
        tuned = Tuned([choices["scale"], *keys], buffer, lambda: self.table_keys)
        return values | {part: tuned.look_up(values[part], part) for part in ("method", "addon", "strategies")}

    def study(self, loaded: Loaded) -> Study:
        return self.validated(Study, loaded.written["study"], loaded, prefix="study.")

    def validated(self, model: type[M], values: dict[str, Any], loaded: Loaded, prefix: str = "") -> M:
        try:
            return model.model_validate(values)
        except ValidationError as error:
            for problem in error.errors():
                if problem["type"] in ("extra_forbidden", "invalid_key"):
                    name = prefix + ".".join(map(str, problem["loc"]))
                    in_full, _ = next(flatten({name: problem["input"]}))
                    raise UnknownSetting(in_full, self.file_with(str(problem["loc"][-1]), loaded)) from None
            raise explain(error, prefix) from None

    def file_with(self, key: str, loaded: Loaded) -> Path | None:
        """The file that a key was written in. Those chosen for the job come first, then any that they may include."""
        folders = (*self.own_folders, CONF)
        chosen = [folder / group / f"{choice}.yaml" for folder in folders for group, choice in loaded.choices.items()]
        others = [file for folder in self.own_folders for file in sorted(folder.glob("*/*.yaml"))]
        pattern = re.compile(rf"^[^#\n]*?(?<![\w.]){re.escape(key)}['\"]?\s*(:|$)", re.MULTILINE)
        return next((file for file in (*chosen, *others) if file.is_file() and pattern.search(read_text(file))), None)


def seed_followers(loaded: Loaded) -> dict[str, str]:
    """The settings whose values are made from the seed, with ${seed} where it stands in them."""
    with loaded.changed("seed", SEED):
        texts = {name: str(value) for name, value in flatten(loaded.values()) if name != "seed"}
    return {name: text.replace(SEED, "${seed}") for name, text in texts.items() if SEED in text}


def drop_absent_strategies(values: dict[str, Any]) -> list[str]:
    """Like typed ones, an experiment's arguments are only for the methods that have that strategy."""
    strategies = values["strategies"]
    absent = [name for name, spec in strategies.items() if isinstance(spec, dict) and "_target_" not in spec]
    values["strategies"] = {name: spec for name, spec in strategies.items() if name not in absent}
    return [f"strategies.{name}" for name in absent]
