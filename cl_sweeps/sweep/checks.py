"""What a sweep verifies of its store before it trains anything."""

import logging
import shlex
from collections import Counter
from contextlib import suppress

from filelock import Timeout

from cl_sweeps.errors import SettingError, python_command
from cl_sweeps.settings import SweepOptions
from cl_sweeps.store.adoption import Adoption, NotAdopted, awaits_adoption
from cl_sweeps.store.job import Job
from cl_sweeps.store.layout import Run, Store
from cl_sweeps.sweep.jobs import JobList

log = logging.getLogger(__name__)


def stored_runs(listed: JobList, store: Store, options: SweepOptions) -> None:
    if options.force:
        return
    runs = [store.run(job.name) for job in listed.jobs]
    check_finished([run for run in runs if run.finished], repair=not options.dry_run)
    check_adoption(listed, [job for job, run in zip(listed.jobs, runs, strict=True) if not run.finished], store)


def check_finished(runs: list[Run], *, repair: bool) -> None:
    """A damaged result is refused. A run whose other files are cut off is set aside, to be trained again."""
    for run in runs:
        run.result()
    for run in runs:
        if damaged := run.damaged_files():
            outcome = (
                "Its files move to superseded/, and it is trained again" if repair else "It would be trained again"
            )
            log.warning("%s is cut off. %s.", run.folder / damaged[0], outcome)
            if repair:
                with suppress(Timeout), run.lock(wait=False):
                    run.set_aside()
    if lost := [run for run in runs if run.finished and not run.weights.exists() and not run.has("pruned")]:
        log.warning(
            "%d finished runs have no weights.pt, such as %s. force=true trains them again.", len(lost), lost[0].name
        )


def check_adoption(listed: JobList, todo: list[Job], store: Store) -> None:
    """Stop rather than train again what an earlier release has trained."""
    earlier = [
        run for run in store.namesakes(todo) if awaits_adoption(run) and (run.finished or run.checkpoint.exists())
    ]
    if not earlier:
        return
    paths = list(dict.fromkeys(job.source.path for job in todo if job.source.path))
    adoption, wanted = Adoption(store, listed.composer, paths), {job.name for job in todo}
    found = []
    reasons: Counter[str] = Counter()
    for run in earlier:
        try:
            planned = run.read("run")
            if (adoption.job(run).name if planned["format"] == 1 else planned["name"]) in wanted:
                found.append(planned)
        except (NotAdopted, SettingError) as reason:
            reasons[str(reason).removesuffix(".")] += 1
    for why, count in reasons.items():
        log.warning("%d similar runs of release 0.1.0 are kept, but `store adopt` would leave them: %s.", count, why)
    if not found:
        return
    options = [f"--data={path}" for path in paths if all(planned["source"]["path"] != path for planned in found)]
    options += [f"--config-dir={folder}" for folder in listed.composer.config_dirs]
    words = shlex.join([python_command(), "-m", "cl_sweeps.store", "adopt", str(store.root), *options])
    raise SettingError(
        f"Release 0.1.0 has trained {len(found)} of these runs, in whole or in part. To keep that work, run "
        f"`{words}` and repeat the command. force=true trains them again instead."
    )
