"""Runs a model's graph in TensorFlow, in batches."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np
import tensorflow as tf

from data_tools.boxes import Pixels
from tfrsdet.devices import OutOfMemoryError, is_out_of_memory, start_gpu
from tfrsdet.inference import graph
from tfrsdet.inference.runtimes.outputs import Answer, split_answer
from tfrsdet.model_file import Model
from tfrsdet.models.building import network_of

BATCH_PIXELS = 1_500_000
# XLA takes many seconds to compile, which only a large scene earns back. On a CPU it is slower than oneDNN.
XLA_FROM_IMAGES, XLA_DEVICE = 500, "GPU"


class TensorFlowRuntime:
    """On a GPU if TensorFlow has one, in float32."""

    shared = False

    def __init__(self, model: Model, step: int) -> None:
        gpu = start_gpu()
        self.device = f"{gpu.name if gpu else 'CPU'}, with TensorFlow in float32"
        self._function = cache(partial(_traced, model, step))

    def each(self, images: Iterable[Pixels], shape: tuple[int, int], count: int, min_score: float) -> Iterator[Answer]:
        """See ``Runtime``."""
        xla = count >= XLA_FROM_IMAGES and bool(tf.config.get_visible_devices(XLA_DEVICE))
        function, size, waiting = self._function(xla), max(1, BATCH_PIXELS // (shape[0] * shape[1])), iter(images)
        while batch := list(islice(waiting, size)):
            filler = batch[:1] * (size - len(batch)) * xla  # A shorter last batch would be compiled anew.
            try:
                fields = [field.numpy() for field in function(np.stack(batch + filler), min_score)]
            except tf.errors.OpError as error:
                if not is_out_of_memory(error):
                    raise
                raise OutOfMemoryError(f"out of memory on images of {shape[1]} x {shape[0]}: lower --tile") from None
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
