"""DOTA's result files, one a class.

A Task 1 row is ``scene score x1 y1 ... x4 y4``, and a Task 2 row ``scene score xmin ymin xmax ymax``.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from data_tools.boxes import Floats
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.files import read_rows
from data_tools.formats.folder import LARGEST_COORDINATE, parse_numbers
from data_tools.names import escape

_TASK1_FILE = re.compile(r"task1_(.+)\.txt", re.IGNORECASE)


def read_task1(folder: Path) -> tuple[tuple[str, ...], dict[str, Detections]]:
    """The classes of a folder of ``Task1_<class>.txt`` files, and the detections by scene name."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    files = {
        unquote(match[1]): file for file in sorted(folder.iterdir()) if (match := _TASK1_FILE.fullmatch(file.name))
    }
    if not files:
        raise InputError(f"{folder}: has no Task1_<class>.txt files; tfrsdet predict writes them with --format dota")
    names, tables = zip(*map(_read_rows, files.values()), strict=True)
    table = np.concatenate(tables)
    labels = np.repeat(np.arange(len(files)), [len(rows) for rows in tables])
    found = Detections(table[:, 1:].reshape(-1, 4, 2), table[:, 0], labels, tuple(files))
    rows_of = defaultdict(list)
    for index, name in enumerate(name for column in names for name in column):
        rows_of[name].append(index)
    return found.classes, {name: found[np.array(rows)] for name, rows in rows_of.items()}


def _read_rows(file: Path) -> tuple[list[str], Floats]:
    # Split from the right, because a scene's name may hold spaces.
    rows = {line: row.rsplit(None, 9) for line, row in read_rows(file)}
    try:
        table = np.array([fields[1:] for fields in rows.values()], np.float64).reshape(len(rows), 9)
        if (np.abs(table) < LARGEST_COORDINATE).all():
            return [fields[0] for fields in rows.values()], table
    except ValueError:
        pass
    for line, fields in rows.items():
        if len(fields) != 10:
            raise InputError(f"{file}:{line}: expected 'scene score x1 y1 ... x4 y4', but found {len(fields)} fields")
        parse_numbers(fields[1:], f"{file}:{line}")
    raise InputError(f"{file}: expected rows of 'scene score x1 y1 ... x4 y4'")


def file_names(task: int, classes: Sequence[str]) -> list[str]:
    """A task's text file for each class, and then its archive."""
    return [*(f"Task{task}_{escape(name)}.txt" for name in classes), f"Task{task}.zip"]


def to_files(task: int, classes: Sequence[str], scenes: Mapping[str, Detections]) -> Iterator[tuple[str, bytes]]:
    """The names and contents of a task's files. The archive is as the DOTA server takes it: flat, with every class."""
    *names, archive_name = file_names(task, classes)
    rows: list[list[str]] = [[] for _ in classes]
    for scene, found in scenes.items():
        corners = found.polygons
        table = corners.reshape(-1, 8) if task == 1 else np.hstack([corners.min(1), corners.max(1)])
        pattern = " %.2f" * table.shape[1] + "\n"
        for label, score, row in zip(found.labels.tolist(), found.scores.tolist(), table.tolist(), strict=True):
            rows[label].append(f"{scene} {score:.8g}" + pattern % tuple(row))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, lines in zip(names, rows, strict=True):
            content = "".join(lines).encode()
            # A bare ZipInfo has a fixed date, so that equal results give equal bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
            yield name, content
    yield archive_name, buffer.getvalue()
