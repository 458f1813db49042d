"""Labelled scenes, as every label format is read into them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from data_tools import limits
from data_tools.boxes import Bools, Floats, Ints, Shapes, first_edge_headings
from data_tools.errors import InputError
from data_tools.files.names import folded

NO_SPLIT = ""
MISSING_IMAGES = "missing images"
NAMED_IN_A_NOTE = 8

_SPLIT_WORD = re.compile(r"(?:(train)(?:ing|val)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:set|imgr?|labelr?)?")
# Words that stand beside a split's in the names of files and folders, and say nothing else of the data.
_FILLER = re.compile(
    "(jpeg)?images?|imgs?|label(s|txt)?|ann(s|otations?)?|instances|data(set)?|set|(auto)?split|list|part|tiles|dev|v"
    "|coco|dota|voc|yolo|obb|json|txt|xml"
)


@dataclass(frozen=True)
class Scene:
    """One image and its objects.

    Attributes:
        image: None if it is missing.
        polygons: [n, 4, 2], the labelled quadrilaterals in pixels.
        classes: [n] class names.
        resolution: Metres per pixel, where the labels tell.
        stated_size: The (width, height) that the labels claim for the image.
        area: The part that was labelled, in pixels; None for all of it.
        outlines: [n] shapes that are finer than the quadrilaterals, where the labels have them.
        cutout: Whether the image's transparent pixels are background, rather than missing.
        held_out: Whether ``area`` is a block that was kept from training, although the rest of the image was not.
        fronts: [n], whether a polygon's corners are in the order in which they were drawn, so that the first two may
            be the object's front. None if no polygon's are.
        ignored: [m, 4, 2] regions, such as crowds, that are neither objects nor background.
        labelled: The ``class_key`` of each class that its data set labels, or None for all. Objects of other classes
            may be in the image without a label.
        image_id: In COCO labels.
        class_ids: The class of each id in COCO labels, or of each number in YOLO's, before any renaming.
    """

    name: str
    split: str
    image: Path | None
    polygons: Floats
    classes: tuple[str, ...]
    difficult: Bools
    resolution: float | None = None
    stated_size: tuple[int, int] | None = None
    area: shapely.Geometry | None = None
    outlines: Shapes | None = None
    cutout: bool = False
    held_out: bool = False
    fronts: Bools | None = None
    ignored: Floats = field(default_factory=lambda: np.empty((0, 4, 2)))
    labelled: frozenset[str] | None = None
    image_id: int | str | None = None
    class_ids: Mapping[Any, str] = field(default_factory=dict)

    @property
    def headings(self) -> Floats:
        """[n]: the direction of each object's first edge from its centre, or NaN where that edge means nothing."""
        return np.where(False if self.fronts is None else self.fronts, first_edge_headings(self.polygons), np.nan)

    def labels_all_of(self, classes: Sequence[str]) -> Bools:
        """For each class, whether every object of it in the image has a label."""
        return np.array([self.labelled is None or class_key(name) in self.labelled for name in classes], bool)

    @property
    def shapes(self) -> Shapes:
        """[n]: each object's finest known outline."""
        return np.asarray(shapely.polygons(self.polygons), object) if self.outlines is None else self.outlines

    def keeping(self, mask: Bools) -> Scene:
        """The scene with only the marked objects."""
        if mask.all():
            return self
        classes = tuple(name for name, kept in zip(self.classes, mask, strict=True) if kept)
        outlines, fronts = (None if values is None else values[mask] for values in (self.outlines, self.fronts))
        polygons, difficult = self.polygons[mask], self.difficult[mask]
        return replace(self, polygons=polygons, classes=classes, difficult=difficult, outlines=outlines, fronts=fronts)


class Notes(defaultdict[str, list[str]]):
    """What is suspect or was skipped: each kind of thing, and the files or lines where it was met."""

    def __init__(self, default_factory: Callable[[], list[str]] = list) -> None:
        super().__init__(default_factory)  # Unpickling, in a worker, passes it.

    def lines(self) -> list[str]:
        """One line a kind, naming the first few places."""
        return note_lines(self)

    def missing_images(self) -> str:
        """What to tell a user whose labels have no image at all."""
        return f"the labels' images are missing: {some_of(self[MISSING_IMAGES])}; give their folder with --images"


