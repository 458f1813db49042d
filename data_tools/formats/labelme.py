"""The JSON of labelme and X-AnyLabeling: one file an image, with a list of ``shapes``."""

import base64
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pydantic

from data_tools.boxes import Bools
from data_tools.dataset import Dataset, Scene
from data_tools.errors import InputError
from data_tools.files.texts import parse_size, read_json
from data_tools.formats import shapes
from data_tools.formats.folder import Folder, Label
from data_tools.formats.json_files import Part, validated, with_keys
from data_tools.formats.split_lists import stated_path

_IGNORED = "__ignore__"


class _Shape(Part):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: str | None = None
    difficult: bool | None = None
    flags: dict[str, Any] | None = None
    mask: str | None = None


class _File(Part):
    shapes: list[_Shape]
    image: str | None = pydantic.Field(None, alias="imagePath")
    width: float | None = pydantic.Field(None, alias="imageWidth")
    height: float | None = pydantic.Field(None, alias="imageHeight")


def recognise(folder: Folder) -> list[Path]:
    """The JSON files that list the shapes on one image."""
    return with_keys(folder, "shapes imagePath", "shapes shape_type")


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Reads every file. Shapes of labelme's class ``__ignore__`` are ignored regions."""
    return folder.source("labelme or X-AnyLabeling JSON", [_scene(folder, file) for file in files])


def _scene(folder: Folder, file: Path) -> Scene:
    content = validated(_File, read_json(file), file, "labelme's JSON")
    parts = []
    for index, shape in enumerate(content.shapes):
        difficult = bool(shape.difficult or (shape.flags or {}).get("difficult"))
        label = _label(shape, f"{file}: shapes.{index}")._replace(difficult=difficult, ignored=shape.label == _IGNORED)
        is_part = shape.shape_type in (None, "polygon", "mask") and not label.ignored
        parts.append((label, shape.group_id if is_part else None))
    # Renaming an image together with its file leaves the old name inside.
    stated = content.image or ""
    is_stale = stated_path(stated)[1] != file.stem and folder.has_image(file.stem)
    image = folder.image_for(file, "" if is_stale else stated)
    labels, size = shapes.joined(folder, parts), parse_size(content.width, content.height)
    return folder.scene(image.stem if image else file.stem, folder.split_of(file), image, labels, size)


def _label(shape: _Shape, where: str) -> Label:
    name, numbers = shape.label, [number for point in shape.points for number in point]
    match shape.shape_type or "polygon", len(shape.points):
        case ("polygon", _) | ("rotation" | "oriented_rectangle" | "quadrilateral", 4):
            return shapes.polygon(numbers, name, where)
        case "rectangle", 4:
            return shapes.polygon(numbers, name, where)._replace(front=False)
        case "rectangle", 2:
            return shapes.rotated_box([*numbers, 0], name, where)
        case "circle", 2:
            radius = math.dist(*shape.points)
            return shapes.ellipse([*shape.points[0], radius, radius, 0], name, where)
        case "mask", 2:
            left, top = shapes.points_of(numbers, where)[0].astype(int)
            return shapes.outlined(shapes.mask_outline(_mask(shape.mask or "", where), left, top), name, where)
        case "point" | "points" | "line" | "linestrip", _:
            return shapes.without_area(name, where)
    raise InputError(f"{where}: a {shape.shape_type!r} of {len(shape.points)} points is not a shape that is read")


def _mask(text: str, where: str) -> Bools:
    with suppress(ValueError, cv2.error):
        pixels = cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_GRAYSCALE)
        if pixels is not None:
            return np.asarray(pixels > 0)
    raise InputError(f"{where}: its mask is not a PNG in base64")
