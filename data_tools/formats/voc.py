"""Pascal VOC XML and the dialects that add a rotated shape to it, loose or in VOC's folders.

roLabelImg, DIOR-R, FAIR1M, DroneVehicle, SSDD, ShipRSImageNet, and the VOC exports of CVAT, Roboflow and X-AnyLabeling
differ only in the tags of that shape.
"""

import re
from pathlib import Path

from data_tools.dataset import Dataset
from data_tools.errors import InputError
from data_tools.files.texts import is_number
from data_tools.formats import shapes
from data_tools.formats.elements import Element, with_root
from data_tools.formats.folder import Folder, Label

_ROOT = "annotation"
_DIOR_CORNERS = [f"{axis}_{at}" for at in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]
# In the order of preference. The first two hold corners in the order in which they were drawn.
_DRAWN = ("polygon", "points")
_SHAPES = (*_DRAWN, "robndbox", "rotated_bndbox", "segm", "bndbox")
_NOT_SHAPES = ("bndbox", "part", "actions", "attributes", "size", "source")
_ANGLE = re.compile("angle|theta|rotat|^t$", re.IGNORECASE)


def recognise(folder: Folder) -> list[Path]:
    """The VOC label files."""
    return with_root(folder, _ROOT)


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Reads each object's rotated shape, and its horizontal box only where it has no other."""
    folder.ignore_images(["segmentationclass", "segmentationobject", "masks"])
    scenes = []
    for file in folder.in_image_sets(files):
        root = Element.root_of(file, _ROOT)
        objects = root.all(".//object")
        if not objects:
            _refuse_unknown_shapes(root)
        labels = [item.facing_header(_label(folder, item))._replace(difficult=item.is_difficult()) for item in objects]
        size = root.size("size/width", "size/height")
        scenes.append(folder.scene(file.stem, folder.split_of(file), folder.image_for(file), labels, size))
    return folder.source("VOC XML labels", scenes)


def _label(folder: Folder, item: Element) -> Label:
    name, where = item.text("possibleresult/name", "") or item.text("name"), item.where
    if (unit := item.text("coordinate", "pixel")) != "pixel":
        raise InputError(f"{where}: its coordinates are in {unit!r}, and only pixels are read")
    found = [shape for tag in _SHAPES for shape in item.all(tag) if _values(shape)]
    if found and len(item.all(found[0].tag)) > 1:
        raise InputError(f"{where}: <object> has more than one <{found[0].tag}>")
    for shape in found:
        if shape.all("cx"):
            return Label(shape.rotated_box("cx", "cy", "w", "h", "angle"), name, False, where)
        if numbers := _coordinates(shape):
            label = shapes.polygon(numbers, name, where)
            return label._replace(front=label.front and shape.tag in _DRAWN)
        if shape.tag != "bndbox":
            raise InputError(f"{shape.where}: the corners in <{shape.tag}> are in no known form")
    _refuse_unknown_shapes(item)
    if not found:
        if item.all("point"):  # DroneVehicle has a few.
            return shapes.without_area(name, where)
        raise InputError(f"{where}: <object> has none of {', '.join(f'<{tag}>' for tag in _SHAPES)}")
    attributes = {each.text("name", ""): each.text("value", "0") for each in item.all("attributes/attribute")}
    if "rotation" not in attributes:
        folder.notes[shapes.UPRIGHT_ONLY].append(where)
    sides = found[0].numbers("xmin", "ymin", "xmax", "ymax")
    return shapes.rotated_box([*sides, attributes.get("rotation", 0)], name, where)


def _coordinates(shape: Element) -> shapes.Numbers:
    """The corners as DIOR-R names them, as numbered tags, or as a list of points."""
    children = shape.all("*")
    if shape.all(_DIOR_CORNERS[0]):
        return shape.numbers(*_DIOR_CORNERS)
    numbered = {int(match[1]) for child in children if (match := re.fullmatch("[xy]([0-9]{1,6})", child.tag))}
    if len(numbered) > 2 or (numbered and shape.tag != "bndbox"):
        return shape.numbers(*(f"{axis}{index}" for index in sorted(numbered) for axis in "xy"))
    points = [_values(child) for child in children if re.fullmatch(r"pt|point(-\d+)?", child.tag)]
    if any(len(point) != 2 for point in points):
        raise InputError(f"{shape.where}: each point in <{shape.tag}> must be x,y")
    return [value for point in points for value in point]


def _values(element: Element) -> list[str]:
    return re.findall(r"[^\s,;()]+", " ".join(map(str, element.node.itertext())))


def _refuse_unknown_shapes(element: Element) -> None:
    """Refuses what looks like a shape or an angle, so that neither is dropped or read as a horizontal box."""
    for child in element.all("*") + element.all("bndbox/*"):
        numbers = [float(value) for value in _values(child) if is_number(value)]
        is_angle = element.tag == "object" and _ANGLE.search(child.tag) and any(numbers)
        if child.tag not in _NOT_SHAPES and (len(numbers) >= 4 or is_angle):
            raise InputError(f"{child.where}: <{child.tag}> looks like a shape or an angle, but is in no known form")
