"""An analyst's first model: some 200 objects drawn over three 16-bit GeoTIFFs, and ten minutes on a CPU.

python -m benchmarks.analyst HRSC2016 --out FOLDER

The scenes are mosaics of val images, which ``aerial`` never trained on. The class has a name that it does not know.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.large_scene import CELL, write_scene
from benchmarks.timing import TFRSDET
from data_tools.dataset import Scene
from data_tools.detections import Detections
from data_tools.formats.sources import read_sources
from data_tools.raster.reading import Raster
from data_tools.results.maps import to_geopackage


def write_site(folder: Path, number: int, scenes: list[Scene], columns: int, name: str) -> int:
    """One scene, and a GeoPackage of its objects. Returns their number."""
    folder.mkdir(parents=True, exist_ok=True)
    image, size = folder / f"site{number}.tif", (CELL[0] * columns, CELL[1] * (len(scenes) // columns))
    polygons = write_scene(image, scenes, size, north=5_700_000 + 10_000 * number)
    objects = Detections(polygons, np.ones(len(polygons)), np.zeros(len(polygons), int), (name,))
    with Raster(image) as raster:
        image.with_suffix(".gpkg").write_bytes(to_geopackage(objects, raster.georeference))
    return len(polygons)


def run(*words: object) -> str:
    """Shows a command, its messages and its time, and returns what it prints."""
    print("$ tfrsdet", *words, flush=True)
    start = time.perf_counter()
    printed = subprocess.run([*TFRSDET, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout
    print(f"{time.perf_counter() - start:.0f} s", flush=True)
    return printed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments, options = parser.parse_known_args()
    scenes, out = read_sources([arguments.source]).in_split("val").scenes, arguments.out
    labelled = sum(write_site(out / "labelled", n, scenes[25 * n : 25 * n + 25], 5, "vessel") for n in range(3))
    for name in ("vessel", "ship"):
        other = sum(write_site(out / name, 3 + n, scenes[75 + 24 * n : 99 + 24 * n], 4, name) for n in range(2))
    print(f"{labelled} objects are labelled, and two other scenes have {other}", flush=True)
    run("convert", out / "labelled", "--out", out / "records")
    run("train", "--data", out / "records", "--out", out / "run", "--from", "aerial", *options)
    run("predict", out / "vessel", "--model", out / "run", "--out", out / "found")
    for source, model in ((out / "labelled", out / "run"), (out / "vessel", out / "run"), (out / "ship", "aerial")):
        scores = json.loads(run("evaluate", source, "--model", model, "--json"))
        print(*(f"{key} {scores[key]:.3f}" for key in ("map_voc07", "map_voc12", "map_50_95")), scores["per_class"])


if __name__ == "__main__":
    main()
