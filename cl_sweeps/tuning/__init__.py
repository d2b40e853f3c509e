"""`tune=N`: a search for each condition's settings on validation images, and then the runs of its winner."""

from cl_sweeps.config.request import Request
from cl_sweeps.sweep.sweep import Sweep
from cl_sweeps.tuning.tuned_sweep import TunedSweep


def sweep_for(request: Request) -> Sweep:
    return Sweep(request) if request.options.tune is None else TunedSweep(request)
