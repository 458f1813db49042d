"""What stands beside YOLO's label files: a data set's YAML file, as Ultralytics reads it, and files of class names."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from data_tools import limits
from data_tools.errors import InputError
from data_tools.formats.folder import YAML_SUFFIXES, Folder
from data_tools.formats.layouts import starts_with, without_splits
from data_tools.listing import list_files, only_images
from data_tools.scenes import MISSING_IMAGES, NO_SPLIT, class_key, split_named
from data_tools.texts import read_bytes, read_rows
from data_tools.yaml_texts import read_yaml

NAMES_FILES = ("classes.txt", "obj.names", "classes.names")
_DESCRIBES_DATA = re.compile(rb"(?m)(^|[{,\r]|\xbf)\s*['\"]?(names|nc)['\"]?\s*:")


@dataclass(frozen=True, eq=False)
class Description:
    """A YAML file or a file of names: the class of each number, and the split of each image that it lists."""

    file: Path
    names: dict[int, str]
    splits: dict[Path, str] = field(default_factory=dict)


def yaml_files(folder: Folder) -> list[Path]:
    """The YAML files that describe data: the one that was named, or else all in the folder."""
    files = folder.with_suffix(*YAML_SUFFIXES) if folder.path.is_dir() else [folder.path]
    return [
        file
        for file in files
        if file.suffix.lower() in YAML_SUFFIXES
        and _DESCRIBES_DATA.search(read_bytes(file, limits.YAML_BYTES).replace(b"\0", b"").lstrip(b"\xff\xfe"))
    ]


def read_description(folder: Folder, file: Path) -> Description:
    """Reads a YAML file and the lists that it names, or a file with one class name a row."""
    if file.suffix.lower() not in YAML_SUFFIXES:
        return Description(file, dict(enumerate(row for _, row in read_rows(file))))
    values = read_yaml(file, as_text=True)
    if "kpt_shape" in values:
        raise InputError(f"{file}: describes key points; export rotated boxes, as YOLO-OBB, or polygons")
    return Description(file, _names(file, values), _splits(folder, file, values))


def label_file_of(image: Path) -> Path:
    """Where Ultralytics looks: ``labels`` stands for the last folder that is called ``images``."""
    folders = list(image.parts[-2::-1])
    if "images" in folders:
        folders[folders.index("images")] = "labels"
    return Path(*folders[::-1], f"{image.stem}.txt")


def speaking_for(folder: Folder, label: Path, others: Sequence[Path], known: Sequence[Description]) -> list[Description]:
    """The descriptions in the folders above a label file, or else those that are as near to it as to the others."""
    if above := [each for each in known if label.is_relative_to(each.file.parent)]:
        return above
    own, *sites = (without_splits(folder.place_of(file)) for file in (label, *others))
    near = []
    for each in known:
        scope = without_splits(folder.place_of(each.file))
        while not any(starts_with(site, scope) for site in (own, *sites)):
            scope = scope[:-1]
        near += [each] * starts_with(own, scope)
    return near


def agreed_names(descriptions: Iterable[Description]) -> dict[int, str]:
    """The classes that some descriptions name, unless two of them disagree."""
    first: dict[int, Description] = {}
    for each in descriptions:
        for number, name in each.names.items():
            other = first.setdefault(number, each)
            if class_key(other.names[number]) != class_key(name):
                raise InputError(
                    f"{other.file} calls class {number} {other.names[number]!r}, but {each.file} calls it {name!r}; "
                    "give the right YAML file as the source, or remove the wrong file"
                )
    return {number: each.names[number] for number, each in first.items()}


def _names(file: Path, values: dict[str, Any]) -> dict[int, str]:
    names = values.get("names") or []
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ())
    if (names and not pairs) or not all(re.fullmatch("[0-9]{1,9}", str(n)) and isinstance(v, str) for n, v in pairs):
        raise InputError(f"{file}: 'names' must be a list of names, or map class numbers to names")
    if pairs and str(values.get("nc") or len(pairs)) != str(len(pairs)):
        raise InputError(f"{file}: 'nc' is {values['nc']}, but there are {len(pairs)} names")
    return {int(number): name for number, name in pairs}


def _entries(file: Path, key: str, value: Any) -> list[str]:
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) and "\0" not in entry for entry in entries):
        raise InputError(f"{file}: {key!r} must be a path, or a list of paths")
    return [entry.replace("\\", "/") for entry in entries if entry not in ("", "~", "null", "None")]


def _splits(folder: Folder, file: Path, values: dict[str, Any]) -> dict[Path, str]:
    """An image that is listed twice is held out. If val only repeats train, as it does when there is none, it is none."""
    values = {"val": values.get("validation", "")} | values
    entries = {split: _entries(file, split, values.get(split, "")) for split in ("train", "test", "val")}
    here = file.parent
    # Ultralytics takes a relative path from the working folder, or from a folder of data sets that is usually near.
    starts = (here, Path(), here / "datasets", here / ".." / "datasets")
    roots = [start / path for path in _entries(file, "path", values.get("path", "")) for start in starts]
    every = [entry for listed in entries.values() for entry in listed]
    root = next((root for root in roots if any(_find(entry, [root]) for entry in every)), here)
    images: dict[str, list[Path]] = {split: [] for split in entries}
    for split, listed in entries.items():
        for entry in listed:
            if found := _find(entry, [root]):
                images[split] += only_images(list_files(found)) if found.is_dir() else _listed(folder, found, root)
            else:
                folder.notes["paths in a YAML file that lead nowhere"].append(f"{file}: {split}: {entry}")
    if set(images["val"]) == set(images["train"]):
        images["val"] = []
    held_out = {*images["val"], *images["test"]}
    folder.notes["images listed in train and held out too, so not trained on"] += [
        str(image) for image in images["train"] if image in held_out
    ]
    return {image: split if held_out else NO_SPLIT for split, listed in images.items() for image in listed}


def _listed(folder: Folder, file: Path, root: Path) -> list[Path]:
    """The images in a text file of paths."""
    folder.pass_over([file])
    rows = [row.replace("\\", "/") for _, row in read_rows(file)]
    found = [_find(row, [file.parent, root, Path()], [file.parent, root]) for row in rows]
    folder.notes[MISSING_IMAGES] += [f"{row} (in {file})" for row, image in zip(rows, found, strict=True) if not image]
    return only_images(filter(None, found))


def _find(entry: str, starts: Sequence[Path], moved_to: Sequence[Path] | None = None) -> Path | None:
    """A path from one of some folders or, as data sets are moved and Roboflow writes ``../train``, its longest end."""
    parts = Path(entry).parts
    # An end keeps the folder of its split: that "../test/images" is missing does not make "images" the test set.
    last = max((index for index, name in enumerate(parts) if split_named(name)), default=len(parts) - 1)
    ends = [Path(*parts[index:]) for index in range(1, last + 1)]
    paths = [start / entry for start in starts] + [start / end for end in ends for start in moved_to or starts]
    return next(filter(os.path.exists, paths), None)
