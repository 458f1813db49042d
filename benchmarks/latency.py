"""Milliseconds from an image file to boxes: the Python API on each runtime, and the SavedModel.

python -m benchmarks.latency HRSC2016
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

import tfrsdet
from data_tools.sources import read_sources
from tfrsdet.inference.export import export
from tfrsdet.models.stored import load_model


def median_milliseconds(predict: Callable[[str], object], images: list[str]) -> float:
    """Over all images, after one pass to warm up."""
    times = []
    for image in images * 2:
        start = time.perf_counter()
        predict(image)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[len(images) :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", default="ships")
    arguments = parser.parse_args()
    images = [str(scene.image) for scene in read_sources([arguments.source]).in_split("val").scenes]
    for runtime in ("openvino", "openvino-float32", "tensorflow"):
        print(f"{runtime}: {median_milliseconds(tfrsdet.load(arguments.model, runtime).predict, images):.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        export(load_model(arguments.model), Path(folder))
        loaded = tf.saved_model.load(folder)

    def serve(image: str) -> object:
        return loaded.signatures["serving_default"](images=tf.io.decode_image(tf.io.read_file(image), 3)[None])

    print(f"SavedModel: {median_milliseconds(serve, images):.1f} ms")


if __name__ == "__main__":
    main()
