"""Chooses the precision and compiler for the device that will train."""

import logging
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from data_tools.gpus import NO_CUDA, visible_gpus
from tfrsdet.settings import TrainSettings

_FIRST_WITH_BFLOAT16 = (8, 0)

logger = logging.getLogger(__name__)


class Hardware(NamedTuple):
    """A device's name, a Keras precision policy, and whether XLA compiles the step."""

    device: str
    precision: str
    xla: bool

    def __str__(self) -> str:
        return f"{self.device}, {self.precision}" + (", XLA" if self.xla else "")


def choose_hardware(settings: TrainSettings, devices: int = 1) -> Hardware:
    """A GPU gets mixed precision and XLA. A CPU gets oneDNN, which beats XLA there, and bfloat16 if that is native."""
    gpus = tf.config.get_visible_devices("GPU")
    if gpus:
        details = tf.config.experimental.get_device_details(gpus[0])
        modern = details.get("compute_capability", (0, 0)) >= _FIRST_WITH_BFLOAT16
        best = Hardware(details.get("device_name", "GPU"), "mixed_bfloat16" if modern else "mixed_float16", True)
    else:
        if visible_gpus():
            logger.warning(NO_CUDA)
        best = Hardware("CPU", "mixed_bfloat16" if _cpu_has_bfloat16() else "float32", False)
    precision = best.precision if settings.precision == "auto" else settings.precision
    name = f"{devices} x {best.device}" if devices > 1 else best.device
    return Hardware(name, precision, best.xla if settings.xla == "auto" else settings.xla)


def _cpu_has_bfloat16() -> bool:
    features = Path("/proc/cpuinfo")
    return features.exists() and "avx512_bf16" in features.read_text()
