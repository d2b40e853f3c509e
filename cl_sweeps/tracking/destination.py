"""Where a sweep's runs are mirrored: what the command says, or else what the user has told W&B."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cl_sweeps.errors import SettingError
from cl_sweeps.settings import Wandb

log = logging.getLogger(__name__)

DEFAULT_PROJECT = "cl_sweeps"
OBEYED = ("mode", "project", "entity", "run_name", "run_group", "run_job_type", "run_tags", "run_notes")


@dataclass(frozen=True)
class Destination:
    mode: str  # online or offline
    settings: dict[str, Any]  # for `wandb.Settings`: the project, and the like


def settle(options: Wandb) -> Destination | None:
    """Decide it once for all workers; None if W&B is disabled. It never prompts, and asks no server."""
    # W&B no longer reads WANDB_DISABLED, but whoever sets it wants nothing sent.
    old_switch = os.environ.get("WANDB_DISABLED", "").lower() in ("1", "true")
    switched_off = old_switch or os.environ.get("WANDB_MODE") == "disabled"
    if options.mode == "disabled" or (options.mode == "auto" and switched_off):
        return None
    settings = chosen_settings(options.project, options.entity)
    standing_mode = settings.pop("mode", "auto")
    mode = standing_mode if options.mode == "auto" else options.mode
    if mode == "disabled":
        return None
    if mode in ("offline", "dryrun"):
        return Destination("offline", settings)
    logged_in = False
    with tolerated("the login check"):
        logged_in = has_login()
    if options.mode == "online" and not logged_in:
        log.warning("W&B: not logged in, so runs are logged offline. Use `wandb login` to change that.")
    return Destination("online" if logged_in else "offline", settings)


def chosen_settings(project: str | None, entity: str | None) -> dict[str, Any]:
    """What is typed, over `WANDB_*`, over the files that `wandb offline` and its kin write, over `wandb.setup`."""
    import wandb
    from wandb.sdk import wandb_setup

    try:
        # W&B reads the files and the environment once in a process, and a notebook may have changed them since.
        folder = Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb")).expanduser()
        now = wandb.Settings(settings_system=str(folder / "settings"), quiet=True)
        now.update_from_env_vars(dict(os.environ))  # WANDB_DIR says where the second file is
        now.update_from_system_settings()
        now.update_from_env_vars(dict(os.environ))
        now.update_from_dict({"project": project, "entity": entity})
        sources = [wandb_setup.singleton().settings_if_loaded, now]
    except (wandb.Error, ValueError) as error:
        raise SettingError(
            f"W&B refuses its settings ({' '.join(str(error).split())}). Check wandb.project and the WANDB_ variables."
        ) from None
    chosen = {"project": DEFAULT_PROJECT}
    for source in filter(None, sources):
        given = source.model_fields_set.intersection(OBEYED)
        chosen |= {name: value for name in given if (value := getattr(source, name))}
    return chosen


def has_login() -> bool:
    """`wandb.login` would wait for the server, and put in the environment a socket that cluster jobs cannot reach."""
    from wandb.sdk import wandb_setup
    from wandb.sdk.lib.wbauth import authenticate_session

    host = wandb_setup.singleton().settings.base_url
    return bool(authenticate_session(host=host, source="cl_sweeps", prompt=False, verify=False, update_session=False))


@contextmanager
def tolerated(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("W&B failed during %s (%s). The local results are not affected.", action, error)
