"""What stands beside YOLO's label files: a data set's YAML file, as Ultralytics reads it, and files of class names."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from data_tools import limits
from data_tools.dataset import MISSING_IMAGES, NO_SPLIT, class_key, split_named
from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.files.listing import list_files, only_images
from data_tools.files.names import folded
from data_tools.files.texts import read_head, read_rows
from data_tools.files.yaml_texts import read_yaml
from data_tools.formats.folder import YAML_SUFFIXES, Folder
from data_tools.formats.layouts import starts_with, without_splits

_NAMES_FILES = ("classes.txt", "obj.names", "classes.names")
_DESCRIBES_DATA = re.compile(rb"(?m)(^|[{,\r\xbf\xfe])\s*['\"]?(names|nc)['\"]?\s*:")


@dataclass(frozen=True, eq=False)
class Description:
    """A YAML file or a file of names: the class of each number, and the split of each image that it lists.

    Attributes:
        lost: Its paths for train and val that lead nowhere.
    """

    file: Path
    names: dict[int, str]
    splits: dict[Path, str] = field(default_factory=dict)
    lost: Sequence[str] = ()


class Member(NamedTuple):
    """An image of a data set, or None if it is missing, with its label file if it has one."""

    file: Path | None
    image: Path | None
    split: str
    names: dict[int, str]


def yaml_files(folder: Folder) -> list[Path]:
    """The YAML files that describe data: the one that was named, or else all in the folder."""
    if folder.is_yaml:
        return [folder.path]
    files = folder.with_suffix(*YAML_SUFFIXES)
    return [file for file in files if _DESCRIBES_DATA.search(read_head(file, limits.YAML_BYTES).replace(b"\0", b""))]


def members_of(folder: Folder, files: Sequence[Path]) -> list[Member]:
    """The images that YAML files list, and those of the label files that no such list speaks for."""
    descriptions = _descriptions(folder)
    parents = list({file.parent: file for file in files}.values())
    speakers = {file.parent: _speaking_for(folder, file, parents, descriptions) for file in parents}
    listers: dict[Path, tuple[Description, ...]] = {}
    for each in descriptions:
        _check_not_a_copy(folder, each, files)
        listers |= {image: (*listers.get(image, ()), each) for image in each.splits}
    labels = _label_files(folder, listers, files)
    waiting = {folded(image.stem) for image in listers.keys() - labels.keys()}
    names = cache(_agreed_names)
    members = []
    for file in sorted(set(files) - set(labels.values())):
        known = speakers[file.parent]
        nearest = max(known, key=lambda each: (len(each.file.parts), bool(each.splits)), default=None)
        is_ruled = bool(nearest and nearest.splits)
        image = folder.image_for(file) if not is_ruled or folded(file.stem) in waiting else None
        if image in listers and image not in labels:
            labels[image] = file
        elif nearest and is_ruled and nearest.lost:
            raise InputError(f"{nearest.file}: {nearest.lost[0]} leads nowhere, and no other path leads to {file}")
        elif is_ruled or image in listers:
            folder.notes["label files left out, as the YAML file does not lead to them"].append(str(file))
        else:
            split = folder.split_of(file) or (folder.split_of(image) if image else NO_SPLIT)
            members.append(Member(file, image, split, names(tuple(each for each in known if not each.splits))))
    members += _backgrounds(folder, members, listers)
    # Test images that come without any labels are not empty ground.
    labelled = {(each, each.splits[image] == "test") for image in labels for each in listers[image]}
    for image, own in listers.items():
        split = _agreed_split(image, own)
        if label := labels.get(image):
            own += tuple(each for each in speakers.get(label.parent, ()) if not each.splits)
        if (own[0], split == "test") in labelled:
            members.append(Member(label, image, split, names(own)))
    return [member for member in members if member.file or not (member.image and _awaits_review(member.image))]


def _descriptions(folder: Folder) -> list[Description]:
    """Of the YAML file that was named, or else of every YAML file and file of names."""
    descriptions = []
    for file in yaml_files(folder):
        values = read_yaml(file, as_text=True)
        if not (folder.is_yaml or values.keys() & {"names", "nc"}):
            continue
        if "kpt_shape" in values:
            raise InputError(f"{file}: describes key points; export rotated boxes, as YOLO-OBB, or polygons")
        descriptions.append(_describe(folder, file, values))
    if folder.is_yaml and descriptions[0].names:
        return descriptions
    files = [file for file in folder.files if file.name.casefold() in _NAMES_FILES]
    return descriptions + [Description(file, dict(enumerate(row for _, row in read_rows(file)))) for file in files]


def _check_not_a_copy(folder: Folder, description: Description, files: Sequence[Path]) -> None:
    """A copied data set's YAML file may still lead to the original, although the user named the copy's folder."""
    file, images = description.file, description.splits
    leads_away = images and not folder.is_yaml and images.keys().isdisjoint(folder.images)
    if leads_away and any(label.is_relative_to(file.parent) for label in files):
        raise InputError(
            f"{file}: leads to images elsewhere, such as {next(iter(images))}, although its folder has labels too; "
            "give the YAML file as the source to follow it, or correct its 'path'"
        )


def _label_path(image: Path) -> Path:
    """Where Ultralytics finds an image's labels: ``labels`` stands for the last folder that is called ``images``."""
    folders = list(image.parts[-2::-1])
    if "images" in folders:
        folders[folders.index("images")] = "labels"
    return Path(*folders[::-1], f"{image.stem}.txt")


