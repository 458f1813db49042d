"""Recall against size and crowding, with and without a stride-4 level, and at several NMS thresholds.

python -m benchmarks.crowding --out work/crowding            (drawn car parks)
python -m benchmarks.crowding DOTA --out work/crowding-dota  (its vehicles and ships)
"""

import argparse
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from data_tools.boxes import from_polygons
from data_tools.dataset import Scene
from data_tools.formats.sources import read_sources
from data_tools.parallel import Workers
from data_tools.synthetic import draw_car_park, write_scene
from tfrsdet.cli.main import main as command
from tfrsdet.cli.tables import print_table
from tfrsdet.evaluation.mistakes import find_mistakes
from tfrsdet.evaluation.results import Results
from tfrsdet.studies.trials import run_trials, trial_of
from tfrsdet.training.job import TrainingJob

WIDTHS = (0, 5, 8, 16, np.inf)
GAPS = (0, 0.3, 1, np.inf)
DOTA_CLASSES = ("small-vehicle", "large-vehicle", "ship")


def width_and_gap(scene: Scene) -> np.ndarray:
    """[n, 2]: each object's width in pixels, and the distance to its nearest neighbour in widths."""
    shapes, widths = shapely.polygons(scene.polygons), from_polygons(scene.polygons)[:, 3]
    gaps = np.full(len(widths), 1e6)
    (objects, _), distances = shapely.STRtree(shapes).query_nearest(shapes, return_distance=True, exclusive=True)
    gaps[objects] = distances
    return np.column_stack([widths, gaps / widths])


def by_bin(results: Results) -> tuple[list[int], list[float | None]]:
    """The objects, and their recall at the threshold of the best F1, in each bin of width and then of gap."""
    misses = find_mistakes(results, results.scores().best_threshold or 1).misses
    missed = {(case.scene, case.polygon.tobytes()) for case in misses}
    rows = [
        (*measures, (index, polygon.tobytes()) not in missed)
        for index, scene in enumerate(results.scenes)
        for measures, polygon, difficult in zip(width_and_gap(scene), scene.polygons, scene.difficult, strict=True)
        if not difficult
    ]
    widths, gaps, found = np.array(rows).T
    bins = [
        found[(values >= low) & (values < high)]
        for values, edges in ((widths, WIDTHS), (gaps, GAPS))
        for low, high in itertools.pairwise(edges)
    ]
    return [len(members) for members in bins], [float(members.mean()) if len(members) else None for members in bins]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    folder, classes = arguments.source or arguments.out / "scenes", DOTA_CLASSES if arguments.source else ("vehicle",)
    for seed in range(0 if arguments.source else 200):
        write_scene(folder / ("train" if seed % 5 else "val"), *draw_car_park(seed, 184))
    records = arguments.out / "records"
    command(["convert", str(folder), "--exp", "dota_dense", "--classes", ",".join(classes), "--out", str(records)])
    source = read_sources([folder], classes=classes).in_split("val")

    settings = {
        "train.steps": arguments.steps,
        "train.validate_every": 0,
        "augment.crop": 184 if arguments.source else 120,
    }
    base = TrainingJob("dota_dense", settings, records, arguments.out, "aerial")
    jobs = [base.varied(f"stride{2**level}", {"network.first_level": level}) for level in (3, 2)]
    rows = []
    for job, trial in zip(jobs, run_trials(jobs, source, Workers(arguments.workers)), strict=True):
        info = trial.model.info
        for iou in (0.1, 0.3, 0.5):
            changed = info.model_copy(update={"network": info.network.model_copy(update={"nms_iou": iou})})
            results = (
                trial.results if changed == info else trial_of(replace(trial.model, info=changed), source, None).results
            )
            counts, recalls = by_bin(results)
            rows.append([f"{job.out.name}, NMS {iou}", results.scores().map_voc12, *recalls])
    ranges = [
        f"{name} {a:g}-{b:g}" for name, edges in (("px", WIDTHS), ("gap", GAPS)) for a, b in itertools.pairwise(edges)
    ]
    print_table(["recall by width and gap", "AP50", *ranges], [["objects", None, *counts], *rows])


if __name__ == "__main__":
    main()
