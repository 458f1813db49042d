"""CVAT's own XML, "for images" and "for video", of a job, a task or a project."""

from collections import defaultdict
from pathlib import Path

import shapely.affinity

from data_tools.dataset import Dataset, Scene, split_named
from data_tools.errors import InputError
from data_tools.files.texts import parse_numbers, parse_size
from data_tools.formats import shapes
from data_tools.formats.elements import Element, is_set, with_root
from data_tools.formats.folder import Folder, Label
from data_tools.formats.layouts import final_split
from data_tools.formats.split_lists import stated_path

_ROOT = "annotations"
_Parts = list[tuple[Label, str | None]]


def recognise(folder: Folder) -> list[Path]:
    """The XML files of CVAT's kind."""
    return with_root(folder, _ROOT)


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Reads every file. An image's subset gives its split, or else the file's name or folder does."""
    scenes, order = [], []
    for file, split in folder.splits_of_collections(files).items():
        root = Element.root_of(file, _ROOT)
        for child in root.all("*"):
            if child.tag not in ("version", "meta", "image", "track"):
                raise InputError(f"{child.where}: <{child.tag}> is no part of CVAT's XML")
        scenes += _scenes(folder, root, split)
        order += [label.text("name") for label in root.all("meta//labels/label")]
    return folder.source("CVAT XML", scenes, order)


def _scenes(folder: Folder, root: Element, split: str) -> list[Scene]:
    whole = root.text("meta/*/subset", "")

    def scene(name: str, subset: str, parts: _Parts, size: tuple[int, int] | None = None) -> Scene:
        own = split_named(subset) or final_split(subset) or split
        image = folder.image_for(root.file, name, own, subset)
        return folder.scene(stated_path(name)[1], own, image, shapes.joined(folder, parts), size)

    scenes = []
    for image in root.all("image"):
        parts = [_part(shape, shape) for shape in image.all("*") if shape.tag != "tag"]
        size = parse_size(image.attribute("width", ""), image.attribute("height", ""))
        scenes.append(scene(image.attribute("name"), image.attribute("subset", whole), parts, size))
    frames: dict[tuple[str, int], _Parts] = defaultdict(list)
    for track in root.all("track"):
        for shape in track.all("*"):
            if shape.tag != "attribute" and not is_set(shape.attribute("outside", "0")):
                (frame,) = parse_numbers([shape.attribute("frame")], shape.where)
                frames[track.attribute("subset", whole), int(frame)].append(_part(shape, track))
    return scenes + [scene(f"frame_{frame:06}", subset, frames[subset, frame]) for subset, frame in sorted(frames)]


def _part(shape: Element, owner: Element) -> tuple[Label, str | None]:
    """A shape's label, and its group if it may be one part of an object. A track owns the class of its shapes."""
    label = _label(shape, owner.attribute("label"))
    difficult = is_set(shape.text("attribute[@name='difficult']", ""))
    group = owner.attribute("group_id", "0")
    return label._replace(difficult=difficult), group if group != "0" and shape.tag in ("polygon", "mask") else None


def _label(shape: Element, name: str) -> Label:
    where, rotation = shape.where, shape.attribute("rotation", "0")
    match shape.tag:
        case "box":
            return shapes.rotated_box([*map(shape.attribute, ("xtl", "ytl", "xbr", "ybr")), rotation], name, where)
        case "ellipse":
            return shapes.ellipse([*map(shape.attribute, ("cx", "cy", "rx", "ry")), rotation], name, where)
        case "polygon":
            return shapes.polygon(shape.attribute("points").replace(";", ",").split(","), name, where)
        case "mask":
            left, top, width, height = parse_numbers(map(shape.attribute, ("left", "top", "width", "height")), where)
            runs = parse_numbers(shape.attribute("rle").split(","), where)
            outline = shapes.run_length_outline(runs, width, height, where)
            return shapes.outlined(shapely.affinity.translate(outline, left, top), name, where)
        case "points" | "polyline" | "skeleton":
            return shapes.without_area(name, where)
    raise InputError(f"{where}: a <{shape.tag}> is not read; draw a box, polygon, ellipse or mask")
