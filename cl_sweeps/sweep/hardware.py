"""What `device=auto` and `precision=auto` mean on the machines that will train."""

from functools import cached_property
from types import ModuleType

from cl_sweeps.errors import SettingError
from cl_sweeps.sweep.launch.process import quick_imports


class Hardware:
    def __init__(self, remote_gpu: bool | None) -> None:
        """`remote_gpu` says whether cluster jobs ask for a GPU; None if the runs stay on this machine."""
        self.remote_gpu = remote_gpu

    @cached_property
    def torch(self) -> ModuleType:
        with quick_imports():
            import torch
        return torch

    @cached_property
    def gpus(self) -> int:
        return self.torch.cuda.device_count() if self.remote_gpu is None else int(self.remote_gpu)

    def resolve(self, device: str) -> str:
        if device == "auto":
            return "cuda" if self.gpus else "cpu"
        if device != "cpu" and int(device.partition(":")[2] or 0) >= self.gpus:
            remedy = (
                "Use device=cpu" if self.remote_gpu is None else "Set hydra.launcher.gpus_per_node=1, or use device=cpu"
            )
            raise SettingError(f"device={device} is not available: the runs would see {self.gpus} CUDA GPUs. {remedy}.")
        return device

    def precision(self, device: str) -> str:
        """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
        if device == "cpu":
            capabilities = self.torch.cpu.get_capabilities()
            native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
        else:  # A login node cannot see the cluster's GPUs. All since Ampere have it.
            native = self.remote_gpu or self.torch.cuda.get_device_capability(device)[0] >= 8
        return "bf16" if native else "fp32"
