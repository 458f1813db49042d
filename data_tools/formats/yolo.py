"""YOLO-OBB: ``class x1 y1 ... x4 y4``, with the class as an index and coordinates as shares of the image's sides."""

from pathlib import Path

import numpy as np

from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.formats.dota import text_labels
from data_tools.formats.folder import Folder, Label
from data_tools.rasters import Raster
from data_tools.scenes import Scene, Source
from data_tools.texts import is_number, parse_numbers, read_rows
from data_tools.yaml_texts import read_yaml

# Corners may overhang the image, but not by as much as a pixel coordinate would.
_LARGEST_SHARE = 3.0


def _label_files(folder: Folder) -> list[Path]:
    # Ultralytics' copy of DOTA keeps the original labels beside its own.
    return [file for file in text_labels(folder) if not file.parent.name.endswith("_original")]


def recognise(folder: Folder) -> bool:
    """Whether the first row of labels is a class index followed by small numbers."""
    for file in _label_files(folder):
        for _, row in read_rows(file):
            index, *rest = row.split()
            small = all(is_number(text) and abs(float(text)) <= _LARGEST_SHARE for text in rest)
            return is_number(index) and len(rest) >= 4 and small
    return False


def read(folder: Folder) -> Source:
    """Reads the labels. As in YOLO, an image among labelled ones that has no label file has no objects."""
    names = _class_names(folder)
    scenes = [scene for file in _label_files(folder) if (scene := _read_scene(folder, file, names))]
    labelled = {scene.image for scene in scenes if scene.image}
    labelled_folders = {image.parent for image in labelled}
    for image in folder.images:
        if image not in labelled and image.parent in labelled_folders:
            scenes.append(folder.scene(image.stem, folder.split_of(image), image, []))
            folder.notes["images with no label file, taken to have no objects"].append(str(image))
    description = "YOLO-OBB labels" + ("" if names else ", with classes by number (no data.yaml or classes.txt)")
    return folder.source(description, scenes, names.values())


def _class_names(folder: Folder) -> dict[int, str]:
    for file in folder.with_suffix(".yaml", ".yml"):
        names = read_yaml(file).get("names")
        if isinstance(names, list | dict):
            pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
            if not all(str(index).isdecimal() for index, _ in pairs):
                raise InputError(f"{file}: 'names' must be a list, or map class numbers to names")
            return {int(index): str(name) for index, name in pairs}
    for file in folder.files:
        if file.name.casefold() == "classes.txt":
            return dict(enumerate(row for _, row in read_rows(file)))
    return {}


def _read_scene(folder: Folder, file: Path, names: dict[int, str]) -> Scene | None:
    labels = [_parse_row(row, f"{file}:{line}", names) for line, row in read_rows(file)]
    image = folder.image_for(file)
    if image is None:
        return None
    with Raster(image) as raster:
        labels = [label._replace(corners=np.reshape(label.corners, (4, 2)) * raster.size) for label in labels]
    return folder.scene(file.stem, folder.split_of(file), image, labels)


def _parse_row(row: str, where: str, names: dict[int, str]) -> Label:
    fields = row.split()
    if len(fields) == 5:
        raise InputError(f"{where}: these are YOLO's upright boxes (class cx cy w h); export rotated ones, as YOLO-OBB")
    if len(fields) != 9:
        raise InputError(f"{where}: expected 'class x1 y1 x2 y2 x3 y3 x4 y4', but found {row[:100]!r}")
    index, *corners = parse_numbers(fields, where)
    if index < 0 or not index.is_integer() or (names and index not in names):
        raise InputError(
            f"{where}: unknown class {fields[0]}" + (f"; the data set names {len(names)}" if names else "")
        )
    if max(map(abs, corners)) > _LARGEST_SHARE:
        raise InputError(f"{where}: YOLO coordinates run from 0 to 1, but these look like pixels")
    return Label(corners, names.get(int(index), str(int(index))), False, where, front=True)


def to_text(found: Detections, image_size: tuple[int, int]) -> str:
    """Detections as a label file. It has no scores, so that it can be corrected and trained on."""
    shares = (found.polygons / image_size).reshape(-1, 8)
    return "".join(
        " ".join([str(label), *(f"{value:.7f}" for value in row)]) + "\n"
        for label, row in zip(found.labels, shares, strict=True)
    )
