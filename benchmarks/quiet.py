"""False alarms on empty ground: squares of the val images that hold no labelled object, and drawn open water.

Only boxes of the classes that a source labels count, as its empty squares may well hold others.

python -m benchmarks.quiet HRSC2016 NWPU
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import tfrsdet
from data_tools.dataset import class_key
from data_tools.formats.sources import read_sources
from data_tools.raster.reading import Raster
from data_tools.raster.tiles import Grid, ObjectCutter
from tfrsdet.cli.tables import print_table

SIDE = 384
# NWPU's planes are DOTA's. Its vehicles are not all labelled, so they do not count.
OTHER_NAMES = {"airplane": "plane"}


def empty_squares(path: Path) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """At most one from each val image, and the classes that the source labels."""
    source, squares = read_sources([path]), []
    for scene in source.in_split("val").scenes:
        with Raster(scene.image) as raster:
            grid, cutter = Grid(raster.size, SIDE, SIDE * 3 // 4), ObjectCutter(scene.polygons, raster.size)
            empty = [tile.pixels for tile in grid.cut(raster) if not len(cutter.within(grid.window(*tile[:2])).indices)]
        squares += empty[len(empty) // 2 :][:1]
    return squares, source.classes


def open_water(seed: int) -> np.ndarray:
    """A dark sea with swell and sensor noise."""
    random = np.random.default_rng(seed)
    swell = cv2.GaussianBlur(
        random.normal(size=(SIDE, SIDE)), (0, 0), random.uniform(1, 4), sigmaY=random.uniform(1, 12)
    )
    sea = random.uniform((5, 20, 30), (60, 90, 120)) + (swell / swell.std() * random.uniform(1, 10))[..., None]
    return np.clip(sea + random.normal(0, 2, sea.shape), 0, 255).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--models", nargs="+", default=["ships", "aerial"])
    arguments = parser.parse_args()
    grounds = {path.name: empty_squares(path) for path in arguments.sources}
    water = [open_water(seed) for seed in range(50)]
    rows = []
    for name in arguments.models:
        detector = tfrsdet.load(name)
        for ground, (squares, labelled) in (grounds | {"drawn water": (water, detector.classes)}).items():
            keys = {OTHER_NAMES.get(key, key) for key in map(class_key, labelled)} | set(map(class_key, labelled))
            names = [detector.predict(square, scale=detector.info.scale).names for square in squares]
            found = [[label for label in labels if class_key(label) in keys] for labels in names]
            counts = ", ".join(f"{n} {label}" for label, n in Counter(np.concatenate([[], *found])).most_common())
            rows.append([f"{name} on {ground}", len(squares), sum(map(bool, found)), counts or "none"])
    print_table(["", "squares", "with a box", "boxes"], rows)


if __name__ == "__main__":
    main()
