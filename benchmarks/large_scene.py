"""Time and peak memory of ``predict`` and ``convert`` on 16-bit GeoTIFFs of growing size, made of a source's images.

python -m benchmarks.large_scene HRSC2016 --sides 6250 12500 25000
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window

from benchmarks.timing import TFRSDET, measure
from data_tools.boxes import Floats
from data_tools.dataset import Scene
from data_tools.formats.dota import write_labels
from data_tools.formats.sources import read_sources
from data_tools.raster.reading import Raster

CELL = 1280, 768
METRES = 0.4


def write_scene(path: Path, scenes: list[Scene], size: tuple[int, int], north: float = 5_700_000) -> Floats:
    """A tiled 11-bit GeoTIFF, every pixel of which is data. Returns the corners of its objects."""
    place = {"crs": "EPSG:32631", "transform": from_origin(500_000, north, METRES, METRES)}
    cells = itertools.product(range(0, size[1], CELL[1]), range(0, size[0], CELL[0]))
    polygons = []
    with (
        rasterio.Env(GDAL_CACHEMAX=2**26),
        rasterio.open(path, "w", "GTiff", *size, 3, dtype="uint16", tiled=True, **place) as file,
    ):
        for (y, x), scene in zip(cells, itertools.cycle(scenes)):
            width, height = min(CELL[0], size[0] - x), min(CELL[1], size[1] - y)
            with Raster(scene.image or Path()) as raster:
                pixels = np.pad(raster.read(), [(0, height), (0, width), (0, 0)], "edge")[:height, :width]
            file.write(pixels.transpose(2, 0, 1).astype(np.uint16) * 8, window=Window(x, y, width, height))
            polygons += [
                np.add(corners, (x, y)) for corners in scene.polygons if (corners.mean(0) < (width, height)).all()
            ]
    return np.array(polygons)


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
            polygons = write_scene(folder / "scene" / "scene.tif", scenes, (side, side))
            labels = Scene("scene", "", None, polygons, ("ship",) * len(polygons), np.zeros(len(polygons), bool))
            write_labels(folder / "scene" / "scene.txt", labels)
            for command in ("predict", "convert"):
                taken = measure([*TFRSDET, command, folder / "scene", "--out", folder / command])
                print(f"{side} px, {command}: {taken}", flush=True)


if __name__ == "__main__":
    main()
