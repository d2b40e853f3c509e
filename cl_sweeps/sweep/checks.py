"""What a sweep verifies of its store before it trains anything."""

from cl_sweeps.settings import SweepOptions
from cl_sweeps.store.layout import Store
from cl_sweeps.sweep.jobs import JobList


def stored_runs(listed: JobList, store: Store, options: SweepOptions) -> None:
    for job in listed.jobs:
        if (run := store.run(job.name)).finished and not options.force:
            run.result()  # or a damaged one would be found only by the closing table
