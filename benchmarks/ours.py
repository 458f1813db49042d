"""Our side of those rows of the race that are not whole commands: ``ours TASK ARGUMENTS`` prints its seconds."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import tfrsdet
from benchmarks.timing import CORES, median_latency, step_seconds
from data_tools.startup import start_tensorflow

PAPER_TILE, PAPER_CLASSES, PAPER_CANDIDATES = 600, 15, 1000


def latency(runtime: str, images: str) -> float:
    """From a file to boxes, through the Python API."""
    detector = tfrsdet.load("ships", runtime)
    return median_latency(lambda image: detector.predict(image).boxes, images)


def network(images: str) -> float:
    """What ``predict`` spends in the network on a folder: its tiles in memory, compiled, with no box to decode."""
    from benchmarks.inputs import searched_tiles
    from tfrsdet.inference.runtimes.selection import start_runtime
    from tfrsdet.inference.scaling import PredictOptions
    from tfrsdet.model_file import load_model

    tiles = list(searched_tiles(Path(images), PredictOptions()))
    runtime = start_runtime(load_model("aerial"), "openvino")
    runtime.shared = True

    def run(tile: Any) -> object:
        return list(runtime.each([tile], tile.shape[:2], 1, 1.0))

    for tile in {tile.shape: tile for tile in tiles}.values():
        list(runtime.each([tile] * CORES, tile.shape[:2], CORES, 1.0))
    with ThreadPoolExecutor(CORES + 1) as threads:
        start = time.perf_counter()
        list(threads.map(run, tiles))
        return time.perf_counter() - start


def barely_trained(out: str) -> float:
    """The CPU time of ``evaluate`` for an image with tens of thousands of candidates."""
    from benchmarks.candidates import evaluate_seconds

    return evaluate_seconds(Path(out))


def wide(scene: str) -> float:
    """The CPU time of reading a pixel."""
    from benchmarks.wide_scene import nanoseconds_a_pixel

    return nanoseconds_a_pixel(Path(scene), 1) / 1e9


def second_step(*words: str) -> float:
    """Runs ``tfrsdet train``, and ends the process with the second step. The race times the process."""
    start_tensorflow()
    from tfrsdet.__main__ import run
    from tfrsdet.training.step import Trainer

    step, taken = Trainer.step, []

    def counted(*arguments: Any) -> Any:
        result = step(*arguments)
        taken.append(float(result[0]))
        return os._exit(0) if len(taken) == 2 else result

    Trainer.step, sys.argv[1:] = counted, ["train", *words]
    raise SystemExit(f"train ended before its second step, with status {run()}")


def serve(folder: str, images: str) -> float:
    """From a file to boxes, through a SavedModel in plain TensorFlow."""
    import tensorflow as tf

    loaded = tf.saved_model.load(folder)
    function = loaded.signatures["serving_default"]
    return median_latency(lambda image: function(images=tf.io.decode_image(tf.io.read_file(image), 3)[None]), images)


def train(name: str, records: str, part: str) -> float:
    """Training as a ``whole``, its ``step`` on one batch, or its ``pipeline``, whose time is that of one core."""
    if part == "pipeline":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    start_tensorflow()
    from data_tools.records.samples import read_manifest
    from tfrsdet.config.experiment_files import load_experiment
    from tfrsdet.models.building import new_network
    from tfrsdet.training.data import TrainingData
    from tfrsdet.training.hardware import choose_hardware
    from tfrsdet.training.pipeline import batches
    from tfrsdet.training.step import Trainer

    experiment = load_experiment(name)
    settings, data = experiment.train, TrainingData(Path(records), read_manifest(Path(records)), experiment)
    stream, views = batches(data, experiment), settings.batch * settings.accumulate
    first = next(stream)
    if part == "pipeline":
        return step_seconds(lambda: [next(stream) for _ in range(4)]) / (4 * views)
    hardware = choose_hardware(settings)
    trainer = Trainer(new_network(experiment.network, len(data.classes), hardware.precision), settings, hardware.xla)
    return step_seconds(lambda: float(trainer.step(*(next(stream) if part == "whole" else first))[0])) / views


def paper(way: str) -> float:
    """The paper's network with random weights, to 1,000 decoded candidates: as ``predict`` runs it, or ``dense``."""
    start_tensorflow()
    import tensorflow as tf

    from data_tools.raster.input_spec import InputSpec
    from data_tools.synthetic import draw_scene
    from tfrsdet.config.experiment_files import load_experiment
    from tfrsdet.inference.runtimes.selection import choose_runtime, start_runtime
    from tfrsdet.layers.heads import AngleLayer
    from tfrsdet.model_file import Model, ModelInfo
    from tfrsdet.models.building import new_network

    settings, image = load_experiment("dota_paper").network, draw_scene(0, PAPER_TILE, PAPER_TILE)[0]
    network = new_network(settings, PAPER_CLASSES)
    for weight in network.weights:  # So that fifty random layers keep their values in range.
        if weight.path.endswith("conv3/gamma"):
            weight.assign(weight * 0.1)
    lowest = float(np.sort(tf.sigmoid(network.forward(image[None]).class_logits[0]).numpy().max(1))[-PAPER_CANDIDATES])
    framing = InputSpec(mode="tile", size=PAPER_TILE, overlap=0)
    info = ModelInfo(classes=tuple(map(str, range(PAPER_CLASSES))), network=settings, framing=framing)
    if way == "dense":
        AngleLayer.over = _DenseAngles
    model = Model(info, {weight.path: weight.numpy() for weight in network.weights})
    runtime = start_runtime(model, "tensorflow" if way == "dense" else choose_runtime("auto"))
    return step_seconds(lambda: list(runtime.each([image], image.shape[:2], 1, lowest)))


class _DenseAngles:
    """The angle layer as the paper has it: a convolution over every level."""

    def __init__(self, levels: list[Any], convolution: Any, depth: int) -> None:
        from tfrsdet.layers.heads import flatten_levels

        self.logits = flatten_levels([convolution(level) for level in levels], depth)

    def at_by_anchor(self, images: Any, priors: Any) -> Any:
        import tensorflow as tf

        return tf.gather_nd(self.logits, tf.stack([images, priors], -1))


if __name__ == "__main__":
    tasks = latency, network, barely_trained, wide, second_step, serve, train, paper
    print({task.__name__: task for task in tasks}[sys.argv[1]](*sys.argv[2:]))
