"""Runs a model's graph on a CPU with OpenVINO."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from data_tools.boxes import Pixels
from data_tools.raster.input_spec import PAD_VALUE
from tfrsdet.inference.runtimes.openvino_graphs import core, with_weights
from tfrsdet.inference.runtimes.outputs import Answer, split_answer
from tfrsdet.model_file import Model

# Compiled for one shape, a light network runs in half the time. A heavy one gains little, at much memory.
LIGHT_WEIGHTS, SHAPES_KEPT = 8_000_000, 16
# From this many images, a shape is worth compiling even if it never comes again, and each core gets images of its own.
MANY_IMAGES = 32


class OpenVinoRuntime:
    """The network runs in bfloat16 where the CPU has it, unless ``float32``; decoding is always float32."""

    def __init__(self, model: Model, step: int, float32: bool) -> None:
        self._half = not float32 and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.device = f"CPU, with OpenVINO in {'bfloat16' if self._half else 'float32'}"
        self._info, self._graph = model.info, with_weights(model, step)
        self._light = sum(value.size for value in model.weights.values()) < LIGHT_WEIGHTS
        self._compiled = lru_cache(SHAPES_KEPT if self._light else 2)(self._compile)

    def each(self, images: Iterable[Pixels], shape: tuple[int, int], count: int, min_score: float) -> Iterator[Answer]:
        """See ``Runtime``."""
        fixed = self._fixed_shape(shape, count)
        compiled, at_once = self._compiled(fixed, self._light and bool(fixed) and count >= MANY_IMAGES)
        below, right = (fixed[0] - shape[0], fixed[1] - shape[1]) if fixed else (0, 0)
        running: deque[Any] = deque()
        try:
            for image in images:
                padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3)
                running.append(request := compiled.create_infer_request())
                inputs = [padded[None], np.array(min_score, np.float32)]
                # A lone image is done before another thread would have woken.
                (request.infer if count == 1 else request.start_async)(inputs, share_inputs=True)
                if len(running) > at_once:
                    yield _answer(running.popleft())
            while running:
                yield _answer(running.popleft())
        finally:
            for request in running:  # Its input must outlive it.
                request.wait()

    def _fixed_shape(self, shape: tuple[int, int], count: int) -> tuple[int, int] | None:
        """The padded shape, if it is one of the few that keep coming: a whole tile, or an image resized to fit."""
        framing = self._info.framing
        recurs = shape[0] == shape[1] or (framing.mode == "resize" and max(shape) == framing.size)
        wanted = (recurs or count >= MANY_IMAGES) if self._light else shape == (framing.size, framing.size)
        if not wanted or self._info.network.kind == "scan":
            return None
        return shape[0] + self._info.margins(shape[0]), shape[1] + self._info.margins(shape[1])

    def _compile(self, shape: tuple[int, int] | None, many: bool) -> tuple[Any, int]:
        graph = self._graph.clone()
        if shape:
            graph.reshape({0: [1, *shape, 3]})
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if self._half else "f32",
            "PERFORMANCE_HINT": "THROUGHPUT" if many else "LATENCY",
            # Pinned threads would fight with the thread that reads ahead, and with other workers.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core.compile_model(graph, "CPU", options)
        return compiled, 2 * compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")


def _answer(request: Any) -> Answer:
    request.wait()
    return split_answer([tensor.data.copy() for tensor in request.output_tensors], 1)[0]
