"""python -m cl_sweeps method=icf lambda=0.1,1,5 seed=42,123,456 -m"""

import sys

from cl_sweeps.sweep.launch import forks, imports, process

if __name__ == "__main__":
    process.claim()
    forks.start_if_likely(sys.argv[1:])
    with imports.quick_imports():
        from cl_sweeps.cli import main

    process.exit_quickly(main(sys.argv[1:]))
