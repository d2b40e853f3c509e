"""A finished run's weights: saved with all that prediction needs, and loaded without the data set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from cl_sweeps.backbones.network import store_channels_last
from cl_sweeps.data.augment import Normaliser
from cl_sweeps.data.scenarios.scenario import Scenario
from cl_sweeps.encoders.card import Card
from cl_sweeps.errors import SettingError
from cl_sweeps.files import is_whole
from cl_sweeps.predict.encoded import EncodedClassifier, EncodedModel
from cl_sweeps.predict.encoder_weights import find_weights
from cl_sweeps.predict.module import Classifier, Model
from cl_sweeps.predict.own_code import make_importable, warn_of_edits
from cl_sweeps.seeds import derive
from cl_sweeps.settings import Settings
from cl_sweeps.store.code import CODE_FOLDER
from cl_sweeps.store.format1 import upgraded_settings
from cl_sweeps.store.layout import Run, run_folder
from cl_sweeps.training.checkpoint import save_tensors
from cl_sweeps.training.loose_state import LooseState
from cl_sweeps.training.method import MethodLearner
from cl_sweeps.training.strategy import Strategy

FORMAT = 4  # 3 also held what a strategy can work out from its other state
PRECISIONS = ("fp32", "bf16")
SCENARIO_FACTS = ("disjoint", "domains", "test_domains", "earlier")  # a strategy's build() may depend on them


def predicting_strategy(learner: MethodLearner) -> Strategy | None:
    """The one that has the run's readout; None for the network's own head."""
    return next((one for one in reversed(learner.strategies) if learner.settings.readout in one.readouts()), None)


def training_only(learner: MethodLearner) -> list[str]:
    """The full names of the buffers and submodules that no readout uses."""
    return [f"strategy.{one.name}.{name}" for one in learner.strategies for name in one.training_only]


def derived(learner: MethodLearner) -> list[str]:
    """The full names of those that can be worked out from the rest."""
    return [f"strategy.{one.name}.{name}" for one in learner.strategies for name in one.derived]


def is_within(name: str, paths: Sequence[str]) -> bool:
    return any(name == path or name.startswith(f"{path}.") for path in paths)


def save(run: Run, learner: MethodLearner, encoder: Card | None = None) -> None:
    """Keep the network and the strategy that predicts, but not teachers or other training state."""
    strategy = predicting_strategy(learner)
    kept = ["network"] if strategy is None else ["network", f"strategy.{strategy.name}"]
    left_out = training_only(learner) + derived(learner)

    def is_kept(name: str) -> bool:
        return is_within(name, kept) and not is_within(name, left_out)

    state = {name: tensor.cpu() for name, tensor in learner.state_dict().items() if is_kept(name)}
    loose, lost = learner.loose_state.changes()
    content = {
        "format": FORMAT,
        "settings": learner.settings.plain(),
        "shape": list(learner.shape),
        "classes": learner.scenario.classes,
        "tasks": learner.scenario.outline(),
        "scenario": {name: getattr(learner.scenario, name) for name in SCENARIO_FACTS},
        "mean": learner.bank.normaliser.mean,
        "std": learner.bank.normaliser.std,
        "levels": learner.bank.levels,
        "encoder": encoder and encoder.model_dump(),
        "state": state,
        "attributes": {path: value for path, value in loose["values"].items() if is_kept(path)},
        "lost": [path for path in lost if is_kept(path) and path not in state],
    }
    save_tensors(run.weights, content)


def read(folder: Path) -> dict[str, Any]:
    if not (path := Run(folder).weights).is_file() or not is_whole(path):
        raise SettingError(f"{path} is missing or damaged. Give the folder of a finished run, under <store>/runs.")
    content = torch.load(path, weights_only=True)
    if content["format"] > FORMAT:
        raise SettingError(f"{folder} has weights of format {content['format']}. Upgrade cl_sweeps to read them.")
    if content["format"] == 1:
        content |= {"settings": upgraded_settings(content["settings"]), "levels": None, "attributes": {}, "lost": []}
    return {"encoder": None, "scenario": {}} | content  # format 3 added these


def settings_to_predict(stored: dict[str, Any]) -> Settings:
    backbone = stored["backbone"]
    if backbone["_target_"] == "timm":  # the run's own weights replace the pretrained ones
        backbone = backbone | {"pretrained": False}
    return Settings(**stored | {"backbone": backbone})


def drop_training_state(learner: MethodLearner) -> None:
    for path in training_only(learner):
        holder, _, name = path.rpartition(".")
        setattr(learner.get_submodule(holder), name, None)


def restore(learner: MethodLearner, content: dict[str, Any]) -> None:
    built, left_out = learner.state_dict(keep_vars=True), training_only(learner)
    state = {name: tensor for name, tensor in content["state"].items() if not is_within(name, left_out)}
    if lost := content["lost"] + sorted(state.keys() - built.keys()):
        raise SettingError(
            f"This run's model cannot be rebuilt: {lost[0]} is not made by build(), or could not be saved. "
            "Keep what a readout needs in buffers that build() makes."
        )
    for name, tensor in state.items():
        if built[name].shape != tensor.shape:  # a buffer that grew with the tasks
            built[name].data = torch.empty_like(tensor)
    learner.load_state_dict(state, strict=False)  # the rest served training alone
    if missing := [name for name in built.keys() - state.keys() if name.startswith("network.")]:
        raise SettingError(f"This run's weights have no {min(missing)}: its code has changed since it was trained.")
    if content["attributes"]:
        LooseState(learner, learner.strategy, {}).restore_values(content["attributes"])
    if content["format"] >= 4 and (strategy := predicting_strategy(learner)) is not None:
        with torch.no_grad():
            strategy.restore_derived()


def load(
    run: str | Path | Mapping[str, Any],
    device: str = "cpu",
    config_dir: str | Path | None = None,
    *,
    precision: str | None = None,
) -> Model:
    """The final model of a run, given its folder or a result of `cl_sweeps.run`.

    Its settings name code to import, so load only runs that you trust. `config_dir` is where your own code is.
    `precision` is "fp32" or "bf16". By default an encoder runs in fp32, and a backbone on pixels as in its run.
    """
    if precision not in (None, *PRECISIONS):
        raise SettingError(f"precision={precision!r} is not known. Use {' or '.join(map(repr, PRECISIONS))}.")
    folder = run_folder(run["folder"] if isinstance(run, Mapping) else run)
    content = read(folder)
    settings, shape = settings_to_predict(content["settings"]), tuple(content["shape"])
    own_code, store = Path(config_dir or ".").expanduser().resolve(), folder.parent.parent
    reader = make_importable(settings, [own_code, Path.cwd(), store / CODE_FOLDER])
    scenario = replace(Scenario.from_outline(content["tasks"], content["classes"]), **content["scenario"])
    learner = MethodLearner(settings, scenario, shape, finished=True)
    drop_training_state(learner)
    restore(learner.to(device), content)
    store_channels_last(learner)
    learner.eval()
    task = scenario.tasks[-1]
    normaliser = Normaliser(content["mean"], content["std"], learner.device)
    strategy = predicting_strategy(learner)
    predicting = [settings.backbone, settings.strategies[strategy.name]] if strategy else [settings.backbone]
    warn_of_edits(Run(folder), [spec["_target_"] for spec in predicting], reader)
    classifier = partial(Classifier, learner.network, normaliser, task, settings.readout, strategy)
    seed = derive(settings.seed, "torch", task.number, "evaluate")
    if content["encoder"] is None:
        network = classifier(mixed=(precision or settings.precision) == "bf16")
        return Model(network, scenario.classes, shape, content["levels"], seed).eval()
    card = Card.model_validate(content["encoder"])
    weights = find_weights(card, store)
    encoded = EncodedClassifier(card, weights, classifier(mixed=False), mixed=precision == "bf16")
    return EncodedModel(card, encoded, scenario.classes, content["levels"], seed).eval()
