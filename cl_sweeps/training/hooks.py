"""Which of a strategy's or callback's methods are ever called. One that never would be is refused by name."""

import inspect
from collections.abc import Iterator
from difflib import get_close_matches
from types import CodeType

from lightning.pytorch import Callback
from lightning.pytorch.core.hooks import ModelHooks

from cl_sweeps.errors import SettingError

GRADIENT_HOOKS = ("on_before_backward", "on_after_backward", "on_before_optimizer_step", "on_before_zero_grad")
STEP_HOOKS = ("on_train_batch_start", "on_train_batch_end", *GRADIENT_HOOKS)
START_HOOKS = ("setup", "on_fit_start", "on_train_start")  # they would fire again for a run that resumes in a task
LIGHTNING_HOOKS = [name for name in vars(Callback) if name.startswith("on_") or name in ("setup", "teardown")]

NO_SUCH_LOOP = "held-out images are scored outside Lightning's loops. Use a Strategy's measure or readouts"
OWN_CHECKPOINT = "the checkpoint is not Lightning's. Keep state in buffers or plain attributes"
NEVER_CALLED = {
    **{name: "it is a hook of a LightningModule" for name in vars(ModelHooks) if name not in vars(Callback)},
    **{
        name: NO_SUCH_LOOP
        for name in LIGHTNING_HOOKS
        if name.startswith(("on_validation", "on_test", "on_predict", "on_sanity"))
    },
    "on_save_checkpoint": OWN_CHECKPOINT,
    "on_load_checkpoint": OWN_CHECKPOINT,
    "configure_optimizers": "use a Strategy's optimizers",
    "configure_gradient_clipping": "use optimizer.clip=",
    "training_step": "use a Strategy's terms",
    "validation_step": NO_SUCH_LOOP,
    "test_step": NO_SUCH_LOOP,
}
HOOK_PREFIXES = ("on_", "before_", "after_", "begin_", "end_", "start_")


def overrides(callback: Callback, *hooks: str) -> bool:
    """Whether it has its own version of any of these hooks of Lightning's."""
    return any(getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook) for hook in hooks)


def is_lightnings(callback: Callback) -> bool:
    return type(callback).__module__.startswith("lightning.")


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
        elif isinstance(constant, str):
            yield constant


def verify_hooks(callback: Callback, base: type, setting: str) -> None:
    """Refuse a hook that cannot fire here, and a method that looks like a hook but that nothing calls."""
    kinds = [kind for kind in type(callback).__mro__ if not kind.__module__.startswith(("lightning.", "torch."))]
    members = [(name, value) for kind in kinds if kind not in base.__mro__ for name, value in vars(kind).items()]
    functions = [(name, inspect.unwrap(value)) for name, value in members if inspect.isfunction(value)]
    used = {name for _, function in functions if inspect.isfunction(function) for name in names_in(function.__code__)}
    own_hooks = [name for kind in base.__mro__ if kind in kinds for name in vars(kind) if not name.startswith("_")]
    hooks = [name for name in (*own_hooks, *LIGHTNING_HOOKS) if name not in NEVER_CALLED]
    for name in (*dict(functions), *vars(callback)):
        if name in NEVER_CALLED and not name.startswith("_"):
            raise SettingError(f"{setting}: {name} would never be called: {NEVER_CALLED[name]}.")
    for name, _ in functions:
        if name in used or name in hooks or name.startswith("_") or hasattr(base, name):
            continue
        if name == "loss" and "terms" in hooks:
            raise SettingError(f"{setting}: loss would never be called. Return it from terms, in a Term.")
        if name.startswith(HOOK_PREFIXES) or get_close_matches(name, hooks, cutoff=0.8):
            (closest,) = get_close_matches(name, hooks, n=1, cutoff=0)
            raise SettingError(
                f"{setting}: {name} is no hook, and would never be called. Did you mean {closest}? "
                "If it is a helper, start its name with an underscore."
            )
