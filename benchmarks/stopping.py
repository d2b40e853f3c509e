"""What does stopping weak trials cost? python -m benchmarks.stopping method=derpp store=FOLDER

For one condition, it searches with and without stopping under each search seed, and trains the winners and the preset.
Repeating it trains only what is missing.
"""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean, pstdev

import cl_sweeps
from cl_sweeps.store.layout import Store
from cl_sweeps.store.searches import latest, stored_searches

COMMON = ("tune=30", "seed=0,1,2", "threads=1", "wandb.mode=disabled")


def search(settings: list[str]) -> tuple[list[float], int]:
    """The test accuracy of each of the winner's runs, and the steps of all trials."""
    finals = cl_sweeps.run(*COMMON, *settings)
    searches = latest(stored_searches(Store(Path(finals[0]["folder"]).parents[1])))
    (record,) = (one for one in searches if one.condition in {result["condition"] for result in finals})
    return [result["final_accuracy"] for result in finals], sum(trial.steps for trial in record.trials)


def spread(values: list[float]) -> str:
    return f"{fmean(values):.1f} ± {pstdev(values):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.stopping", description=__doc__)
    parser.add_argument("settings", nargs="+")
    parser.add_argument("--searches", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    for seed in range(arguments.searches):
        settings = [*arguments.settings, f"tuning.seed={seed}"]
        with redirect_stdout(sys.stderr):
            stopped, steps = search(settings)
            whole, all_steps = search([*settings, "tuning.stopping=false"])
        print(f"Search {seed}: {spread(stopped)} in {steps / all_steps:.1%} of the steps, against {spread(whole)}.")
    with redirect_stdout(sys.stderr):
        presets = cl_sweeps.run(*COMMON, *arguments.settings, "tune=null")
    print(f"Preset: {spread([result['final_accuracy'] for result in presets])}.")


if __name__ == "__main__":
    main()
