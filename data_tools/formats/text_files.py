"""Tells DOTA's and YOLO's label files from each other and from other text, by their first rows."""

import re
from collections.abc import Sequence
from pathlib import Path

from data_tools.files.texts import is_number
from data_tools.formats.folder import COMPANIONS, Folder
from data_tools.formats.layouts import by_parent, tokens
from data_tools.formats.split_lists import IMAGE_SETS

DOTA_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:(.*)", re.IGNORECASE)
# YOLO's corners may overhang the image, but not by as much as a pixel coordinate would.
LARGEST_SHARE = 3.0

# Folders of DOTA's downloads whose files look like rotated labels, but hold horizontal boxes.
_HORIZONTAL = frozenset({"hbb", "task2", "reclabeltxt"})
_RESULTS = re.compile(r"task[12]_.*", re.IGNORECASE)


def text_labels(folder: Folder, kind: str) -> list[Path]:
    """The files whose first row is one of ``dota`` or of ``yolo``."""
    return [file for file in _candidates(folder) if kind in _kinds(_first_row(folder, file))]


def with_unclear(folder: Folder, files: Sequence[Path]) -> list[Path]:
    """The label files, and those that belong with them although they are empty or start with a malformed row."""
    parents, stems, known = {file.parent for file in files}, {file.stem for file in files}, set(files)
    unclear = []
    for file in _candidates(folder):
        if file in known or _kinds(row := _first_row(folder, file)):
            continue
        beside_labels = file.parent in parents or not files
        if folder.has_image(file.stem):
            belongs = not row or beside_labels or file.stem not in stems
        else:
            belongs = beside_labels and not COMPANIONS.fullmatch(file.name) and not (row and folder.images)
        unclear += [file] * belongs
    folder.claim(unclear)
    return sorted([*files, *unclear]) if unclear else list(files)


def _candidates(folder: Folder) -> list[Path]:
    files = []
    for parent, inside in by_parent(folder.with_suffix(".txt")).items():
        names = folder.folders_of(inside[0])[1:]
        if _HORIZONTAL.intersection(word for name in names for word in tokens(name)):
            folder.pass_over(inside, "folders of upright labels, skipped", parent)
        elif "meta" in names and not any(_has_objects(folder, file) for file in inside):
            folder.pass_over(inside)
        elif IMAGE_SETS not in names:
            files += [file for file in inside if not _RESULTS.fullmatch(file.name) or folder.has_image(file.stem)]
    return sorted(files, key=lambda file: file.parts)


def _has_objects(folder: Folder, file: Path) -> bool:
    """The files in DOTA's ``meta`` folders have only a header."""
    return any(_kinds(row) and not DOTA_HEADER.match(row) for row in folder.head(file).splitlines())


def _first_row(folder: Folder, file: Path) -> str:
    return folder.head(file).lstrip().replace("\r", "\n").partition("\n")[0]


def _kinds(row: str) -> tuple[str, ...]:
    if DOTA_HEADER.match(row):
        return ("dota",)
    fields = row.split(None, 10)[:10]
    numbers = [float(field) for field in fields if is_number(field)]
    if len(numbers) == len(fields) >= 5 and max(map(abs, numbers[1:])) <= LARGEST_SHARE:
        return ("yolo",)
    if len(fields) < 9 or not all(map(is_number, fields[:8])):
        return ()
    # Of nine numbers in pixels, either the first or the last may be the class.
    if len(numbers) == len(fields) == 9 and fields[0].isdecimal():
        return ("dota", "yolo") if fields[8].isdecimal() else ("yolo",)
    return ("dota",)
