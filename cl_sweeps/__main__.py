"""python -m cl_sweeps method=icf lambda=0.1,1,5 seed=42,123,456 -m"""

import sys

from cl_sweeps.cli import main
from cl_sweeps.sweep.launch import process

if __name__ == "__main__":
    process.claim()
    status = main(sys.argv[1:])
    process.skip_destructors()
    sys.exit(status)