def _label_files(folder: Folder, images: Iterable[Path], files: Sequence[Path]) -> dict[Path, Path]:
    """The label file of each image that has one."""
    inside, known = set(folder.images), set(files)
    files_in = cache(lambda parent: set(list_files(parent)))
    paths = {image: _label_path(image) for image in images}
    return {
        image: path for image, path in paths.items() if path in (known if image in inside else files_in(path.parent))
    }


def _awaits_review(image: Path) -> bool:
    """Whether objects that we predicted stand in the place of an image's labels, so that it is not empty ground."""
    label = _label_path(image)
    return ledger.is_untouched(label) and label.stat().st_size > 0


def _backgrounds(folder: Folder, members: Sequence[Member], listed: Iterable[Path]) -> list[Member]:
    """The images without a label file in the folders of images with one."""
    names = {member.image.parent: member.names for member in members if member.image}
    taken = {*listed, *(member.image for member in members)}
    images = [image for image in folder.images if image not in taken and image.parent in names]
    return [Member(None, image, folder.split_of(image), names[image.parent]) for image in images]


def _speaking_for(
    folder: Folder, label: Path, others: Sequence[Path], known: Sequence[Description]
) -> list[Description]:
    """The descriptions in the folders above a label file, or else those that are as near to it as to the others."""
    above = [each for each in known if label.is_relative_to(each.file.parent)]
    if above or not known:
        return above
    own, *sites = (without_splits(folder.place_of(file)) for file in (label, *others))
    near = []
    for each in known:
        scope = without_splits(folder.place_of(each.file))
        while not any(starts_with(site, scope) for site in (own, *sites)):
            scope = scope[:-1]
        near += [each] * starts_with(own, scope)
    return near


def _agreed_names(descriptions: Iterable[Description]) -> dict[int, str]:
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
    return {number: first[number].names[number] for number in sorted(first)}


def _agreed_split(image: Path, descriptions: Sequence[Description]) -> str:
    files = {each.splits[image]: each.file for each in descriptions if each.splits[image]}
    if len(files) > 1:
        claims = " and ".join(f"{split} by {file}" for split, file in files.items())
        raise InputError(f"{image}: is listed in {claims}; give one of the YAML files as the source")
    return next(iter(files), NO_SPLIT)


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


def _describe(folder: Folder, file: Path, values: dict[str, Any]) -> Description:
    """An image that is listed twice is held out. A val that only repeats train counts as no val."""
    values = {"val": values.get("validation", "")} | values
    entries = {split: _entries(file, split, values.get(split, "")) for split in ("train", "test", "val")}
    here = file.parent
    # Ultralytics takes a relative path from the working folder, or from a folder of data sets that is usually near.
    starts = (here, Path(), here / "datasets", here / ".." / "datasets")
    roots = [start / path for path in _entries(file, "path", values.get("path", "")) for start in starts]
    every = [entry for listed in entries.values() for entry in listed]
    root = next((root for root in roots if any(_find(entry, [root]) for entry in every)), here)
    images: dict[str, list[Path]] = {split: [] for split in entries}
    lost: list[str] = []
    for split, listed in entries.items():
        for entry in listed:
            found = _find(entry, [root])
            if found is None:
                folder.notes["paths in a YAML file that lead nowhere"].append(f"{file}: {split}: {entry}")
                if split != "test":
                    lost.append(f"'{split}: {entry}'")
            elif found.resolve() in here.resolve().parents:
                raise InputError(
                    f"{file}: {split!r} leads to {found.resolve()}, above the data set; name a folder of images"
                )
            else:
                images[split] += only_images(list_files(found)) if found.is_dir() else _listed(folder, found, root)
    resolved = cache(Path.resolve)
    own = {resolved(image.parent) / image.name: image for image in folder.images}
    for listed_images in images.values():
        listed_images[:] = [own.get(resolved(image.parent) / image.name, image) for image in listed_images]
    if set(images["val"]) == set(images["train"]):
        images["val"] = []
    held_out = {*images["val"], *images["test"]}
    folder.notes["images listed in train and held out too, so not trained on"] += [
        str(image) for image in images["train"] if image in held_out
    ]
    splits = {image: split if held_out else NO_SPLIT for split, listed in images.items() for image in listed}
    return Description(file, _names(file, values), splits, lost)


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
