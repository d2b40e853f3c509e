"""Mirror a run to W&B. Whatever goes wrong here is reported, and the run goes on."""

import logging
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cl_sweeps.files import write_json
from cl_sweeps.settings import Wandb
from cl_sweeps.store.labels import flatten, headline
from cl_sweeps.store.layout import FORMAT, Run, Store, read_versioned
from cl_sweeps.store.summary import summary_rows

log = logging.getLogger(__name__)

TIMEOUT = 30  # seconds to wait for the server when a run starts, and when it ends
GROUP_LENGTH = 100  # of a group's readable part: W&B allows 128 characters

unreachable: set[str | None] = set()  # sweeps whose later runs in this process need not wait for the server again


class Tracking(Wandb):
    """The `wandb` settings of a sweep that has started."""

    sweep: str  # names the file that lists its runs


def roster(store: Path, sweep: str) -> Path:
    return store / "wandb" / f"sweep-{sweep}.json"


def prepare(options: Wandb, store: Path, labels: Mapping[str, str]) -> Wandb:
    """Settle the mode, and list the sweep's runs with their conditions' labels, for the run that ends last."""
    options = resolve_mode(options)
    if options.mode != "disabled":
        with tolerated("the start of the sweep"):
            path = roster(store, sweep := secrets.token_hex(6))
            path.parent.mkdir(parents=True, exist_ok=True)
            write_json(path, {"format": FORMAT, "labels": labels})
            return Tracking(**options.model_dump(), sweep=sweep)
    return options


def has_login() -> bool:
    """`wandb.login` would wait for the server, and put in the environment a socket that cluster jobs cannot reach."""
    from wandb.sdk import wandb_setup
    from wandb.sdk.lib.wbauth import authenticate_session

    host = wandb_setup.singleton().settings.base_url
    return bool(authenticate_session(host=host, source="cl_sweeps", prompt=False, verify=False, update_session=False))


def resolve_mode(options: Wandb) -> Wandb:
    """Settle mode=auto: WANDB_MODE if set, else online for a user who is logged in. It never prompts."""
    mode: str = options.mode
    if mode == "auto":
        mode = {"dryrun": "offline", "run": "online"}.get(mode := os.environ.get("WANDB_MODE", ""), mode)
    if mode not in ("offline", "disabled"):
        logged_in = False
        with tolerated("the login check"):
            logged_in = has_login()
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


def summary(result: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {
        name: value for name, value in result.items() if isinstance(value, float) and name != "lambda"
    }
    found["accuracy_matrix"] = result["accuracy_matrix"]  # not a W&B table, which costs several requests
    found |= {f"{name}_seconds": seconds for name, seconds in result["times"].items()}
    for readout, scores in result["readouts"].items():
        found |= {f"readout/{readout}/{name}": scores[name] for name in ("final_accuracy", "ece")}
    return found


def reliability_rows(result: dict[str, Any]) -> Iterator[dict[str, float]]:
    """As history, with each bin's centre for an axis, so that W&B can average the diagram over seeds."""
    bins = result["reliability"]
    for i, count in enumerate(bins["count"]):
        if count:
            row = {"bin": (i + 0.5) / len(bins["count"]), **{name: values[i] for name, values in bins.items()}}
            yield {f"reliability/{name}": value for name, value in row.items()}


def table(rows: list[dict[str, Any]]) -> Any:
    import wandb

    columns: list[Any] = list(dict.fromkeys(name for row in rows for name in row))
    return wandb.Table(columns=columns, data=[[row.get(name) for name in columns] for row in rows])


class Tracker:
    def __init__(self, options: Wandb, store: Path, run: Run, job: dict[str, Any]) -> None:
        self.session: Any = None
        self.store = Store(store)
        self.sweep = options.sweep if isinstance(options, Tracking) else None
        self.logging = False
        if options.mode == "disabled":
            return
        if options.mode == "online" and self.sweep not in unreachable:
            with tolerated(f"the start of {run.name}, so it and the next runs are logged offline"):
                self.start(options, run, job)
            if self.session is None:
                unreachable.add(self.sweep)
                run.remove("wandb")  # W&B holds on to the id of a start that failed
        if self.session is None:
            with tolerated(f"the offline start of {run.name}"):
                self.start(options.model_copy(update={"mode": "offline"}), run, job)

    def start(self, options: Wandb, run: Run, job: dict[str, Any]) -> None:
        import wandb

        if not run.has("wandb"):  # kept in the folder, so that a resumed run continues under the same id
            run.write("wandb", {"id": secrets.token_hex(6)})
        settings = job["settings"]
        label = f"{headline(settings)} {settings['benchmark']}"
        self.session = wandb.init(
            id=run.read("wandb")["id"],
            resume="allow",
            reinit="create_new",
            mode=options.mode,  # type: ignore[arg-type]
            project=options.project or "cl_sweeps",
            entity=options.entity,
            dir=self.store.root,
            name=f"{label} seed={settings['seed']}",
            group=f"{label[:GROUP_LENGTH]} {job['condition']}",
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
                finish_timeout_raises=True,
                # None of the machine's name, paths, command line, code or packages is sent.
                host="",
                save_code=False,
                disable_code=True,
                disable_git=True,
                disable_job_creation=True,
                x_disable_stats=True,
                x_disable_meta=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            ),
        )
        self.logging = True
        self.session.define_metric("*", step_metric="step")
        for name in ("accuracy", "confidence", "count"):
            self.session.define_metric(f"reliability/{name}", step_metric="reliability/bin", summary="none")

    def log(self, row: Mapping[str, Any]) -> None:
        if self.logging:
            self.logging = False  # after one failure, stop trying
            with tolerated("logging"):
                self.session.log(dict(row))
                self.logging = True

    def finish(self, result: dict[str, Any] | None) -> None:
        """End the run, as failed if it has no result."""
        if self.session is None:
            return
        if result is not None:
            with tolerated("the summary"):
                self.session.summary.update(summary(result))
                for row in reliability_rows(result):
                    self.log(row)
        if self.sweep is not None:
            with tolerated("the sweep's summary"):
                self.log_sweep(self.sweep)
        with tolerated(f"the end of a run; `wandb sync` on {self.store.root / 'wandb'} sends what is left"):
            try:
                self.session.finish(exit_code=int(result is None))
            except TimeoutError:
                unreachable.add(self.sweep)
                raise

    def log_sweep(self, sweep: str) -> None:
        """The run that ends last carries the summary, which thus needs no W&B run of its own."""
        labels = read_versioned(roster(self.store.root, sweep))["labels"]
        if all(self.store.run(name).settled for name in reversed(labels)):
            self.log({"sweep_summary": table(summary_rows({self.store.run(name): labels[name] for name in labels}))})
