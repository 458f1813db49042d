"""Accuracy at the resolutions that satellites deliver: val scenes of known resolution, shrunk and georeferenced.

python -m benchmarks.coarse_scenes DOTA
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.transform import from_origin

import tfrsdet
from data_tools.dataset import Scene
from data_tools.formats.sources import read_sources
from data_tools.raster.reading import Raster
from tfrsdet.cli.tables import print_table
from tfrsdet.evaluation.scores import score
from tfrsdet.model_file import LOWEST_SCORE

COMMON = ("plane", "ship", "large-vehicle", "small-vehicle", "storage-tank")


def coarse_copy(scene: Scene, metres: float, folder: Path) -> Scene:
    """The scene as a GeoTIFF with pixels of at least ``metres``."""
    assert scene.image and scene.resolution
    metres = max(metres, scene.resolution)
    with Raster(scene.image) as raster:
        width, height = (round(side * scene.resolution / metres) for side in raster.size)
        pixels = cv2.resize(raster.read(), (width, height), interpolation=cv2.INTER_AREA)
        polygons = scene.polygons * np.divide((width, height), raster.size)
    path, transform = folder / f"{scene.name}.tif", from_origin(500_000, 4_000_000, metres, metres)
    with rasterio.open(path, "w", "GTiff", width, height, 3, "EPSG:32633", transform, "uint8") as file:
        file.write(pixels.transpose(2, 0, 1))
    return replace(scene, image=path, polygons=polygons)


def scored(scenes: Sequence[Scene], detector: tfrsdet.Detector, scale: float | None) -> list[float]:
    """The mAP50 (VOC12), and the AP50 of each common class."""
    found = {
        index: detector.predict(scene.image or Path(), LOWEST_SCORE, scale=scale) for index, scene in enumerate(scenes)
    }
    scores = score(scenes, found, detector.classes)
    return [scores.map_voc12, *(scores.per_class[name].ap_voc12 for name in COMMON)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", default="aerial")
    parser.add_argument("--metres", type=float, nargs="+", default=[0.0, 0.5, 1.0])
    parser.add_argument("--scale", type=float, help="search at this scale instead of the one that the model chooses")
    arguments = parser.parse_args()
    scenes = [scene for scene in read_sources([arguments.source]).in_split("val").scenes if scene.resolution]
    detector, rows = tfrsdet.load(arguments.model), []
    for metres in arguments.metres:
        with tempfile.TemporaryDirectory() as folder:
            copies = [coarse_copy(scene, metres, Path(folder)) for scene in scenes]
            rows.append([f"{metres:g} m" if metres else "as taken", *scored(copies, detector, arguments.scale)])
    print_table([f"{len(scenes)} scenes", "mAP50", *COMMON], rows)


if __name__ == "__main__":
    main()
