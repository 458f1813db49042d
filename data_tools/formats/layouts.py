"""What the names of a data set's folders say: which split they hold, which go together, and which are copies."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from data_tools.dataset import NO_SPLIT, split_and_rest, split_named, words_of
from data_tools.files.names import folded

Names = tuple[str, ...]

# Words that say what kind of file a folder holds, and not of which ground. DroneVehicle joins them to its splits.
_KINDS = re.compile(
    r"(?<![^\W\d_])(label(s|txt|xml)?|ann(s|os?|otations?)?|(jpeg|all)?images?|imgs?|(geo)?json|xml|txt|fulldataset)"
    r"(?![^\W\d_])|(?:(?<=train)|(?<=val)|(?<=test))(img|label)"
)
# A folder that a published data set fills with a second copy, and the folder beside it that is read instead.
_COPIES = {
    "fulldataset": "train|test",  # HRSC2016
    "horizontal bounding boxes": "oriented bounding boxes",  # DIOR
    "(train|val|test)_original": "train|val|test",  # Ultralytics' DOTA
    "annswoignore": "annotations",  # SODA-A
    "coco_(format|style)": "voc_(format|style)",  # ShipRSImageNet and SSDD
    "(bbox|pseg|bbox_rbox_pseg)_ssdd": "rbox_ssdd",
    "annotations_(train|test|test_inshore|test_offshore)": "annotations",
    r"jpegimages_(train|test|test_inshore|test_offshore|\w+_gt\w*)": "jpegimages",
}


class Location(NamedTuple):
    """A folder of a source: the lower-case names that lead to it, the split that they name, and its place."""

    names: Names = ()
    split: str = NO_SPLIT
    place: Names = ()


def locate(files: Sequence[Path], root: Path, image_root: Path) -> dict[Path, Location]:
    """The location of each file, which is below one of the two roots."""
    groups = by_parent(files)
    paths = {each: each.relative_to(root if each.is_relative_to(root) else image_root).parts for each in groups}
    splits = folder_splits(paths.values())
    locations = {
        each: Location(tuple(map(folded, names)), splits[names], place_of(names)) for each, names in paths.items()
    }
    return {file: locations[parent] for parent, inside in groups.items() for file in inside}


def images_beside(labels: Path) -> Path:
    """The folder of images that goes with a folder of labels such as ``val/labelTxt``, or else that folder itself."""
    if not re.match(
        r"(label(s|txt|xml)?|ann(s|os?|otations?)?|geojson)(?![^\W\d_])", labels.resolve().name, re.IGNORECASE
    ):
        return labels
    siblings = (labels.resolve().parent / name for name in ("images", "JPEGImages", "AllImages"))
    return next((folder for folder in siblings if folder.is_dir()), labels)


def tokens(name: str) -> Names:
    """The runs of letters and digits in a name, in lower case."""
    return tuple(re.findall(r"[^\W_]+", folded(name)))


def place_of(folders: Iterable[str]) -> Names:
    """Nested folders without the words for kinds of file, so that ``Kiel/labels`` and ``images/Kiel`` are one place."""
    return tuple(filter(None, ("_".join(tokens(_KINDS.sub(" ", folded(name)))) for name in folders)))


def without_splits(place: Names) -> Names:
    """A place without its folders that name a split."""
    return tuple(name for name in place if not split_named(name))


def starts_with(names: Names, start: Names) -> bool:
    """Whether a folder is at or below another."""
    return names[: len(start)] == start


def common_start(first: Sequence[str], second: Sequence[str]) -> int:
    """How many names two paths start with in common."""
    return len(list(takewhile(bool, map(str.__eq__, first, second, strict=False))))


def end_alike(first: Names, second: Names) -> bool:
    """Whether one place could be the other, seen from further up."""
    return all(map(str.__eq__, reversed(first), reversed(second), strict=False))


def splits_among(siblings: Collection[str]) -> dict[str, str]:
    """The split that each of some names stands for. ``train_harbour`` is one only if the others show that.

    ``val_harbour`` or ``val`` beside it does, and so do siblings that all name a split, with train and val among them.
    """
    parsed = {name: split_and_rest(name) for name in siblings}
    named = {split for split, _ in parsed.values()}
    all_count = any(map(split_named, siblings)) or (NO_SPLIT not in named and {"train", "val"} <= named)
    alike: dict[Names, set[str]] = defaultdict(set)
    for split, rest in parsed.values():
        alike[rest].add(split)
    paired = {rest for rest, splits in alike.items() if len(splits) > 1 and splits != {NO_SPLIT, "train"}}
    return {name: split if all_count or rest in paired else NO_SPLIT for name, (split, rest) in parsed.items()}


def final_split(name: str) -> str:
    """The split that a name's last word stands for."""
    return split_named("".join(words_of(name)[-1:]))


def folder_splits(paths: Collection[Names]) -> dict[Names, str]:
    """For each path of nested folders, the split of the innermost that plainly names one, or else of any that does."""
    children: dict[Names, set[str]] = defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path):
            children[path[:depth]].add(name)
    named = {
        (*parent, name): split for parent, names in children.items() for name, split in splits_among(names).items()
    }
    splits = {}
    for path in paths:
        inner_first = [*map(split_named, path[::-1]), *(named[path[:end]] for end in range(len(path), 0, -1))]
        splits[path] = next(filter(None, inner_first), NO_SPLIT)
    return splits


def by_parent(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """The files in each folder."""
    groups: dict[Names, list[Path]] = defaultdict(list)
    for file in files:
        groups[file.parts[:-1]].append(file)
    return {Path(*parts): inside for parts, inside in groups.items()}


def copies_among(files: Sequence[Path]) -> dict[Path, Path]:
    """The files that repeat others, each with the folder of copies that it is in."""
    below: dict[Path, list[Path]] = defaultdict(list)
    for parent, inside in by_parent(files).items():
        for folder in (parent, *parent.parents):
            below[folder] += inside
    copies: dict[Path, Path] = {}
    for folder, inside in below.items():
        name = folder.name.casefold()
        for original in (original for pattern, original in _COPIES.items() if re.fullmatch(pattern, name)):
            beside = [each for each in below if each.parent == folder.parent]
            stems = {f.stem for each in beside if re.fullmatch(original, each.name.casefold()) for f in below[each]}
            # One COCO file repeats many VOC files, whatever it is called.
            copies |= {file: folder for file in inside if file.stem in stems or (stems and name.startswith("coco_"))}
    return copies
