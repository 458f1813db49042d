"""Text files that list the images of a split: VOC's ``ImageSets``, or a loose ``train.txt`` and ``val.txt``."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from data_tools.dataset import NO_SPLIT, split_named
from data_tools.errors import InputError
from data_tools.files.listing import IMAGE_SUFFIXES
from data_tools.files.names import folded
from data_tools.files.texts import read_rows
from data_tools.formats.layouts import Names, end_alike, place_of, starts_with

IMAGE_SETS = "imagesets"
_LIST_FOLDERS = (IMAGE_SETS, "splits", "split", "lists")


class _Entry(NamedTuple):
    place: Names
    split: str
    trainval: bool
    where: str


def stated_path(text: str) -> tuple[Names, str, str]:
    """The folders, stem and name of an image's path as a file states it, with either slash and perhaps no suffix."""
    *folders, name = text.strip().replace("\\", "/").split("/")
    stem, dot, suffix = name.rpartition(".")
    return tuple(folders), stem if (dot + suffix).lower() in IMAGE_SUFFIXES else name, name


class SplitLists:
    """Lists, each of which speaks for the folder that it belongs to. ``files`` gives the folders that each is in."""

    def __init__(self, files: Mapping[Path, Names]) -> None:
        self.entries: dict[Names, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
        for file, folders in files.items():
            end = next((index for index, name in enumerate(folders) if name in _LIST_FOLDERS), len(folders))
            split, trainval = split_named(file.stem), "trainval" in file.stem.casefold()
            for line, row in read_rows(file):
                inner, stem, _ = stated_path(row)
                entry = _Entry(place_of(inner), split, trainval, f"{file}:{line}")
                self.entries[place_of(folders[:end])][folded(stem)].append(entry)

    def scope_of(self, place: Names) -> Names | None:
        """The innermost place with lists that this one is in."""
        return max((scope for scope in self.entries if starts_with(place, scope)), key=len, default=None)

    def split_of(self, place: Names, stem: str) -> str:
        """The split that lists a file. ``trainval.txt`` counts as train for those that no other list has."""
        scope = self.scope_of(place)
        entries = [] if scope is None else self.entries[scope].get(folded(stem), [])
        entries = [entry for entry in entries if end_alike(entry.place, place)] or entries
        entries = [entry for entry in entries if not entry.trainval] or entries
        entries = sorted(entries, key=lambda entry: entry.split != "train")
        for entry in entries:
            if entry.split != entries[0].split:
                raise InputError(
                    f"{entry.where}: {stem} is also listed in {entries[0].split}; an image needs one split"
                )
        return entries[0].split if entries else NO_SPLIT
