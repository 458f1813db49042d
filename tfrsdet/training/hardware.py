"""Chooses the precision and compiler for the device that will train."""

from typing import NamedTuple

from data_tools.startup import cpu_has_bfloat16
from tfrsdet.config.settings import TrainSettings
from tfrsdet.devices import start_gpu

_FIRST_WITH_BFLOAT16 = (8, 0)


class Hardware(NamedTuple):
    """A device's name, a Keras precision policy, and whether XLA compiles the step."""

    device: str
    precision: str
    xla: bool

    def __str__(self) -> str:
        return f"{self.device}, {self.precision}" + (", XLA" if self.xla else "")


def choose_hardware(settings: TrainSettings, devices: int = 1) -> Hardware:
    """A GPU gets mixed precision and XLA. A CPU gets no XLA, which is slower there, and bfloat16 if that is native."""
    if gpu := start_gpu():
        best = Hardware(gpu.name, "mixed_bfloat16" if gpu.capability >= _FIRST_WITH_BFLOAT16 else "mixed_float16", True)
    else:
        best = Hardware("CPU", "mixed_bfloat16" if cpu_has_bfloat16() else "float32", False)
    precision = best.precision if settings.precision == "auto" else settings.precision
    name = f"{devices} x {best.device}" if devices > 1 else best.device
    return Hardware(name, precision, best.xla if settings.xla == "auto" else settings.xla)
