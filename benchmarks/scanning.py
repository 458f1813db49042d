"""The scanning network's shared scan against batches of windows, and its whole command on 6000 x 4000 pixels.

python -m benchmarks.scanning NWPU --model work/scan/run
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from benchmarks.timing import TFRSDET, measure
from data_tools.formats.sources import read_sources
from tfrsdet.config.settings import SCAN_MARGIN
from tfrsdet.model_file import load_model
from tfrsdet.models.building import network_of

WINDOW, TILE, BATCH = 2 * SCAN_MARGIN + 1, 238, 256


def best_of_three(function: Callable[[], object]) -> float:
    """Seconds."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", required=True)
    arguments = parser.parse_args()
    images = [cv2.imread(scene.image) for scene in read_sources([arguments.source]).in_split("val").scenes]
    with tempfile.TemporaryDirectory() as folder:
        patches = [cv2.resize(images[index % len(images)], (1000, 500)) for index in range(48)]
        cv2.imwrite(f"{folder}/scene.jpg", np.vstack([np.hstack(patches[row::8]) for row in range(8)]))
        for step in (4, 1):
            words = ["predict", f"{folder}/scene.jpg", "--model", arguments.model, "--step", str(step)]
            print(f"6000 x 4000, step {step}:", measure([*TFRSDET, *words, "--out", f"{folder}/{step}"]))

    network, tile = network_of(load_model(arguments.model)), np.ascontiguousarray(images[0][:TILE, :TILE, ::-1])
    windows = np.lib.stride_tricks.sliding_window_view(tile, (WINDOW, WINDOW, 3)).reshape(-1, WINDOW, WINDOW, 3)[:BATCH]
    scan, alone = tf.function(network.scan), tf.function(lambda batch: tf.sigmoid(2 * network.forward(batch)))
    shared = best_of_three(lambda: scan(tile[None])) / (TILE - WINDOW + 1) ** 2
    apart = best_of_three(lambda: alone(windows)) / BATCH
    error = np.abs(scan(tile[None]).numpy().reshape(-1, network.classes + 1)[:BATCH] - alone(windows)[:, 0, 0]).max()
    print(
        f"A pixel, in float32: {1e6 * shared:.0f} us shared and {1e6 * apart:.0f} us alone, {apart / shared:.1f} times"
    )
    print(f"The scores differ by at most {error:.1e}")


if __name__ == "__main__":
    main()
