"""Two rounds of predict, correct and train, with DOTA's labels in the place of the person who corrects.

    python -m benchmarks.correcting DOTA --out FOLDER [--steps N]

Nine of DOTA's scenes of car parks and depots become grey 11-bit GeoTIFFs of 0.5 m, as from a satellite's panchromatic
band. The GeoPackage is edited in place, as in QGIS: wrong boxes are deleted, and new ones have only a class.
"""

import argparse
import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.transform import from_origin

from benchmarks.analyst import run
from data_tools.dataset import Notes, Scene
from data_tools.formats import dota
from data_tools.formats.layer_files import read_layers
from data_tools.formats.sources import read_sources
from data_tools.raster.reading import Raster
from tfrsdet.evaluation.matching import MATCH_IOU, best_overlaps, first_claims
from tfrsdet.geometry.overlap import Outlines

CLASSES = ("small-vehicle", "large-vehicle")
SETS = {
    "batch1": ("P0005", "P0008", "P1928"),
    "batch2": ("P0011", "P0013", "P0723"),
    "test": ("P0003", "P0056", "P1888"),
}
CRS, METRES = "EPSG:32631", 0.5


def write_scene(folder: Path, scene: Scene, number: int) -> Scene:
    """Returns the scene with its new image, and its labels in that image's pixels."""
    scale, image = scene.resolution / METRES, folder / f"{scene.name}.tif"
    grey = cv2.imread(str(scene.image), cv2.IMREAD_GRAYSCALE).astype(np.uint16) * 6 + 200
    pixels = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    folder.mkdir(parents=True, exist_ok=True)
    transform = from_origin(500_000 + 2_000 * number, 5_700_000, METRES, METRES)
    with rasterio.open(image, "w", "GTiff", *pixels.shape[::-1], 1, CRS, transform, pixels.dtype) as file:
        file.write(pixels, 1)
    return replace(scene, image=image, polygons=scene.polygons * scale, resolution=METRES)


def on_map(scene: Scene) -> np.ndarray:
    """The [n, 4, 2] corners of a scene's labels in its CRS."""
    with Raster(scene.image) as raster:
        return raster.georeference.to_map(scene.polygons)


def correct(file: Path, scenes: Sequence[Scene]) -> str:
    """Keeps each box that is on a label of its class, deletes the others, and draws the labels that are left."""
    (layer,) = read_layers(file, Notes())
    truths = np.concatenate([on_map(scene) for scene in scenes])
    names = np.array([name for scene in scenes for name in scene.classes], object)
    boxes = shapely.get_coordinates(layer.shapes).reshape(-1, 5, 2)[:, :4]
    given, true = (np.array([CLASSES.index(name) for name in each], int) for each in (layer.fields["class"], names))
    objects, _ = best_overlaps(Outlines(boxes, given), Outlines(truths, true), MATCH_IOU)
    kept = first_claims(objects)
    with closing(sqlite3.connect(file)) as database, database:
        database.executemany(f"DELETE FROM {layer.name} WHERE fid = ?", layer.ids[~kept, None].tolist())
    missed = np.setdiff1d(np.arange(len(truths)), objects[kept])
    shapes = shapely.to_wkb(shapely.polygons(truths[missed]))
    pyogrio.raw.write(
        file, shapes, [names[missed]], ["class"], layer=layer.name, geometry_type="Polygon", crs=CRS, append=True
    )
    return f"{kept.sum()} boxes kept, {(~kept).sum()} deleted and {len(missed)} drawn"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="aerial", help="the model to start from (default: %(default)s)")
    arguments, options = parser.parse_known_args()
    out, originals = arguments.out, read_sources([arguments.source], classes=CLASSES).scenes
    numbered = {scene.name: (scene, number) for number, scene in enumerate(originals)}
    scenes = {name: [write_scene(out / name, *numbered[each]) for each in members] for name, members in SETS.items()}
    for scene in scenes["test"]:
        dota.write_labels(out / "test" / f"{scene.name}.txt", scene)

    models: list[str | Path] = [arguments.model]
    for number in (1, 2):
        batches, records = [out / f"batch{n + 1}" for n in range(number)], out / f"records{number}"
        layer = batches[-1] / "labels.gpkg"
        run("predict", batches[-1], "--model", models[-1], "--classes", ",".join(CLASSES), "--out", layer)
        print(correct(layer, scenes[batches[-1].name]), flush=True)
        run("convert", *batches, "--out", records)
        run("train", "--data", records, "--from", models[-1], "--out", out / f"run{number}", *options)
        models.append(out / f"run{number}")
    for model in models:
        scores = json.loads(run("evaluate", out / "test", "--model", model, "--json"))
        print(*(f"{key} {scores[key]:.3f}" for key in ("map_voc07", "map_voc12", "map_50_95")), scores["per_class"])


if __name__ == "__main__":
    main()
