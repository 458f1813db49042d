"""The GPU as TensorFlow sees it, for prediction and for training."""

import logging
from functools import cache
from typing import NamedTuple

import tensorflow as tf

from data_tools.errors import InputError
from data_tools.gpus import NEWEST_CAPABILITY, OLDEST_CAPABILITY, unused_gpu_warning, visible_gpus

# A GPU that has no room for a copy, for cuDNN's workspace or for XLA's trials reports it in these words.
_OUT_OF_MEMORY = ("Dst tensor is not initialized", "No algorithm worked", "Autotuning failed")

logger = logging.getLogger(__name__)


class OutOfMemoryError(InputError):
    """The device has no room to search an image."""


class Gpu(NamedTuple):
    """A card's name and its compute capability."""

    name: str
    capability: tuple[int, int]


@cache
def start_gpu() -> Gpu | None:
    """TensorFlow's first GPU, if any, with float32 made to mean float32. What is amiss is said once."""
    cards = tf.config.get_visible_devices("GPU")
    if not cards:
        if visible_gpus():
            logger.warning(unused_gpu_warning())
        return None
    # Newer cards would otherwise multiply float32 as TF32, whose ten bits cannot tell pixel 2049 from 2048.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    details = tf.config.experimental.get_device_details(cards[0])
    gpu = Gpu(details.get("device_name", "GPU"), details.get("compute_capability", OLDEST_CAPABILITY))
    card = f"{gpu.name} has compute capability {gpu.capability[0]}.{gpu.capability[1]}"
    if gpu.capability < OLDEST_CAPABILITY:
        logger.warning(f"{card}, which is too old for TensorFlow's wheel; CUDA_VISIBLE_DEVICES=none uses the CPU")
    elif gpu.capability > NEWEST_CAPABILITY:
        logger.warning(
            f"{card}, for which TensorFlow's wheel has no kernels. The driver will compile them, which can take "
            "half an hour; CUDA_CACHE_MAXSIZE=4294967296 lets it keep them for the next run"
        )
    return gpu


def is_out_of_memory(error: tf.errors.OpError) -> bool:
    """Whether the error is one of those that mean that the device is full."""
    return isinstance(error, tf.errors.ResourceExhaustedError) or any(text in error.message for text in _OUT_OF_MEMORY)
