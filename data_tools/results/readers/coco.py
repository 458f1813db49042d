"""COCO results: one JSON list of detections, each with its ``image_id``, ``category_id``, ``score`` and shape.

The ids are those of the COCO labels, as in pycocotools, mmrotate and detectron2. Ultralytics has no such labels, so its
``predictions.json`` gives each image's name, and numbers the classes in order.
"""

import logging
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from data_tools.boxes import Floats, smallest_rectangle, to_polygons
from data_tools.errors import InputError
from data_tools.files.texts import parse_numbers, read_json
from data_tools.formats import shapes
from data_tools.formats.coco import mask_label
from data_tools.formats.json_files import Part, validated
from data_tools.formats.split_lists import stated_path
from data_tools.results.readers.gathering import HORIZONTAL_ONLY, Gathering, listed_names, unknown_number, yolo_names

logger = logging.getLogger(__name__)


class _Result(Part):
    image_id: int | str
    category_id: int | str
    score: float
    file_name: str | None = None
    category_name: str | None = None
    poly: list[float] | None = None
    rbox: list[float] | None = pydantic.Field(default=None, min_length=5, max_length=5)
    segmentation: list[list[float]] | dict[str, Any] | None = None
    bbox: list[float] | None = None


def read(files: list[Path], gathering: Gathering) -> None:
    """Reads one file."""
    file, *others = files
    if others:
        raise InputError(f"{file.parent}: has several lists of COCO results ({file.name}, {others[0].name}); name one")
    results = [
        validated(_Result, value, f"{file}: result {number}", "a COCO result")
        for number, value in enumerate(read_json(file))
    ]
    from_ultralytics = any(each.rbox or each.file_name for each in results)
    by_id = not from_ultralytics and any(scene.image_id is not None for scene in gathering.scenes)
    members: dict[tuple[int | str, str | None], list[int]] = defaultdict(list)
    for number, each in enumerate(results):
        members[each.image_id, each.file_name].append(number)
    indices = _scenes_by_id(file, gathering) if by_id else {}
    listed, degrees_per_unit = listed_names(file.parent), _angle_unit(file, results)
    used = {each.category_id for each in results}

    for (image_id, file_name), numbers in members.items():
        index = (
            indices.get(str(image_id)) if by_id else gathering.scene_named(stated_path(file_name or str(image_id))[1])
        )
        if index is None:
            gathering.strays[stated_path(file_name or str(image_id))[1]] = None
            continue
        scene, own = gathering.scenes[index], [results[number] for number in numbers]
        in_order = listed or yolo_names(scene)
        classes: dict[int | str, str] = {}
        if not all(each.category_name for each in own):
            classes = dict(scene.class_ids) if by_id else _numbered(file, in_order, used, bool(file_name))
        gathering.declare(classes.values(), file)
        polygons, names = [], []
        for number, each in zip(numbers, own, strict=True):
            where = f"{file}: result {number}"
            if not (name := each.category_name or classes.get(each.category_id)):
                if by_id:
                    raise InputError(f"{where}: the labels have no category {each.category_id}")
                raise unknown_number(where, each.category_id, in_order)
            names.append(name)
            polygons.append(_corners(each, degrees_per_unit, where))
        gathering.add(index, file, np.array(polygons), np.array([each.score for each in own]), names)
    if results and not any(each.poly or each.rbox or each.segmentation or len(each.bbox or ()) > 4 for each in results):
        gathering.notes[HORIZONTAL_ONLY].append(str(file))


def _scenes_by_id(file: Path, gathering: Gathering) -> dict[str, int]:
    indices: dict[str, int] = {}
    for index, scene in enumerate(gathering.scenes):
        if scene.image_id is not None and (other := indices.setdefault(str(scene.image_id), index)) != index:
            raise InputError(
                f"{file}: the id {scene.image_id} is that of both {gathering.scenes[other].name} and {scene.name}; "
                "give as the source only the file of labels that these results are for"
            )
    return indices


def _numbered(file: Path, names: dict[int, str], used: set[int | str], is_recent: bool) -> dict[int | str, str]:
    """The class of each id. Ultralytics counts them from 1, but counted from 0 in its earlier releases."""
    if names and not (0 in used or is_recent or max(names) + 1 in used):
        raise InputError(
            f"{file}: has neither the first class nor the last, so it is unclear whether it counts them from 0 or 1; "
            "score the text files of save_txt=True, save_conf=True instead"
        )
    first = 0 if 0 in used else 1
    return {number + first: name for number, name in names.items()}


def _angle_unit(file: Path, results: list[_Result]) -> float:
    """The degrees in one unit of the angle in a ``bbox`` of five numbers, which only its range can tell."""
    angles = [abs(each.bbox[4]) for each in results if each.bbox and len(each.bbox) == 5]
    in_degrees = max(angles, default=0) > math.pi + 0.01
    if angles:
        kind = "degrees anticlockwise, as in detectron2" if in_degrees else "radians clockwise, as in mmrotate"
        logger.info(f"{file}: its angles are taken to be {kind}")
    return -1.0 if in_degrees else math.degrees(1)


def _corners(result: _Result, degrees_per_unit: float, where: str) -> Floats:
    """[4, 2], from the finest shape that the result has."""
    bbox = parse_numbers(result.bbox or (), where)
    if result.poly or len(bbox) == 8:
        label = shapes.polygon(result.poly or bbox, "", where)
    elif result.rbox or len(bbox) == 5:
        *box, angle = parse_numbers(result.rbox or bbox, where)
        return np.asarray(to_polygons([*box, math.degrees(angle) if result.rbox else angle * degrees_per_unit])[0])
    elif isinstance(result.segmentation, dict):
        label = mask_label(result.segmentation, "", where)
    elif rings := [shapes.points_of(ring, where) for ring in result.segmentation or () if ring]:
        return smallest_rectangle(np.concatenate(rings))
    elif len(bbox) == 4:
        x, y, width, height = bbox
        label = shapes.rotated_box([x, y, x + width, y + height, 0], "", where)
    else:
        raise InputError(f"{where}: has no poly, rbox or segmentation, and no bbox of four, five or eight numbers")
    return np.reshape(label.corners, (4, 2))
