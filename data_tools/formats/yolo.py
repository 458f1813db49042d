"""YOLO's rotated boxes and segments: ``class x1 y1 x2 y2 ...``, with coordinates as shares of the image's sides."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from data_tools.dataset import Dataset, Scene, class_key
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.files.texts import parse_numbers, read_rows
from data_tools.formats import shapes
from data_tools.formats.folder import Folder, Label
from data_tools.formats.text_files import LARGEST_SHARE, text_labels, with_unclear
from data_tools.formats.yolo_sets import Member, members_of
from data_tools.raster.reading import Raster


def recognise(folder: Folder) -> list[Path]:
    """The text files that start with a class index followed by small numbers."""
    return text_labels(folder, "yolo")


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Reads the labels. As in YOLO, an image among labelled ones that has no label file has no objects."""
    members = members_of(folder, with_unclear(folder, files))
    # An image whose labels may be in a file of another format is not known to be empty.
    unread = {file.stem for file in folder.unaccounted()}
    members = [each for each in members if each.file or not (each.image and each.image.stem in unread)]
    scenes = [scene for member in members if (scene := _read_scene(folder, member))]
    names = dict.fromkeys(name for member in members for name in member.names.values())
    unnamed = "" if all(each.names for each in members) else ", with classes by number (no data.yaml or classes.txt)"
    return folder.source(f"YOLO labels{unnamed}", scenes, names)


def _read_scene(folder: Folder, member: Member) -> Scene | None:
    file, image, split, names = member
    size = 1, 1  # The rows are checked even if the image is missing.
    if file and image:
        with Raster(image) as raster:
            size = raster.size
    labels = [_parse_row(row, f"{file}:{line}", names, size) for line, row in read_rows(file)] if file else []
    if image is None:
        return None
    if file is None:
        folder.notes["images with no label file, taken to have no objects"].append(str(image))
    labelled = frozenset(map(class_key, names.values())) or None
    scene = folder.scene((file or image).stem, split, image, labels)
    return replace(scene, split=split, labelled=labelled, class_ids=names)


def _parse_row(row: str, where: str, names: dict[int, str], size: tuple[int, int]) -> Label:
    fields = row.split()
    if len(fields) == 5:
        raise InputError(f"{where}: these are YOLO's upright boxes (class cx cy w h); export rotated ones, as YOLO-OBB")
    if len(fields) < 7 or len(fields) % 2 == 0:
        raise InputError(f"{where}: expected 'class x1 y1 x2 y2 x3 y3 ...' and no score, but found {row[:100]!r}")
    index, *shares = parse_numbers(fields, where)
    if index < 0 or not index.is_integer() or (names and index not in names):
        known = f"; the data set names {len(names)}" if names else ""
        raise InputError(f"{where}: unknown class {fields[0]}{known}")
    if max(map(abs, shares)) > LARGEST_SHARE:
        raise InputError(f"{where}: YOLO coordinates run from 0 to 1, but these look like pixels")
    pixels = np.reshape(shares, (-1, 2)) * size
    return shapes.polygon(pixels.ravel().tolist(), names.get(int(index), str(int(index))), where)


def to_text(found: Detections, image_size: tuple[int, int]) -> str:
    """Detections as a label file. It has no scores, so that it can be corrected and trained on."""
    shares = (found.polygons / image_size).reshape(-1, 8)
    return "".join(
        " ".join([str(label), *(f"{value:.7f}" for value in row)]) + "\n"
        for label, row in zip(found.labels, shares, strict=True)
    )
