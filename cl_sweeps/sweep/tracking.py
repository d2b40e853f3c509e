"""Mirror a run to W&B. Whatever goes wrong here is reported, and the run goes on."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cl_sweeps.settings import Wandb
from cl_sweeps.sweep.conditions import flatten, headline
from cl_sweeps.sweep.store import Run

log = logging.getLogger(__name__)

TIMEOUT = 30  # seconds to wait for the server when a run starts, and when it ends


def resolve_mode(options: Wandb) -> Wandb:
    """Settle mode=auto: WANDB_MODE if set, else online for a user who is logged in. It never prompts."""
    mode: str = options.mode
    if mode == "auto":
        mode = {"dryrun": "offline", "run": "online"}.get(mode := os.environ.get("WANDB_MODE", ""), mode)
    if mode not in ("offline", "disabled"):
        logged_in = False
        with tolerated("the login check"):
            import wandb

            logged_in = wandb.login(prompt=False, verify=False)
        if mode == "online" and not logged_in:
            log.warning("W&B: not logged in, so runs are logged offline. Use `wandb login` to change that.")
        mode = "online" if logged_in else "offline"
    return options.model_copy(update={"mode": mode})


@contextmanager
def tolerated(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("W&B failed during %s (%s). The local results are not affected.", action, error)


class Tracker:
    def __init__(self, options: Wandb, store: Path, run: Run, job: dict[str, Any]) -> None:
        self.session: Any = None
        if options.mode == "disabled":
            return
        if not run.has("wandb"):  # kept in the folder, so that a resumed run continues under the same id
            run.write("wandb", {"id": secrets.token_hex(6)})
        for mode in dict.fromkeys((options.mode, "offline")):
            if self.session is None:
                with tolerated(f"the {mode} start of {run.name}"):
                    self.start(options.model_copy(update={"mode": mode}), store, run.read("wandb")["id"], job)

    def start(self, options: Wandb, store: Path, run_id: str, job: dict[str, Any]) -> None:
        import wandb

        settings = job["settings"]
        label = f"{headline(settings)} {settings['benchmark']}"
        self.session = wandb.init(
            id=run_id,
            resume="allow",
            reinit="create_new",
            mode=options.mode,  # type: ignore[arg-type]
            project=options.project,
            entity=options.entity,
            dir=store,
            name=f"{label} seed={settings['seed']}",
            group=f"{label[:100]} {job['condition']}",
            job_type=settings["method"],
            config={
                **{name.replace(".", "/"): value for name, value in flatten(settings)},
                **{name: job[name] for name in ("condition", "name", "data", "code")},
            },
            settings=wandb.Settings(
                silent=True,
                console="off",
                init_timeout=TIMEOUT,
                finish_timeout=TIMEOUT,
                disable_git=True,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )
        self.session.define_metric("*", step_metric="step")

    def log(self, row: dict[str, float]) -> None:
        if session := self.session:
            self.session = None  # after one failure, stop trying
            with tolerated("logging"):
                session.log(row)
                self.session = session

    def finish(self, result: dict[str, Any] | None) -> None:
        """End the run, as failed if it has no result."""
        if self.session:
            with tolerated("the summary"):
                if result is not None:
                    self.session.summary.update(
                        {name: value for name, value in result.items() if isinstance(value, float)}
                    )
            with tolerated("the end of a run"):
                self.session.finish(exit_code=int(result is None))
