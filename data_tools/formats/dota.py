"""DOTA's label files, ``x1 y1 ... x4 y4 class difficult``: the downloads, Roboflow's export, or a bare folder."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_tools.dataset import MISSING_IMAGES, Dataset, Scene
from data_tools.errors import InputError
from data_tools.files.texts import is_number, parse_numbers, read_rows
from data_tools.files.writing import write_text
from data_tools.formats.folder import Folder, Label
from data_tools.formats.layouts import by_parent
from data_tools.formats.text_files import DOTA_HEADER, text_labels, with_unclear

# The flag of a box that a tool cut or drew anew, so that its first edge is no longer the front.
_REDRAWN = 2
_VERSION = re.compile(r"(?:dota|labeltxt)[-_ ]?v?(1\.0|1\.5|2\.0)")


def recognise(folder: Folder) -> list[Path]:
    """The text files that start with a DOTA header or row."""
    return text_labels(folder, "dota")


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Reads one version of the labels: the one asked for, or else the oldest, which most published figures use."""
    versions: dict[str, list[Path]] = defaultdict(list)
    for inside in by_parent(with_unclear(folder, files)).values():
        stated = _VERSION.findall("/".join(folder.folders_of(inside[0])))
        versions[stated[-1] if stated else "plain"] += inside
    if len(versions) > 1 and "plain" in versions:  # v1.0's archive is called just labelTxt.
        versions["1.0"] += versions.pop("plain")
    names = sorted(versions)
    if not names:
        return folder.source("DOTA labels", [])
    chosen = (folder.options.labels or names[0]).removeprefix("v")
    if chosen not in versions:
        raise InputError(f"{folder.path}: has no DOTA labels of version {chosen}, only {', '.join(names)}")
    description = "DOTA labels, no version stated" if chosen == "plain" else f"DOTA v{chosen} labels"
    if others := [name for name in names if name != chosen]:
        description += f" (also here: {', '.join(others)}; choose with --labels)"

    scenes: dict[tuple[str, Path | str], tuple[Path, Scene]] = {}
    for file in versions[chosen]:
        scene = _read_scene(folder, file)
        first, twin = scenes.setdefault((scene.split, scene.image or scene.name), (file, scene))
        if twin.classes != scene.classes or not np.array_equal(twin.polygons, scene.polygons):
            raise InputError(f"{file}: labels the same image as {first}, but differently; keep one of them")
    if chosen == "2.0" and folder.notes[MISSING_IMAGES]:
        description += "; v2.0 also needs the images of v1.0"
    return folder.source(description, [scene for _, scene in scenes.values()])


def _read_scene(folder: Folder, file: Path) -> Scene:
    labels, resolution, path = [], None, str(file)
    for line, row in read_rows(file):
        if not (header := DOTA_HEADER.match(row)):
            labels.append(_parse_row(row, f"{path}:{line}"))
        elif header[1].lower() == "gsd" and is_number(header[2]) and float(header[2]) > 0:
            resolution = float(header[2])
    return replace(
        folder.scene(file.stem, folder.split_of(file), folder.image_for(file), labels), resolution=resolution
    )


def _parse_row(row: str, where: str) -> Label:
    fields = row.split()
    words, flag = (fields[8:-1], fields[-1]) if len(fields) > 9 else (fields[8:], "0")
    if not words or not flag.isdecimal() or (len(words) > 1 and any(map(is_number, words))):
        raise InputError(f"{where}: expected 'x1 y1 x2 y2 x3 y3 x4 y4 class difficult', but found {row[:100]!r}")
    return Label(parse_numbers(fields[:8], where), " ".join(words), int(flag) > 0, where, front=int(flag) < _REDRAWN)


def write_labels(path: Path, scene: Scene) -> None:
    """Writes a scene's objects as a DOTA label file."""
    rows = [
        " ".join([*(f"{value:.2f}" for value in polygon.ravel()), name, str(int(difficult))]) + "\n"
        for polygon, name, difficult in zip(scene.polygons, scene.classes, scene.difficult, strict=True)
    ]
    write_text(path, "".join(rows))
