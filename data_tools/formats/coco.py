"""COCO JSON. An object's box is the smallest rectangle around its polygons."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import shapely

from data_tools.boxes import smallest_rectangle
from data_tools.errors import InputError
from data_tools.formats.folder import Folder, Label, upright_corners
from data_tools.limits import COLLECTION_BYTES
from data_tools.scenes import Scene, Source, split_named
from data_tools.texts import parse_numbers, read_bytes, read_json


class _Image(pydantic.BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(pydantic.BaseModel, coerce_numbers_to_str=True):
    id: int | str
    name: str = pydantic.Field(min_length=1)


class _Annotation(pydantic.BaseModel, allow_inf_nan=False):
    image_id: int | str
    category_id: int | str
    segmentation: list[list[float]] | list[float] | dict[str, Any] | None = None
    bbox: list[float] | None = None
    iscrowd: bool = False

    def rings(self) -> list[Any]:
        """The coordinates of each polygon. Some tools write a single one without the outer list."""
        parts = self.segmentation if isinstance(self.segmentation, list) else []
        return parts if all(isinstance(part, list) for part in parts) else [parts]


class _Labels(pydantic.BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def _label_files(folder: Folder) -> list[Path]:
    return [
        file
        for file in folder.with_suffix(".json")
        if b'"category_id"' in read_bytes(file, COLLECTION_BYTES).replace(b"\0", b"")
    ]


def recognise(folder: Folder) -> bool:
    """Whether a JSON file holds COCO annotations."""
    return bool(_label_files(folder))


def read(folder: Folder) -> Source:
    """Reads every file of annotations. Its name, or else its folder, gives the split."""
    scenes, order = [], []
    for file in _label_files(folder):
        try:
            labels = _Labels.model_validate(read_json(file))
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"][:3]))
            raise InputError(f"{file}: not COCO annotations: {place}: {problem['msg']}") from None
        scenes += _scenes(folder, file, labels)
        order += [category.name for category in labels.categories]
    return folder.source("COCO polygons", scenes, order)


def _scenes(folder: Folder, file: Path, labels: _Labels) -> list[Scene]:
    names = {category.id: category.name for category in labels.categories}
    known_images = {image.id for image in labels.images}
    objects = defaultdict(list)
    for index, annotation in enumerate(labels.annotations):
        where = f"{file}: annotations.{index}"
        if annotation.category_id not in names:
            raise InputError(f"{where}: unknown class {annotation.category_id}")
        if annotation.image_id not in known_images:
            raise InputError(f"{where}: unknown image {annotation.image_id}")
        corners, name = _corners(folder, annotation, where), names[annotation.category_id]
        objects[annotation.image_id].append(Label(corners, name, annotation.iscrowd, where, _outline(annotation)))
    split = split_named(file.stem) or folder.split_of(file)
    scenes = []
    for image in labels.images:
        name = Path(image.file_name.replace("\\", "/")).stem
        scene = folder.scene(name, split, folder.image_for(file, image.file_name, split), objects[image.id])
        scenes.append(replace(scene, stated_size=(image.width, image.height) if image.width and image.height else None))
    return scenes


def _outline(annotation: _Annotation) -> shapely.Geometry:
    rings = (np.reshape(ring, (-1, 2)) for ring in annotation.rings() if len(ring) >= 6)
    return shapely.MultiPolygon([shapely.Polygon(ring) for ring in rings])


def _corners(folder: Folder, annotation: _Annotation, where: str) -> list[float]:
    numbers = [number for ring in annotation.rings() for number in ring]
    if any(len(ring) % 2 for ring in annotation.rings()):
        raise InputError(f"{where}: a polygon has an odd number of coordinates")
    if numbers:
        return list(smallest_rectangle(parse_numbers(numbers, where)).ravel())
    if not annotation.bbox or len(annotation.bbox) != 4:
        raise InputError(f"{where}: has neither a polygon nor a bbox of four numbers")
    folder.notes["objects with only an upright box"].append(where)
    x, y, width, height = parse_numbers(annotation.bbox, where)
    return upright_corners(x, y, x + width, y + height)