class Renaming:
    """Old class names and their new ones, however either is spelt."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._new_names: dict[str, str] = {}
        for old, new in pairs:
            check_class_name(new, "--rename")
            if self._new_names.setdefault(class_key(old), new) != new:
                raise InputError(f"--rename: {old!r} is given two new names")
        self._spellings = {class_key(new): new for new in self._new_names.values()}

    def of_labelled(self, name: str) -> str:
        """What becomes of a class of the labels."""
        name = self._new_names.get(class_key(name), name)
        return self._spellings.get(class_key(name), name)

    def of_detected(self, name: str) -> str:
        """The same for a detector's class. One that has a new name keeps it, as it was learnt from renamed labels."""
        return self._spellings.get(class_key(name)) or self.of_labelled(name)


@dataclass(frozen=True)
class Dataset:
    """A data set: its scenes, its classes in a fixed order, and a phrase that says how it was read."""

    description: str
    scenes: list[Scene]
    classes: tuple[str, ...]
    notes: Notes = field(default_factory=Notes)
    formats: tuple[str, ...] = ()
    renaming: Renaming = field(default_factory=Renaming, compare=False)

    def object_counts(self) -> dict[str, int]:
        """The number of objects of each class, difficult ones included."""
        counts = Counter(name for scene in self.scenes for name in scene.classes)
        return {name: counts[name] for name in self.classes}

    def restricted_to(self, classes: Sequence[str]) -> Dataset:
        """The data set with only these classes, spelt and ordered as they are given."""
        known = {class_key(name) for name in self.classes}
        for name in classes:
            if class_key(name) not in known:
                raise InputError(f"unknown class {name!r}; the labels have {', '.join(self.classes)}")
        return replace(self, scenes=_respelt(self.scenes, classes), classes=tuple(dict.fromkeys(classes)))

    def renamed(self, pairs: Collection[tuple[str, str]], detected: Collection[str] = ()) -> Dataset:
        """The source with each old class name changed to its new one. Classes that then share a name are one.

        An old name must be that of a class of the labels, or one of those that a detector has ``detected``.
        """
        for old, _ in pairs:
            self._check_known(old, "--rename", detected)
        renaming = Renaming(pairs)
        rename = cache(renaming.of_labelled)
        scenes = [
            replace(
                scene,
                classes=tuple(map(rename, scene.classes)),
                labelled=scene.labelled and frozenset(class_key(rename(key)) for key in scene.labelled),
            )
            for scene in self.scenes
        ]
        return replace(self, scenes=scenes, classes=tuple(dict.fromkeys(map(rename, self.classes))), renaming=renaming)

    def ignoring(self, classes: Sequence[str], detected: Collection[str] = ()) -> Dataset:
        """The data set without these classes, whose objects become regions that are neither objects nor background."""
        for name in classes:
            self._check_known(name, "--ignore", detected)
        keys = set(map(class_key, classes))
        scenes = []
        for scene in self.scenes:
            marked = labels_among(scene.classes, classes) >= 0
            regions = np.concatenate([scene.ignored, scene.polygons[marked]])
            scenes.append(
                replace(scene.keeping(~marked), ignored=regions, labelled=scene.labelled and scene.labelled - keys)
            )
        return replace(self, scenes=scenes, classes=tuple(name for name in self.classes if class_key(name) not in keys))

    def incomplete_in(self, classes: Sequence[str]) -> Dataset:
        """The data set, known to leave some objects of these classes unlabelled."""
        for name in classes:
            self._check_known(name, "data.incomplete", ())
        every, keys = frozenset(map(class_key, self.classes)), set(map(class_key, classes))
        scenes = [replace(scene, labelled=(scene.labelled or every) - keys) for scene in self.scenes]
        return replace(self, scenes=scenes) if keys else self

    def _check_known(self, name: str, option: str, detected: Collection[str]) -> None:
        """A class that the labels declare counts, although these scenes may have no object of it."""
        declared = {scene.labelled for scene in self.scenes}
        if class_key(name) not in set(map(class_key, (*self.classes, *detected))).union(*filter(None, declared)):
            others = f", and the detections {', '.join(detected)}" if detected else ""
            raise InputError(f"{option}: unknown class {name!r}; the labels have {', '.join(self.classes)}{others}")

    def in_split(self, split: str | None) -> Dataset:
        """The scenes of one split, or of ``trainval``. By default that is ``val``, or the only split that there is."""
        present = sorted({scene.split for scene in self.scenes})
        if present == [NO_SPLIT] or (split is None and len(present) == 1):
            return self
        wanted = {"train", "val"} if split == "trainval" else {split_named(split or "val") or split}
        scenes = [scene for scene in self.scenes if scene.split in wanted]
        if not scenes:
            named = ", ".join(filter(None, present))
            raise InputError(f"no labelled scenes in the split {split or 'val'!r}; choose one of {named} with --split")
        return replace(self, scenes=scenes)


