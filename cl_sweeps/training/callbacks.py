"""Lightning callbacks from the `callbacks` setting."""

from lightning.pytorch import Callback
from lightning.pytorch import callbacks as shipped
from torch import nn

from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Settings
from cl_sweeps.training.components import create, find
from cl_sweeps.training.hooks import verify_hooks

# Of Lightning's own callbacks, these only watch. The others take over something that the task loop does itself.
WORKING = (shipped.LearningRateMonitor, shipped.DeviceStatsMonitor, shipped.ModelSummary, shipped.LambdaCallback)
REASONS = {
    shipped.Checkpoint: "each run writes its own checkpoint and final weights (see checkpoint_seconds=)",
    shipped.EarlyStopping: "every task trains for all its epochs (see epochs=)",
    shipped.Timer: "every task trains for all its epochs (see epochs=)",
    shipped.GradientAccumulationScheduler: "every step makes an update (see batch_size=)",
    shipped.ProgressBar: "the sweep shows the progress of all its runs",
    shipped.StochasticWeightAveraging: "it needs Lightning's schedulers (see the strategy weight_average)",
}


def make_callbacks(settings: Settings) -> dict[str, Callback]:
    callbacks = {}
    for name, spec in settings.callbacks.items():
        setting = f"callbacks.{name}"
        kind = find(spec.get("_target_"), setting)
        if isinstance(kind, type):  # before its constructor can fail for some lesser reason
            refuse_if_unfit(kind, setting)
        callback = callbacks[name] = create(spec, setting, foreign=True)
        refuse_if_unfit(type(callback), setting)
        verify_hooks(callback, Callback, setting)
    return callbacks


def refuse_if_unfit(kind: type, setting: str) -> None:
    if not issubclass(kind, Callback):
        raise SettingError(f"{setting}: {kind.__name__} must be a subclass of lightning.pytorch.Callback.")
    if issubclass(kind, nn.Module):
        raise SettingError(f"{setting}: {kind.__name__} is a module. Make it a Strategy, and list it under strategies.")
    from_lightning = [
        base for base in kind.__mro__ if base.__module__.startswith("lightning.") and base is not Callback
    ]
    if from_lightning and not issubclass(kind, WORKING):
        default = "it needs Lightning's automatic optimisation, validation loop or checkpoint"
        reason = next((text for base, text in REASONS.items() if issubclass(kind, base)), default)
        raise SettingError(f"{setting}: {kind.__name__} cannot work here: {reason}.")
