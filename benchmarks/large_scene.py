"""Time and peak memory of ``predict`` and ``convert`` on 16-bit GeoTIFFs of growing size, made of a source's images.

python -m benchmarks.large_scene HRSC2016 --sides 6250 12500 25000
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window

from data_tools.formats.dota import write_labels
from data_tools.rasters import Raster
from data_tools.scenes import Scene
from data_tools.sources import read_sources

CELL = 1280, 768
METRES = 0.4


def write_scene(path: Path, scenes: list[Scene], side: int) -> None:
    """A tiled 11-bit GeoTIFF, every pixel of which is data, and its labels beside it."""
    place = {"crs": "EPSG:32631", "transform": from_origin(500_000, 5_700_000, METRES, METRES)}
    cells = itertools.product(range(0, side, CELL[1]), range(0, side, CELL[0]))
    polygons = []
    with (
        rasterio.Env(GDAL_CACHEMAX=2**26),
        rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint16", tiled=True, **place) as file,
    ):
        for (y, x), scene in zip(cells, itertools.cycle(scenes)):
            width, height = min(CELL[0], side - x), min(CELL[1], side - y)
            with Raster(scene.image or Path()) as raster:
                pixels = np.pad(raster.read(), [(0, height), (0, width), (0, 0)], "edge")[:height, :width]
            file.write(pixels.transpose(2, 0, 1).astype(np.uint16) * 8, window=Window(x, y, width, height))
            polygons += [
                np.add(corners, (x, y)) for corners in scene.polygons if (corners.mean(0) < (width, height)).all()
            ]
    labels = Scene(path.stem, "", path, np.array(polygons), ("ship",) * len(polygons), np.zeros(len(polygons), bool))
    write_labels(path.with_suffix(".txt"), labels)


def measure(*words: object) -> str:
    """Runs a command, and reports its seconds and its peak resident memory."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "tfrsdet", *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words[0]} failed")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--sides", type=int, nargs="+", default=[6250, 12500, 25000])
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave the scenes and results there")
    arguments = parser.parse_args()
    scenes = read_sources([arguments.source]).in_split("val").scenes
    for side in arguments.sides:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (arguments.keep or Path(scratch)) / str(side)
            (folder / "scene").mkdir(parents=True)
            write_scene(folder / "scene" / "scene.tif", scenes, side)
            for command in ("predict", "convert"):
                print(
                    f"{side} px, {command}: {measure(command, folder / 'scene', '--out', folder / command)}", flush=True
                )


if __name__ == "__main__":
    main()
