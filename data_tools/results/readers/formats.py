"""Tells which format a file or folder of detections is in, and reads it."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from data_tools.dataset import Scene
from data_tools.errors import InputError, missing
from data_tools.files.texts import read_head
from data_tools.results.outputs import CLASSES_FILE
from data_tools.results.readers import coco, layers, own_json, yolo
from data_tools.results.readers.gathering import Gathering
from data_tools.results.tasks import TASK1_FILE, read_task1

logger = logging.getLogger(__name__)


class _Format(NamedTuple):
    name: str
    holds: Callable[[Path], object]
    read: Callable[[list[Path], Gathering], None]


def _read_task1(files: list[Path], gathering: Gathering) -> None:
    rows = read_task1(files[0].parent)
    gathering.declare(rows.found.classes, files[0].parent)
    for name, found in rows.by_scene().items():
        if (index := gathering.scene_named(name)) is not None:
            gathering.add(index, files[0].parent, found.polygons, found.scores, found.names)


def _suffix(suffix: str) -> Callable[[Path], bool]:
    return lambda file: file.suffix.lower() == suffix


def _json_like(pattern: bytes) -> Callable[[Path], object]:
    """By the file's start, in which the zeros of UTF-16 and any byte order mark are skipped."""
    start = re.compile(rb"[\s\x80-\xff]*" + pattern, re.DOTALL)
    return lambda file: file.suffix.lower() == ".json" and start.match(read_head(file, 2**16).replace(b"\0", b""))


def _is_yolo(file: Path) -> bool:
    return file.suffix.lower() == ".txt" and file.name != CLASSES_FILE and not re.match("task[12]_", file.name, re.I)


# A folder of ours may hold the same objects in several formats. The first keeps the most digits and the lowest scores.
_FORMATS = (
    _Format("DOTA's Task 1 files", lambda file: TASK1_FILE.fullmatch(file.name), _read_task1),
    _Format("tfrsdet's JSON", _json_like(rb'\{.*"detections"\s*:'), own_json.read),
    _Format("GeoPackage", _suffix(".gpkg"), layers.read),
    _Format("GeoJSON", _suffix(".geojson"), layers.read),
    _Format("Shapefile", _suffix(".shp"), layers.read),
    _Format("COCO results", _json_like(rb"\["), coco.read),
    _Format("YOLO results", _is_yolo, yolo.read),
)


def read_detections(path: Path, scenes: Sequence[Scene]) -> Gathering:
    """What a file, or the files of a folder, say was found in some labelled scenes."""
    if not path.exists():
        raise missing(path, "file or folder")
    if path.is_file() and TASK1_FILE.fullmatch(path.name):
        raise InputError(f"{path}: holds one class; give its folder, and choose classes with --classes")
    # Ultralytics puts its text files in a folder "labels" within that of a run.
    for place in (path, path / "labels"):
        files = sorted(place.glob("[!.]*")) if place.is_dir() else [place]
        for name, holds, read in _FORMATS:
            if own := [file for file in files if file.is_file() and holds(file)]:
                read(own, gathering := Gathering(scenes))
                logger.info(f"Read {place}: {name}")
                return gathering
    raise InputError(f"{path}: no detections found; looked for {', '.join(each.name for each in _FORMATS)}")
