"""COCO JSON, with CVAT's ``rotation``, and SODA-A's dialect, with one image a file and polygons called ``poly``."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import shapely

from data_tools.boxes import smallest_rectangle
from data_tools.dataset import Dataset, Scene
from data_tools.errors import InputError
from data_tools.files.texts import parse_numbers, parse_size, read_json
from data_tools.formats import shapes
from data_tools.formats.folder import Folder, Label
from data_tools.formats.json_files import Part, validated, with_keys
from data_tools.formats.split_lists import stated_path

_SODA_IGNORED = "ignore"
_ROTATED = re.compile("angle|theta|rotat|poly|quad|obb|rb?box|^points|corners", re.IGNORECASE)


class _Image(Part):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Part):
    id: int | str
    name: str = pydantic.Field(min_length=1)


class _Mask(Part):
    counts: list[int] | str
    size: tuple[int, int]


class _Annotation(Part, extra="allow"):
    image_id: int | str
    category_id: int | str
    segmentation: list[list[float]] | list[float] | dict[str, Any] | None = None
    poly: list[float] | None = None
    bbox: list[float] | None = None
    iscrowd: bool | None = None
    ignore: bool | None = None
    attributes: Any = None

    def rings(self) -> list[Any]:
        """The coordinates of each polygon. Some tools write a single one without the outer list."""
        parts = self.segmentation if isinstance(self.segmentation, list) else []
        return list(filter(None, parts if all(isinstance(part, list) for part in parts) else [parts]))


class _Labels(Part):
    images: list[_Image] | _Image
    categories: list[_Category]
    annotations: list[_Annotation]


def recognise(folder: Folder) -> list[Path]:
    """The JSON files of COCO annotations. A list of a detector's results is not one."""
    return with_keys(folder, "category_id", "images categories annotations")


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Reads every file of annotations. Its name, or else its folder, gives the split."""
    scenes, order = [], []
    for file, split in folder.splits_of_collections(files).items():
        labels = validated(_Labels, read_json(file), file, "COCO annotations")
        scenes += _scenes(folder, file, split, labels)
        is_soda = isinstance(labels.images, _Image)
        order += [each.name for each in labels.categories if not (is_soda and each.name == _SODA_IGNORED)]
    return folder.source("COCO polygons", scenes, order)


def _scenes(folder: Folder, file: Path, split: str, labels: _Labels) -> list[Scene]:
    images = labels.images if isinstance(labels.images, list) else [labels.images]
    names = _by_id([(category.id, category.name) for category in labels.categories], f"{file}: categories")
    known_images = _by_id([(image.id, image.file_name) for image in images], f"{file}: images")
    objects = defaultdict(list)
    for index, annotation in enumerate(labels.annotations):
        where = f"{file}: annotations.{index}"
        if annotation.category_id not in names:
            raise InputError(f"{where}: unknown class {annotation.category_id}")
        image_id = annotation.image_id if isinstance(labels.images, list) else labels.images.id
        if image_id not in known_images:
            raise InputError(f"{where}: unknown image {annotation.image_id}")
        objects[image_id].append(_label(folder, annotation, names[annotation.category_id], where))
    scenes = []
    for image in images:
        found, size = folder.image_for(file, image.file_name, split, file.stem), parse_size(image.width, image.height)
        scene = folder.scene(stated_path(image.file_name)[1], split, found, objects[image.id], size)
        scenes.append(replace(scene, image_id=image.id, class_ids=names))
    return scenes


def _by_id(pairs: Sequence[tuple[int | str, str]], where: str) -> dict[int | str, str]:
    names: dict[int | str, str] = {}
    for key, name in pairs:
        if names.setdefault(key, name) != name:
            raise InputError(f"{where}: {names[key]!r} and {name!r} have the same id, {key}")
    return names


def _label(folder: Folder, annotation: _Annotation, name: str, where: str) -> Label:
    attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
    # CVAT, which gives every object this attribute, sets iscrowd to say no more than that a shape is a mask.
    is_cvat_mask = "occluded" in attributes and isinstance(annotation.segmentation, dict)
    ignored = (annotation.iscrowd and not is_cvat_mask) or (annotation.poly and name == _SODA_IGNORED)
    difficult = annotation.ignore or attributes.get("difficult") is True
    label = _shape(folder, annotation, attributes, name, where)
    return label._replace(difficult=bool(difficult), ignored=bool(ignored), front=False)


def _shape(folder: Folder, annotation: _Annotation, attributes: dict[str, Any], name: str, where: str) -> Label:
    rotation = attributes.get("rotation")
    if annotation.poly:
        return shapes.polygon(annotation.poly, name, where)
    if annotation.segmentation and isinstance(annotation.segmentation, dict):
        return mask_label(annotation.segmentation, name, where)
    rings = [shapes.points_of(ring, where) for ring in annotation.rings()]
    if rings and not (rotation and _is_horizontal_box(rings)):
        outline = shapely.MultiPolygon([shapely.Polygon(ring) for ring in rings if len(ring) > 2])
        return Label(smallest_rectangle(np.concatenate(rings)), name, False, where, outline)
    if not annotation.bbox or len(annotation.bbox) != 4:
        raise InputError(f"{where}: has neither a polygon nor a bbox of four numbers")
    for key, value in (attributes | {"rotation": None} | (annotation.model_extra or {})).items():
        if value and _ROTATED.search(key):
            raise InputError(f"{where}: {key!r} looks like a shape or an angle, but is in no known form")
    if rotation is None and not annotation.iscrowd:
        folder.notes[shapes.UPRIGHT_ONLY].append(where)
    x, y, width, height = parse_numbers(annotation.bbox, where)
    return shapes.rotated_box([x, y, x + width, y + height, rotation or 0], name, where)


def mask_label(segmentation: dict[str, Any], name: str, where: str) -> Label:
    """The object in a run-length mask."""
    mask = validated(_Mask, segmentation, where, "a COCO mask")
    runs = _decompressed(mask.counts) if isinstance(mask.counts, str) else mask.counts
    by_columns = shapes.run_length_outline(runs, *mask.size, where)
    return shapes.outlined(shapely.transform(by_columns, lambda points: points[:, ::-1]), name, where)


def _is_horizontal_box(rings: Sequence[np.ndarray]) -> bool:
    """Whether the polygon only repeats a ``bbox``, to which the rotation has yet to be applied."""
    return all(len(set(values)) == 2 for values in np.concatenate(rings).T)


def _decompressed(text: str) -> list[int]:
    """COCO's runs: signed numbers of five bits a character, each from the fourth on less the one two before it."""
    runs: list[int] = []
    number = shift = 0
    for code in (ord(character) - 48 for character in text):
        number, shift = number | (code & 31) << shift, min(shift + 5, 60)
        if not code & 32:
            signed = number - (1 << shift) if code & 16 else number
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
