"""python -m cl_sweeps.dashboard: save a ready W&B workspace for the runs of a project."""

import sys

from cl_sweeps.tracking.dashboard import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