def combine(datasets: Sequence[Dataset]) -> Dataset:
    """Several data sets as one. Classes that differ only in case, spaces, hyphens or underscores are one class."""
    spellings: dict[str, str] = {}
    notes = Notes()
    for dataset in datasets:
        for name in dataset.classes:
            spellings.setdefault(class_key(name), name)
        for kind, places in dataset.notes.items():
            notes[kind] += places
    classes = tuple(spellings.values())
    scenes = _respelt([scene for dataset in datasets for scene in dataset.scenes], classes)
    formats = tuple(dict.fromkeys(name for dataset in datasets for name in dataset.formats))
    return Dataset("; ".join(dataset.description for dataset in datasets), scenes, classes, notes, formats)


@lru_cache(4096)
def class_key(name: str) -> str:
    """What is left of a class name when the ways that tools respell it are ignored."""
    return re.sub(r"[\s_-]+", "-", folded(name.strip()))


def labels_among(names: Sequence[str], classes: Sequence[str]) -> Ints:
    """Each name's index in ``classes``, however it is spelt, or -1."""
    keys = {class_key(name): index for index, name in enumerate(classes)}
    indices = {name: keys.get(class_key(name), -1) for name in set(names)}
    return np.array([indices[name] for name in names], np.int64)


def check_class_name(name: str, where: str) -> None:
    """Refuses a name that no class can have."""
    limits.check(f"{where}: the class", len(name.encode(errors="replace")), limits.LONGEST_CLASS_NAME, "bytes")
    if not name.strip() or re.search("[\x00-\x1f\ud800-\udfff]", name):
        raise InputError(f"{where}: the class {name!r} is blank, or has a line break or another control character")


def words_of(name: str) -> list[str]:
    """The runs of letters in a name, in lower case."""
    return re.findall(r"[^\W\d_]+", folded(name))


def split_and_rest(name: str) -> tuple[str, tuple[str, ...]]:
    """The split that the last such word of a file's or folder's name stands for, and its other words that matter."""
    words = [word for word in words_of(name) if not _FILLER.fullmatch(word)]
    for index in reversed(range(len(words))):
        if match := _SPLIT_WORD.fullmatch(words[index]):
            return next(filter(None, match.groups())), (*words[:index], *words[index + 1 :])
    return NO_SPLIT, tuple(words)


def split_named(name: str) -> str:
    """The split that a name stands for. ``valid`` and ``instances_train2017`` name one; ``train_station`` does not."""
    split, rest = split_and_rest(name)
    return NO_SPLIT if rest else split


def note_lines(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """One line for each kind of note, naming the first few places."""
    return [f"{kind} ({len(places)}): {some_of(places)}" for kind, places in notes.items() if places]


def some_of(items: Sequence[object], most: int = NAMED_IN_A_NOTE) -> str:
    """The first few items, and how many more there are."""
    more = len(items) - most
    return ", ".join(map(str, items[:most])) + (f" and {more} more" if more > 0 else "")


def _respelt(scenes: Iterable[Scene], classes: Sequence[str]) -> list[Scene]:
    spellings = {class_key(name): name for name in classes}
    result = []
    for scene in scenes:
        spelt = {name: spellings.get(class_key(name), "") for name in set(scene.classes)}
        renamed = replace(scene, classes=tuple(spelt[name] for name in scene.classes))
        result.append(renamed.keeping(np.array([bool(name) for name in renamed.classes], bool)))
    return result
