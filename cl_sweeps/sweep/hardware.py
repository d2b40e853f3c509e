"""What `device=auto` and `precision=auto` mean on the machines that will train."""

import re
import warnings
from functools import cached_property
from types import ModuleType

from cl_sweeps.errors import SettingError
from cl_sweeps.sweep.launch.imports import import_torch

REMEDY = "Install a build of PyTorch that fits the GPU and its driver (pytorch.org/get-started), or update the driver"


class Hardware:
    def __init__(self, remote_gpu: bool | None) -> None:
        """`remote_gpu` says whether cluster jobs ask for a GPU; None if the runs stay on this machine."""
        self.remote_gpu = remote_gpu
        self.unusable: dict[int, str] = {}  # why, for each GPU that `gpus` has left out

    @cached_property
    def torch(self) -> ModuleType:
        return import_torch()

    @cached_property
    def gpus(self) -> tuple[int, ...]:
        """The numbers of the GPUs that can train. PyTorch also counts those that CUDA cannot start."""
        if self.remote_gpu is not None:
            return (0,) if self.remote_gpu else ()
        with warnings.catch_warnings(action="ignore"):  # PyTorch's say at length what `notices` says
            counted = range(self.torch.cuda.device_count())
            self.unusable = {number: fault for number in counted if (fault := self.fault_of(number))}
        return tuple(number for number in counted if number not in self.unusable)

    def fault_of(self, gpu: int) -> str | None:
        try:
            major, minor = self.torch.cuda.get_device_capability(gpu)
        except Exception as error:  # PyTorch raises several unrelated types while it starts CUDA
            return "CUDA does not start: " + re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")
        builds = self.torch.cuda.get_arch_list()
        if not has_kernels(builds, major, minor):
            return f"it is sm_{major}{minor}, and this PyTorch is built for {', '.join(builds)}"
        return None

    def notices(self) -> list[str]:
        if not self.unusable:
            return []
        faults = "; ".join(f"GPU {number} cannot be used: {fault}" for number, fault in self.unusable.items())
        return [f"{faults}. Runs use {'the other GPUs' if self.gpus else 'the CPU'}. {REMEDY}."]

    def resolve(self, device: str) -> str:
        if device == "auto":
            return "cuda" if self.gpus else "cpu"
        if device == "cpu":
            return device
        number = int(device.partition(":")[2] or 0)
        if number in self.gpus or (device == "cuda" and self.gpus):
            return device
        if number in self.unusable:
            raise SettingError(f"device={device} cannot be used: {self.unusable[number]}. {REMEDY}, or use device=cpu.")
        remedy = "Use" if self.remote_gpu is None else "Set hydra.launcher.gpus_per_node=1, or use"
        raise SettingError(
            f"device={device} is not available: the runs would see {len(self.gpus)} CUDA GPUs. {remedy} device=cpu."
        )

    def precision(self, device: str) -> str:
        """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
        if device == "cpu":
            capabilities = self.torch.cpu.get_capabilities()
            native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
        elif self.remote_gpu:  # A login node cannot see the cluster's GPUs. All since Ampere have it.
            native = True
        else:
            gpus = self.gpus if device == "cuda" else [device]
            native = all(self.torch.cuda.get_device_capability(gpu)[0] >= 8 for gpu in gpus)
        return "bf16" if native else "fp32"


def has_kernels(builds: list[str], major: int, minor: int) -> bool:
    """Code for sm_86 runs on 8.6 and later 8.x; code for compute_86 runs on anything from 8.6 on."""
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(builds))  # none in a build for AMD's GPUs
    return not targets or any(
        (int(built_major), int(built_minor)) <= (major, minor) and (kind == "compute" or int(built_major) == major)
        for kind, built_major, built_minor in targets
    )
