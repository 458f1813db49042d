"""One image's detections as JSON and as CSV."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from data_tools.detections import Detections
from data_tools.raster.georeference import Georeference
from data_tools.results.maps import ground_measures, with_nulls

JSON_VERSION = 1
_PIXEL_COLUMNS = ["cx", "cy", "w", "h", "angle", *(f"{axis}{corner}" for corner in "1234" for axis in "xy")]


def to_json(found: Detections, image: str, size: tuple[int, int]) -> str:
    """The image's name and size, the model's classes, and each object's class, score, box, corners and heading."""
    header = {"version": JSON_VERSION, "image": image, "width": size[0], "height": size[1], "classes": found.classes}
    columns = {"score": found.scores.round(4), "box": _rounded_boxes(found), "polygon": found.polygons.round(2)}
    lists = {"class": found.names, **{key: with_nulls(values) for key, values in (columns | _headings(found)).items()}}
    rows = (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
    objects = map(json.JSONEncoder(ensure_ascii=False).encode, rows)
    return json.dumps(header, ensure_ascii=False)[:-1] + ', "detections": [\n' + ",\n".join(objects) + "\n]}\n"


def to_csv(found: Detections, image: str, place: Georeference | None) -> str:
    """A row an object. A georeferenced scene's rows also have the centre's place and the measures on the ground."""
    columns = csv_columns(found, image, place)
    return csv_text([list(columns), *zip(*columns.values(), strict=True)])


def csv_columns(found: Detections, image: str, place: Georeference | None) -> dict[str, list[Any]]:
    """The columns of ``to_csv``."""
    pixels = np.hstack([_rounded_boxes(found), found.polygons.reshape(-1, 8).round(2)])
    columns = {"score": found.scores.round(4), **dict(zip(_PIXEL_COLUMNS, pixels.T, strict=True))}
    if place:
        longitude, latitude = place.to_lonlat(found.polygons.mean(1)).round(8).T
        columns |= {
            "longitude": longitude,
            "latitude": latitude,
            **ground_measures(found, place.to_lonlat(found.polygons)),
        }
    names = np.array(list(map(as_text, found.classes)), object)[found.labels]
    numbers = {name: with_nulls(values) for name, values in (columns | _headings(found)).items()}
    return {"image": [as_text(image)] * len(found), "class": names.tolist(), **numbers}


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Rows as CSV. A user's names must have gone through ``as_text``."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _rounded_boxes(found: Detections) -> np.ndarray:
    boxes = found.boxes.round(2)
    boxes[boxes[:, 4] == 90, 4] = -90
    return boxes


def _headings(found: Detections) -> dict[str, np.ndarray]:
    return {"heading": found.headings.round(2) % 360} if found.heading_classes else {}


def as_text(name: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
