"""The JSON files that ``predict`` writes, one a scene."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pydantic

from data_tools.errors import InputError
from data_tools.files.texts import read_json
from data_tools.formats.json_files import Part, validated
from data_tools.limits import LARGEST_COORDINATE
from data_tools.results.readers.gathering import Gathering
from data_tools.results.tables import JSON_VERSION

_Coordinate = Annotated[float, pydantic.Field(gt=-LARGEST_COORDINATE, lt=LARGEST_COORDINATE)]


class _Object(Part):
    name: str = pydantic.Field(alias="class")
    score: float
    polygon: list[tuple[_Coordinate, _Coordinate]] = pydantic.Field(min_length=4, max_length=4)
    heading: float | None = None


class _File(Part):
    version: int = JSON_VERSION
    image: str = ""
    classes: tuple[str, ...] = ()
    detections: list[_Object]


def read(files: list[Path], gathering: Gathering) -> None:
    """A file belongs to the scene of the image that it states, or else to that of its own name."""
    for file in files:
        content = validated(_File, read_json(file), file, "a JSON file of tfrsdet predict")
        if content.version > JSON_VERSION:
            raise InputError(f"{file}: was written by a later release of tfrsdet; upgrade to read it")
        gathering.declare(content.classes, file)
        if (index := gathering.scene_named(file.stem, content.image)) is not None:
            objects = content.detections
            polygons = np.reshape([each.polygon for each in objects], (-1, 4, 2))
            scores, headings = np.array([(each.score, each.heading) for each in objects], float).reshape(-1, 2).T
            gathering.add(index, file, polygons, scores, [each.name for each in objects], headings)
    gathering.note_scenes_without_a_file()
