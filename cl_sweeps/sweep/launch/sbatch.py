"""What a sweep's jobs ask of Slurm: the launcher's options, made consistent with sbatch's rules."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cl_sweeps.errors import SettingError
from cl_sweeps.sweep.launch.options import LauncherOptions

# The values of conf/hydra/launcher/slurm.yaml that give way, each to any other option that asks for the same resource.
PRESET = {"mem_gb": 16, "cpus_per_task": 4, "gpus_per_node": 1}
MEMORY = ("mem", "mem_per_cpu", "mem_per_gpu")  # sbatch takes only one of each of these groups
CPUS = ("cpus_per_task", "cpus_per_gpu")
GPU_COUNTS = ("gpus", "gpus_per_node", "gpus_per_socket", "gpus_per_task")
RESOURCE_LISTS = ("gres", "tres_per_task")

# Extra options that would break the submission, or the following of jobs.
RESERVED = ("array", "error", "output", "parsable", "quiet", "signal", "test_only", "wait", "wrap")

# sbatch lets SBATCH_<OPTION> overrule a script. These options' variables have other names.
VARIABLES = {
    "timeout_min": "TIMELIMIT",
    "time": "TIMELIMIT",
    "mem_gb": "MEM_PER_NODE",
    "mem": "MEM_PER_NODE",
    "name": "JOB_NAME",
    "array": "ARRAY_INX",
    "cluster": "CLUSTERS",
}
# What an allocation says of its own resources. A job that is submitted from it would take that as its own request.
OF_AN_ALLOCATION = re.compile(r"SLURM_(MEM_|CPU_BIND|CPUS_PER_|NTASKS|NPROCS|GPU|TRES_|EXPORT_ENV)")


class JobRequest:
    def __init__(self, options: LauncherOptions) -> None:
        self.typed = options.typed
        self.values = {name: value for name, value in options.values.items() if value is not None}
        # submitit reads - and _ alike, and would write a false flag as --flag=False.
        self.extra = {
            name.lstrip("-").replace("-", "_"): value
            for name, value in self.values.pop("additional_parameters", {}).items()
            if value is not None and value is not False
        }
        for name, value in self.extra.items():
            if name in RESERVED:
                raise SettingError(f"hydra.launcher.additional_parameters cannot hold {name}: the sweep decides that.")
            if name in ("nodes", "ntasks", "ntasks_per_node") and str(value) != "1":
                raise options.without_effect(f"hydra.launcher.additional_parameters.{name}")
        self.keep_one("mem_gb", MEMORY)
        self.keep_one("cpus_per_task", CPUS)
        if len(self.gpu_counts()) > 1 and self.is_preset("gpus_per_node"):
            del self.values["gpus_per_node"]

    def given(self, names: tuple[str, ...]) -> list[tuple[str, Any]]:
        """Those of the options that are set, whether as the launcher's own or as extra ones."""
        return [(name, options[name]) for options in (self.values, self.extra) for name in names if name in options]

    def is_preset(self, name: str) -> bool:
        return name not in self.typed and self.values.get(name) == PRESET[name]

    def keep_one(self, preset: str, group: tuple[str, ...]) -> None:
        group = tuple(dict.fromkeys((preset, *group)))
        if len(self.given(group)) > 1 and self.is_preset(preset):
            del self.values[preset]
        if len(rivals := self.given(group)) > 1:
            names = " and ".join(name for name, _ in rivals)
            raise SettingError(f"Slurm takes only one of {names}. Set the other to null under hydra.launcher.")

    def gpu_counts(self) -> list[int]:
        """The number of GPUs in each option that mentions them, as in `gpus=a100:2` or `gres=gpu,scratch:9`."""
        requests = [str(value) for _, value in self.given(GPU_COUNTS)]
        for _, resources in self.given(RESOURCE_LISTS):
            requests += re.findall(r"(?:^|[,/])((?:gpu|shard|mps)\b[^,]*)", str(resources))
        counts = [re.split("[:=]", request)[-1] for request in requests]
        return [int(count) if count.isdigit() else 1 for count in counts]

    @property
    def threads(self) -> int:
        return int(next((count for _, count in self.given(CPUS)), 1))

    @property
    def clusters(self) -> str | None:
        """What squeue needs as --clusters to see the jobs."""
        return self.extra.get("clusters") or self.extra.get("cluster") or os.environ.get("SBATCH_CLUSTERS")

    @property
    def srun_arguments(self) -> list[str]:
        """srun does not always take over the job's environment, nor since Slurm 22.05 its CPUs."""
        cpus = [f"--cpus-per-task={count}" for _, count in self.given(("cpus_per_task",))]
        return ["--export=ALL", *cpus, *self.values.get("srun_args", ())]

    @contextmanager
    def environment(self) -> Iterator[None]:
        """Hide from sbatch the variables that would overrule the command, or keep its environment from the jobs."""
        decided = (*self.typed, *self.extra, *RESERVED, "export")
        rivals = {f"SBATCH_{VARIABLES.get(name, name.upper())}" for name in decided}
        hidden = {
            name: os.environ.pop(name) for name in list(os.environ) if name in rivals or OF_AN_ALLOCATION.match(name)
        }
        try:
            yield
        finally:
            os.environ.update(hidden)
