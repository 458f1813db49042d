"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the image's sides."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pydantic

from data_tools.dataset import Dataset
from data_tools.errors import InputError
from data_tools.files.texts import parse_size, read_json
from data_tools.formats import shapes
from data_tools.formats.folder import Folder, Label
from data_tools.formats.json_files import Part, validated, with_keys
from data_tools.formats.split_lists import stated_path

_WHAT = "a Label Studio export"
# What Label Studio puts before the name of an uploaded file, and of one that it downloads for an export.
_UPLOADED, _DOWNLOADED = re.compile("^[0-9a-f]{8}-"), re.compile("^[0-9a-f]{8}__")
_GEOMETRY = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points")


class _Region(Part):
    original_width: float
    original_height: float
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    rotation: float | None = None
    radius_x: float | None = pydantic.Field(None, alias="radiusX")
    radius_y: float | None = pydantic.Field(None, alias="radiusY")
    points: list[tuple[float, float]] | None = None
    classes: list[str]


class _Result(Part):
    id: str | None = None
    from_name: str = ""
    original_width: float | None = None
    original_height: float | None = None
    value: dict[str, Any] = pydantic.Field(default_factory=dict)


class _Annotation(Part):
    result: list[_Result]
    was_cancelled: bool | None = None
    ground_truth: bool | None = None


class _Task(Part):
    data: dict[str, Any]
    annotations: list[_Annotation]


def recognise(folder: Folder) -> list[Path]:
    """The JSON files that hold a list of tasks, or one."""
    lists = with_keys(folder, "data annotations result", "original_width", "annotation_id annotator", start="[")
    return lists + with_keys(folder, "data annotations result from_name")


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Reads each task that has an annotation. Predictions are not labels."""
    scenes, aliases = [], _aliases(folder)
    for file, split in folder.splits_of_collections(files).items():
        content = read_json(file)
        for index, values in enumerate(content if isinstance(content, list) else [content]):
            where = f"{file}: task {values.get('id', index) if isinstance(values, dict) else index}"
            task = validated(_Task, _in_full(values), where, _WHAT)
            annotation = _annotation(task, where)
            if annotation is None:
                folder.notes["tasks left out for having no annotation"].append(where)
                continue
            regions = _regions(annotation, where)
            labels = [_label(region, place) for place, region in regions.items()]
            size = next((parse_size(each.original_width, each.original_height) for each in regions.values()), None)
            name = _image_name(folder, task, aliases, where)
            scenes.append(folder.scene(stated_path(name)[1], split, folder.image_for(file, name, split), labels, size))
    return folder.source("Label Studio JSON", scenes)


def _in_full(task: Any) -> Any:
    """A task of JSON-MIN, which has its data and its regions side by side, as the full export has it."""
    if not isinstance(task, dict) or "annotations" in task:
        return task
    results = [
        # One region's results have no id here, and are known by their shared geometry.
        region | {"id": repr([region.get(key) for key in _GEOMETRY]), "from_name": name, "value": region}
        for name, regions in task.items()
        for region in (regions if isinstance(regions, list) else ())
        if isinstance(region, dict)
    ]
    return {"data": task, "annotations": [{"result": results}] if results or task.get("annotation_id") else []}


def _annotation(task: _Task, where: str) -> _Annotation | None:
    done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    done = [annotation for annotation in done if annotation.ground_truth] or done
    if len(done) > 1:
        raise InputError(f"{where}: has {len(done)} annotations; mark one as the ground truth, or delete the others")
    return done[0] if done else None


def _regions(annotation: _Annotation, where: str) -> dict[str, _Region]:
    """By their place in the file. Results that share an id, such as a rectangle and its class, are one region."""
    groups: dict[str | int, list[_Result]] = defaultdict(list)
    for index, result in enumerate(annotation.result):
        groups[result.id or index].append(result)
    regions = {}
    for number, (first, *others) in enumerate(groups.values(), 1):
        values = {key: value for result in (first, *others) for key, value in result.value.items()}
        classes = [value for key, value in values.items() if key.endswith("labels")]
        if classes or values.keys() & {*_GEOMETRY, "rle", "sequence", "vertices"}:  # Not a choice or a relation.
            sides = {"original_width": first.original_width, "original_height": first.original_height}
            fields = values | sides | {"classes": next(filter(None, classes), []) if classes else [first.from_name]}
            regions[f"{where}, region {number}"] = validated(_Region, fields, f"{where}, region {number}", _WHAT)
    return regions


def _label(region: _Region, where: str) -> Label:
    if len(region.classes) != 1:
        raise InputError(f"{where}: has {len(region.classes)} classes, and an object needs one")
    name, degrees = region.classes[0], region.rotation or 0
    if not parse_size(region.original_width, region.original_height):
        raise InputError(f"{where}: its original_width and original_height are not the size of an image")

    def pixels(*numbers: float) -> list[float]:
        scale = shapes.points_of([region.original_width, region.original_height], where) / 100
        return list((shapes.points_of(numbers, where) * scale).ravel())

    if region.points is not None:
        return shapes.polygon(pixels(*(number for point in region.points for number in point)), name, where)
    if region.x is None or region.y is None:
        raise InputError(f"{where}: only rectangles, polygons and ellipses are read; export brush masks as COCO")
    if region.radius_x is not None and region.radius_y is not None:
        return shapes.ellipse([*pixels(region.x, region.y, region.radius_x, region.radius_y), degrees], name, where)
    if region.width is None or region.height is None:
        return shapes.without_area(name, where)
    # (x, y) is the first corner, and the rectangle is rotated about it, in pixels.
    x, y, width, height = pixels(region.x, region.y, region.width, region.height)
    box = shapes.rotated_box([0, 0, width, height, degrees], name, where)
    corners = np.asarray(box.corners)
    return box._replace(corners=corners - corners[0] + (x, y))


def _aliases(folder: Folder) -> dict[str, set[str]]:
    """The images' stems, by what Label Studio knows them as. An upload loses its spaces and punctuation."""
    aliases = defaultdict(set)
    for image in folder.images:
        aliases[re.sub(r"[^-\w.]", "", image.stem.strip().replace(" ", "_"))].add(image.stem)
        aliases[_DOWNLOADED.sub("", image.stem)].add(image.stem)
    return aliases


def _image_name(folder: Folder, task: _Task, aliases: dict[str, set[str]], where: str) -> str:
    """The path in the task's address, with the stem that the image has here."""
    addresses = {key: value for key, value in task.data.items() if isinstance(value, str)}
    paths = {
        key: stated_path(unquote(text.partition("?d=")[2] or text.partition("?")[0])) for key, text in addresses.items()
    }
    images = [paths["image"]] if "image" in paths else [path for path in paths.values() if path[1] != path[2]]
    if len(images) != 1:
        raise InputError(f"{where}: its data must name one image, but name {len(images)}")
    folders, stem, name = images[0]
    if "upload" in folders[-2:]:  # Those folders are the server's own.
        folders = ()
    stems = {stem} if folder.has_image(stem) else aliases.get(stem) or aliases.get(_UPLOADED.sub("", stem), {stem})
    if len(stems) > 1:
        raise InputError(f"{where}: could belong to the images {' or '.join(sorted(stems))}; remove or rename one")
    return "/".join([*folders, *stems]) + name.removeprefix(stem)
