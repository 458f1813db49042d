"""Times ``evaluate`` and NMS where there are very many candidates. All times are CPU time, summed over the cores.

    python -m benchmarks.candidates --out FOLDER

The barely trained model has the paper's 21 anchors a cell and five steps behind it, so that over half of its 44,100
priors on a 320 px image score 0.01 or more. NMS alone is timed on drawn crowds.
"""

import argparse
import contextlib
import io
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import TFRSDET, measure
from data_tools.boxes import to_polygons
from data_tools.detections import Detections
from data_tools.synthetic import write_scenes
from tfrsdet.cli.main import main as run_command
from tfrsdet.geometry.nms import suppress

SIDE, FEW_IMAGES, MANY_IMAGES = 320, 10, 50
# Objects, candidates for each, and the side of the image.
CROWDS = ((10, 10, 600), (1_000, 10, 800), (10_000, 10, 2_500), (100_000, 1, 10_000))


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median over some runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def crowd(objects: int, each: int, side: int) -> Detections:
    """Boxes the size of vehicles, in two classes, with candidates scattered around each."""
    random = np.random.default_rng(0)
    boxes = random.uniform([0, 0, 15, 6, -90], [side, side, 40, 14, 90], (objects, 5)).repeat(each, 0)
    boxes += random.normal(0, [1.5, 1.5, 2, 1, 4], boxes.shape)
    labels = random.integers(0, 2, objects).repeat(each)
    return Detections(to_polygons(boxes), random.uniform(0.01, 1, len(boxes)), labels, ("a", "b"))


def evaluate_seconds(out: Path) -> float:
    """What each further image adds to ``evaluate``, which leaves out loading and compiling the model."""
    scenes, records, run = out / "scenes", out / "records", out / "run"
    splits = {"train": range(30), "val": range(1000, 1000 + FEW_IMAGES), "test": range(2000, 2000 + MANY_IMAGES)}
    write_scenes(scenes, splits, SIDE, SIDE)
    measure([*TFRSDET, "convert", scenes, "--exp", "demo", "--tile", SIDE, "--out", records])
    settings = ["network.objective=paper", "train.batch=2", "train.warmup=2"]
    measure([*TFRSDET, "train", "demo", "--data", records, "--out", run, "--steps", 5, "--set", *settings])

    def evaluate(split: str) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            if run_command(["evaluate", str(scenes), "--model", str(run), "--split", split]):
                raise SystemExit("evaluate failed")

    few, many = (cpu_seconds(partial(evaluate, split)) for split in ("val", "test"))
    return (many - few) / (MANY_IMAGES - FEW_IMAGES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for the scenes and the model")
    out = parser.parse_args().out
    rows = {f"evaluate, a barely trained model, an image of {SIDE} px": evaluate_seconds(out)}
    for objects, each, side in CROWDS:
        work = partial(suppress, crowd(objects, each, side), 0.3)
        rows[f"NMS, {objects * each:,} candidates for {objects:,} objects"] = cpu_seconds(work)
    print("| Work | CPU time |\n| --- | --- |")
    for name, seconds in rows.items():
        print(f"| {name} | {seconds * 1000:.3g} ms |")


if __name__ == "__main__":
    main()
