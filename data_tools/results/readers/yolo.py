"""What Ultralytics writes with ``save_txt=True, save_conf=True``: a file for each image in which it found something.

A row is a class number, then shares of the image's sides, then the score. The shares are the four corners of a rotated
box, the points of a segment, or a horizontal box as ``cx cy w h``.
"""

from pathlib import Path

import numpy as np

from data_tools.boxes import Floats, smallest_rectangle, to_polygons
from data_tools.errors import InputError
from data_tools.files.texts import parse_numbers, read_rows
from data_tools.formats.text_files import LARGEST_SHARE
from data_tools.results.readers.gathering import HORIZONTAL_ONLY, Gathering, listed_names, unknown_number, yolo_names


def read(files: list[Path], gathering: Gathering) -> None:
    """Classes are named by a ``classes.txt`` beside the files, or else numbered as in YOLO labels."""
    listed = listed_names(files[0].parent)
    gathering.declare(listed.values(), files[0].parent)
    for file in files:
        if (index := gathering.scene_named(file.stem)) is None:
            continue
        names = listed or yolo_names(gathering.scenes[index])
        gathering.declare(names.values(), file)
        rows = [_parse(row, f"{file}:{line}", names) for line, row in read_rows(file)]
        with gathering.open(index, file) as raster:
            polygons = np.reshape([_corners(row[1:-1], raster.size) for row in rows], (-1, 4, 2))
        if rows and all(len(row) == 6 for row in rows):
            gathering.notes[HORIZONTAL_ONLY].append(str(file))
        gathering.add(index, file, polygons, np.array([row[-1] for row in rows]), [names[int(row[0])] for row in rows])


def _parse(row: str, where: str, names: dict[int, str]) -> list[float]:
    numbers = parse_numbers(row.split(), where)
    if len(numbers) < 6 or len(numbers) % 2 or not 0 <= numbers[-1] <= 1:
        raise InputError(
            f"{where}: expected 'class x1 y1 ... x4 y4 score', but found {row[:100]!r}. AP needs scores, "
            "which Ultralytics writes with save_conf=True, and tfrsdet predict with --format json"
        )
    if numbers[0] not in names:
        raise unknown_number(where, f"{numbers[0]:g}", names)
    if max(map(abs, numbers[1:-1])) > LARGEST_SHARE:
        raise InputError(f"{where}: YOLO coordinates run from 0 to 1, but these look like pixels")
    return numbers


def _corners(shares: list[float], size: tuple[int, int]) -> Floats:
    points: Floats = np.reshape(shares, (-1, 2)) * size
    if len(points) == 2:
        return np.asarray(to_polygons([*points.ravel(), 0])[0])
    return points if len(points) == 4 else smallest_rectangle(points)
