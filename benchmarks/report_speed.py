"""Time the report of a large store: python benchmarks/report_speed.py RUN_FOLDER [HISTORY_ROWS]

The store is made of altered copies of one finished run: 200 conditions of 5 seeds. Its numbers mean nothing.
"""

import itertools
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cl_sweeps.files import write_json
from cl_sweeps.store.layout import Run, Store

WEIGHTS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
BUFFERS = (100, 200, 500, 1000, 2000)
METHODS = ("replay", "er", "icf", "ider")
SEEDS = range(5)


def fill(store: Store, example: Run, length: int | None) -> None:
    result, history = example.read("result"), example.read("history")
    rows = history["rows"]
    if length:
        history["rows"] = [rows[i * len(rows) // length] | {"step": i} for i in range(length)]
    noise = random.Random(0)
    for i, (method, weight, buffer) in enumerate(itertools.product(METHODS, WEIGHTS, BUFFERS)):
        for seed in SEEDS:
            run = store.run(f"{i}-{seed}")
            run.folder.mkdir(parents=True)
            settings = result["settings"] | {"method": method, "lambda": weight, "buffer": buffer, "seed": seed}
            scores = {name: result[name] + noise.gauss(0, 2) for name in ("final_accuracy", "ece")}
            run.write("result", result | scores | {"condition": str(i), "settings": settings})
            write_json(run.folder / "history.json", history)


def main(example: str, length: str = "0") -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(store := Store(folder), Run(Path(example)), int(length))
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "cl_sweeps.report", folder], check=True, stdout=subprocess.DEVNULL)
        wall, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        size = (store.root / "report" / "index.html").stat().st_size / 1e6
        cpu = used.ru_utime + used.ru_stime
        print(f"{len(store.runs())} runs: {wall:.1f} s, {cpu:.1f} s of CPU, a page of {size:.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
