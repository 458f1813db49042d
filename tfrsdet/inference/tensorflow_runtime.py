"""Runs a model's graph in TensorFlow, in batches."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np
import tensorflow as tf

from data_tools.boxes import Pixels
from data_tools.errors import InputError
from data_tools.gpus import NO_CUDA, visible_gpus
from tfrsdet.inference import graph
from tfrsdet.inference.answers import Answer, split_answer
from tfrsdet.models.building import network_of
from tfrsdet.models.stored import Model

BATCH_PIXELS = 1_500_000
# XLA takes many seconds to compile, which only a large scene earns back. On a CPU it is slower than oneDNN.
XLA_FROM_IMAGES, XLA_DEVICE = 500, "GPU"

logger = logging.getLogger(__name__)


class TensorFlowRuntime:
    """On a GPU if TensorFlow has one, in float32."""

    def __init__(self, model: Model, step: int) -> None:
        gpus = tf.config.get_visible_devices("GPU")
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "GPU") if gpus else "CPU"
        self.device = f"{name}, with TensorFlow in float32"
        if not gpus and visible_gpus():
            logger.warning(NO_CUDA)
        self._function = cache(partial(_traced, model, step))

    def each(self, images: Iterable[Pixels], shape: tuple[int, int], count: int, min_score: float) -> Iterator[Answer]:
        """See ``Runtime``."""
        xla = count >= XLA_FROM_IMAGES and bool(tf.config.get_visible_devices(XLA_DEVICE))
        function, size, waiting = self._function(xla), max(1, BATCH_PIXELS // (shape[0] * shape[1])), iter(images)
        while batch := list(islice(waiting, size)):
            filler = batch[:1] * (size - len(batch)) * xla  # A shorter last batch would be compiled anew.
            try:
                fields = [field.numpy() for field in function(np.stack(batch + filler), min_score)]
            except tf.errors.ResourceExhaustedError:
                raise InputError(f"out of memory on images of {shape[1]} x {shape[0]}: lower --tile") from None
            yield from split_answer(fields, len(batch))


def _traced(model: Model, step: int, xla: bool) -> tf.types.experimental.PolymorphicFunction:
    network = network_of(model)
    if xla:
        network.compile_with_xla()
    return tf.function(
        lambda images, min_score: graph.answer(network, model.info, step, images, min_score),
        input_signature=[graph.IMAGES, graph.MIN_SCORE],
        autograph=False,
    )
