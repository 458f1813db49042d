"""DOTA's result files, one a class.

A Task 1 row is ``scene score x1 y1 ... x4 y4``, and a Task 2 row ``scene score xmin ymin xmax ymax``.
"""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from data_tools.boxes import Floats, Ints
from data_tools.detections import Detections
from data_tools.errors import InputError, missing
from data_tools.files import ledger
from data_tools.files.names import escape
from data_tools.files.texts import parse_numbers, read_text
from data_tools.limits import LARGEST_COORDINATE, RESULTS_BYTES

TASK1_FILE = re.compile(r"task1_(.+)\.txt", re.IGNORECASE)


class Rows(NamedTuple):
    """The detections of many scenes: the scenes' names, the index of each detection's scene, and the detections."""

    scenes: list[str]
    owners: Ints
    found: Detections

    @classmethod
    def of(cls, scenes: Mapping[str, Detections], classes: tuple[str, ...]) -> Rows:
        """The inverse of ``by_scene``."""
        owners = np.repeat(np.arange(len(scenes)), [len(found) for found in scenes.values()])
        return cls(list(scenes), owners, Detections.joined(list(scenes.values()), classes))

    def by_scene(self) -> dict[str, Detections]:
        """Each scene's detections, by its name."""
        parts = np.split(np.argsort(self.owners, kind="stable"), np.bincount(self.owners).cumsum())
        return {name: self.found[part] for name, part in zip(self.scenes, parts, strict=False)}


def read_task1(folder: Path) -> Rows:
    """The rows of a folder of ``Task1_<class>.txt`` files."""
    if not folder.is_dir():
        raise missing(folder, "folder")
    files = {unquote(match[1]): file for file in sorted(folder.iterdir()) if (match := TASK1_FILE.fullmatch(file.name))}
    if not files:
        raise InputError(f"{folder}: has no Task1_<class>.txt files; tfrsdet predict writes them with --format dota")
    names, tables = zip(*map(_read_file, files.values()), strict=True)
    table = np.concatenate(tables)
    labels = np.repeat(np.arange(len(files)), [len(rows) for rows in tables])
    scenes: dict[str, int] = {}
    owners = np.array([scenes.setdefault(name, len(scenes)) for column in names for name in column], np.int64)
    return Rows(list(scenes), owners, Detections(table[:, 1:].reshape(-1, 4, 2), table[:, 0], labels, tuple(files)))


def _read_file(file: Path) -> tuple[list[str], Floats]:
    """Rows are split from the right, because a scene's name may hold spaces."""
    lines = read_text(file, RESULTS_BYTES).split("\n")
    rows = list(filter(None, map(str.strip, lines)))
    if not rows:
        return [], np.empty((0, 9))
    with suppress(ValueError):
        # Taking the name's last word too makes a row without a name an error.
        table = np.loadtxt(rows, [("", "U1"), ("numbers", float, 9)], None, usecols=range(-10, 0), ndmin=1)["numbers"]
        if (np.abs(table) < LARGEST_COORDINATE).all():
            return [row.rsplit(None, 9)[0] for row in rows], table
    for number, line in enumerate(lines, 1):
        if len(fields := line.rsplit(None, 9)) not in (0, 10):
            raise InputError(f"{file}:{number}: expected 'scene score x1 y1 ... x4 y4', but found {len(fields)} fields")
        parse_numbers(fields[1:], f"{file}:{number}")
    raise InputError(f"{file}: expected rows of 'scene score x1 y1 ... x4 y4'")


def file_names(task: int, classes: Sequence[str]) -> list[str]:
    """A task's text file for each class, and then its archive."""
    return [*(f"Task{task}_{escape(name)}.txt" for name in classes), f"Task{task}.zip"]


def written_in(folder: Path) -> list[Path]:
    """The files of any task and classes that we wrote into a folder."""
    return [path for path in ledger.written_in(folder) if re.fullmatch(r"Task[12](_.+\.txt|\.zip)", path.name)]


def write(folder: Path, task_numbers: Iterable[int], rows: Rows) -> None:
    """Writes the files of these tasks."""
    for task in task_numbers:
        for name, content in to_files(task, rows):
            ledger.write(folder / name, content)


def to_files(task: int, rows: Rows) -> Iterator[tuple[str, bytes]]:
    """The names and contents of a task's files. The archive is as the DOTA server takes it: flat, with every class."""
    *names, archive_name = file_names(task, rows.found.classes)
    corners, scenes = rows.found.polygons, np.array(rows.scenes, object)[rows.owners]
    table = corners.reshape(-1, 8) if task == 1 else np.hstack([corners.min(1), corners.max(1)])
    pattern, buffer = "%s %.8g" + " %.2f" * table.shape[1] + "\n", io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, ThreadPoolExecutor(1) as compressor:
        compressed = []
        for label, name in enumerate(names):
            chosen = rows.found.labels == label
            fields = np.column_stack([scenes[chosen], rows.found.scores[chosen], table[chosen]])
            content = (pattern * len(fields) % tuple(fields.ravel().tolist())).encode()
            # A bare ZipInfo has a fixed date, so that equal results give equal bytes.
            compressed.append(
                compressor.submit(archive.writestr, zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
            )
            yield name, content
        for entry in compressed:
            entry.result()
    yield archive_name, buffer.getvalue()
