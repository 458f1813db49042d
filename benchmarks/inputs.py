"""Lays out the race's inputs in the form that each contender takes: from public data sets, or else drawn."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks import wide_scene
from benchmarks.analyst import write_site
from data_tools.boxes import Pixels, to_polygons
from data_tools.dataset import Scene, labels_among
from data_tools.detections import Detections
from data_tools.files.writing import write_bytes, write_text
from data_tools.formats import dota, yolo
from data_tools.formats.sources import read_sources
from data_tools.raster.photos import encode
from data_tools.raster.reading import Raster
from data_tools.results import tasks
from data_tools.synthetic import CLASSES, draw_scene
from tfrsdet.inference.scaling import PredictOptions, plan_grids
from tfrsdet.model_file import load_model

MOSAIC, MOSAIC_CELL = (6000, 4000), (600, 400)
# Tiles of one size and no reduced copy: so few shapes that the peer can have an export for each.
PLAIN_GRID = PredictOptions(tile=1024, overlap=128, zooms=(1,))
# The devkit scores these, and no others.
DOTA_CLASSES = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle", "ship"),
    *("tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout", "harbor"),
    *("swimming-pool", "helicopter"),
)


def lay_out(data: Path | None, work: Path) -> None:
    """Fills ``work`` with the images, labels and results that the rows name."""
    if data:
        ships, scenes = (read_sources([data / name]).scenes for name in ("hrsc2016", "dota"))
        photos = [scene for scene in ships if scene.split == "val"]
        ships = [scene for scene in ships if scene.split == "train"]
        for name, folder in {"labels": "dota-labels/val", "results": "dota-results/scenes"}.items():
            (work / name).symlink_to((data / folder).absolute())
        (work / "tile-results").symlink_to((data / "dota-results" / "tiles").absolute())
        (work / "crowded").symlink_to((data / "mosaics" / "val" / "images").absolute())
    else:
        photos, scenes = drawn(work / "drawn", 60, 1170, 800), drawn(work / "drawn-large", 12, 1800, 1500)
        ships = [replace(scene, name=f"{scene.name}-{copy}") for copy in range(4) for scene in photos]
        write_results(work, 460, DOTA_CLASSES)
        drawn(work / "crowded", 60, 2048, 1536)
    for name, search in {"same-tiles": PredictOptions(), "plain-tiles": PLAIN_GRID}.items():
        for number, pixels in enumerate(searched_tiles(work / "crowded", search)):
            write_bytes(work / name / "x".join(map(str, pixels.shape[:2])) / f"{number}.jpg", encode(pixels, 90, "420"))
    for width in wide_scene.WIDTHS:
        wide_scene.write_scene(work / f"{width}.tif", width, np.uint8, 3)
    for site in range(3):
        write_site(work / "sites", site, (photos * 2)[25 * site : 25 * site + 25], 5, "vessel")
    (work / "photos").mkdir()
    for scene in photos:
        shutil.copy(scene.image, work / "photos")
    write_mosaic(work / "mosaic.jpg", photos)
    write_both_ways(work / "ships", [replace(scene, classes=("ship",) * len(scene.classes)) for scene in ships])
    for times in (1, 10):
        copies = [replace(scene, name=f"{scene.name}-{copy}") for copy in range(times) for scene in scenes]
        write_both_ways(work / f"scenes{times}", copies)
    write_text(work / "names.txt", "".join(f"{file.stem}\n" for file in sorted((work / "labels").iterdir())))


def searched_tiles(images: Path, search: PredictOptions) -> Iterator[Pixels]:
    """What ``aerial``'s network is given of a folder of scenes."""
    info = load_model("aerial").info
    for image in sorted(images.iterdir()):
        with Raster(image) as raster:
            for grid in plan_grids(raster, info, search):
                yield from (tile.pixels for tile in grid.cut(raster) if not tile.is_blank())


def drawn(folder: Path, count: int, width: int, height: int) -> list[Scene]:
    """Drawn scenes, as JPEG files."""
    scenes = []
    for pixels, scene in (draw_scene(seed, width, height) for seed in range(count)):
        scenes.append(replace(scene, image=folder / f"{scene.name}.jpg"))
        write_bytes(folder / f"{scene.name}.jpg", cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes())
    return scenes


def write_mosaic(path: Path, scenes: Sequence[Scene]) -> None:
    """The scenes side by side, each about as large as ``ships`` sees it."""
    cells = itertools.cycle([cv2.resize(cv2.imread(scene.image), MOSAIC_CELL) for scene in scenes[:100]])
    columns, rows = np.floor_divide(MOSAIC, MOSAIC_CELL)
    cv2.imwrite(path, np.vstack([np.hstack([next(cells) for _ in range(columns)]) for _ in range(rows)]))


def write_both_ways(folder: Path, scenes: Sequence[Scene]) -> None:
    """JPEG images, with DOTA's labels under ``dota/train`` and YOLO's under ``yolo``."""
    classes = sorted({name for scene in scenes for name in scene.classes})
    originals: dict[Path, tuple[bytes, tuple[int, int]]] = {}
    for scene in scenes:
        if scene.image not in originals:
            pixels, is_jpeg = cv2.imread(scene.image), scene.image.suffix == ".jpg"
            content = scene.image.read_bytes() if is_jpeg else cv2.imencode(".jpg", pixels)[1].tobytes()
            originals[scene.image] = content, pixels.shape[1::-1]
        content, size = originals[scene.image]
        for images in ("dota/train/images", "yolo/images/train"):
            write_bytes(folder / images / f"{scene.name}.jpg", content)
        dota.write_labels(folder / "dota" / "train" / "labelTxt" / f"{scene.name}.txt", scene)
        inside = np.clip(scene.polygons, 0, size)  # Ultralytics skips an image with a corner outside it.
        objects = Detections(inside, np.ones(len(inside)), labels_among(scene.classes, classes), tuple(classes))
        write_text(folder / "yolo" / "labels" / "train" / f"{scene.name}.txt", yolo.to_text(objects, size))
    write_text(folder / "yolo" / "data.yaml", f"train: images/train\nval: images/train\nnames: {classes}\n")


def write_results(folder: Path, count: int, classes: tuple[str, ...] = CLASSES) -> None:
    """Labels of ``count`` scenes of 60 objects, with three noisy detections of each: by scene, and by tile."""
    random, by_scene, by_tile = np.random.default_rng(0), {}, {}
    for name in (f"P{index:05}" for index in range(count)):
        polygons = to_polygons(random.uniform((50, 50, 20, 8, -90), (950, 950, 90, 20, 90), (60, 5)))
        labels = random.integers(len(classes), size=60)
        names = tuple(classes[label] for label in labels)
        dota.write_labels(folder / "labels" / f"{name}.txt", Scene(name, "", None, polygons, names, np.zeros(60, bool)))
        noisy = polygons.repeat(3, 0) + random.normal(0, 2, (180, 1, 2))
        by_scene[name] = found = Detections(noisy, random.random(180), labels.repeat(3), classes)
        by_tile |= {f"{name}__1__{x}___0": found[x::3].moved(offset=np.array([-x, 0])) for x in range(3)}
    for name, results in {"results": by_scene, "tile-results": by_tile}.items():
        for file, content in tasks.to_files(1, tasks.Rows.of(results, classes)):
            if file.endswith(".txt"):
                write_bytes(folder / name / file, content)
