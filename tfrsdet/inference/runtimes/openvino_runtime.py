"""Runs a model's graph on a CPU with OpenVINO."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from data_tools.boxes import Pixels
from data_tools.parallel import core_count
from data_tools.raster.input_spec import PAD_VALUE
from tfrsdet.inference.runtimes.openvino_graphs import core, for_any_shape, with_weights
from tfrsdet.inference.runtimes.outputs import Answer, split_answer
from tfrsdet.model_file import Model

# Compiled for one shape, a light network saves a seventh of its time, or more on a small image. A heavy one gains
# little, at much memory.
LIGHT_WEIGHTS, SHAPES_KEPT = 8_000_000, 16
# From this many images, each core gets images of its own. From this many pixels, their shape is worth compiling.
MANY_IMAGES, MANY_PIXELS = 16, 50_000_000
# A graph for any shape keeps about 6 MB of kernels for each that it meets, in each stream. This is some twenty shapes.
KERNELS_KEPT, MOST_STREAMS = 1000, 4


class OpenVinoRuntime:
    """The network runs in bfloat16 where the CPU has it, unless ``float32``; decoding is always float32."""

    def __init__(self, model: Model, step: int, float32: bool) -> None:
        self._half = not float32 and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.device = f"CPU, with OpenVINO in {'bfloat16' if self._half else 'float32'}"
        self._info, self._graph = model.info, with_weights(model, step)
        self._light = sum(value.size for value in model.weights.values()) < LIGHT_WEIGHTS
        self._compiled = lru_cache(SHAPES_KEPT if self._light else 2)(self._compile)
        self.shared, self._compiling = False, threading.Lock()

    def each(self, images: Iterable[Pixels], shape: tuple[int, int], count: int, min_score: float) -> Iterator[Answer]:
        """See ``Runtime``."""
        fixed, side_by_side = self._fixed_shape(shape, count), self._light and (self.shared or count >= MANY_IMAGES)
        with self._compiling:
            compiled = self._compiled(fixed, side_by_side)
        running: deque[Any] = deque()
        try:
            for image in images:
                running.append(request := compiled.request())
                inputs = [_planes(image, fixed or shape), np.array(min_score, np.float32)]
                # A lone image is done before another thread would have woken.
                (request.start_async if side_by_side or count > 1 else request.infer)(inputs, share_inputs=True)
                if len(running) > compiled.at_once:
                    yield compiled.outputs(running.popleft())
            while running:
                yield compiled.outputs(running.popleft())
        finally:
            for request in running:  # Its input must outlive it.
                request.wait()

    def _fixed_shape(self, shape: tuple[int, int], count: int) -> tuple[int, int] | None:
        """The padded shape, if it keeps coming: that of a large scene's tiles, or of an image resized to fit."""
        framing = self._info.framing
        if self._light:
            resized = framing.mode == "resize" and max(shape) == framing.size
            wanted = resized or count * shape[0] * shape[1] >= MANY_PIXELS
        else:
            wanted = shape == (framing.size, framing.size)
        if not wanted or self._info.network.per_pixel:
            return None
        return shape[0] + self._info.margins(shape[0]), shape[1] + self._info.margins(shape[1])

    def _compile(self, shape: tuple[int, int] | None, side_by_side: bool) -> _Compiled:
        graph = self._graph.clone()
        if shape:
            graph.reshape({0: [1, 3, *shape]})
        else:
            for_any_shape(graph)
        options: dict[str, object] = {
            "INFERENCE_PRECISION_HINT": "bf16" if self._half else "f32",
            "PERFORMANCE_HINT": "THROUGHPUT" if side_by_side else "LATENCY",
            # Pinned threads would fight with the thread that reads ahead, and with other workers.
            "ENABLE_CPU_PINNING": False,
        }
        if not shape:
            options["CPU_RUNTIME_CACHE_CAPACITY"] = KERNELS_KEPT
            if side_by_side:
                options["NUM_STREAMS"] = min(core_count(), MOST_STREAMS)
        return _Compiled(core.compile_model(graph, "CPU", options))


class _Compiled:
    """A compiled graph, and those of its requests that are free to be used again."""

    def __init__(self, graph: Any) -> None:
        self._graph, self._free = graph, deque[Any]()
        self.at_once: int = 2 * graph.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")

    def request(self) -> Any:
        try:
            return self._free.pop()
        except IndexError:
            return self._graph.create_infer_request()

    def outputs(self, request: Any) -> Answer:
        """Waits for a request, and frees it."""
        request.wait()
        fields = [tensor.data.copy() for tensor in request.output_tensors]
        self._free.append(request)
        return split_answer(fields, 1)[0]


def _planes(image: Pixels, shape: tuple[int, int]) -> Pixels:
    """[height, width, 3] -> [1, 3, *shape], padded below and to the right."""
    height, width = image.shape[:2]
    planes = np.empty((3, *shape), np.uint8)
    planes[:, height:] = planes[:, :, width:] = PAD_VALUE
    cv2.split(image, list(planes[:, :height, :width]))
    return planes[None]
