"""A cluster for tests: stand-ins for Slurm's commands, and jobs that run in the test's own process."""

import json
import os
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

from cl_sweeps.cli import main
from cl_sweeps.sweep.launch import cluster
from cl_sweeps.sweep.launch.slurm import Slurm


class Site:
    """A cluster on which time passes only while the sweep sleeps."""

    def __init__(self, folder, settings):
        self.folder, self.store = folder, folder / "store"
        self.settings = [*settings, f"store={self.store}", "hydra/launcher=slurm", "-m"]
        self.sleeps = 0
        self.on_sleep = self.run_one_job
        self.limit()

    def limit(self, **limits):
        (self.folder / "limits.json").write_text(json.dumps(limits))

    def queue(self):
        return sorted(self.folder.glob("queue/*/*"))

    def accepted(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("accepted-*"))]

    def sleep(self, _):
        self.sleeps += 1
        assert self.sleeps < 100
        self.on_sleep()

    def run_one_job(self):
        """Every other time, so that the sweep also sees jobs that wait."""
        if self.sleeps % 2 == 0:
            job = self.queue()[0]
            for path in self.folder.rglob(f".submitit/{job.name}/*_submitted.pkl"):
                submission = pickle.loads(path.read_bytes())
                submission.function.worker.train(list(submission.args))
            job.unlink()

    def press_ctrl_c(self):
        raise KeyboardInterrupt

    def sweep(self, *settings):
        return main([*self.settings, *settings])


def open_site(folder, settings, monkeypatch):
    """It runs the jobs of any store in `folder`."""
    site = Site(folder, settings)
    stand_in = Path(__file__).parent / "sweep/launch/slurm_stand_in.py"
    for name in ("sbatch", "squeue", "scancel", "srun"):
        (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{stand_in}" {name} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_SITE", str(folder))
    monkeypatch.setattr(cluster, "time", SimpleNamespace(sleep=site.sleep, monotonic=lambda: 0))
    monkeypatch.setattr(Slurm, "queue_seconds", 0)
    return site
