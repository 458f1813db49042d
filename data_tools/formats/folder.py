"""What every label reader needs: a source's files, their splits, the image of a label file, and checked objects."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from data_tools import limits
from data_tools.boxes import areas
from data_tools.errors import InputError
from data_tools.listing import IMAGE_SUFFIXES, list_files, only_images
from data_tools.names import folded
from data_tools.scenes import MISSING_IMAGES, NO_SPLIT, Notes, Scene, Source, class_key, split_named
from data_tools.texts import read_rows

_ARCHIVE_SUFFIXES = frozenset({".zip", ".rar", ".7z", ".tar", ".gz", ".tgz"})


@dataclass(frozen=True)
class ReadOptions:
    """The choices that some formats leave to the user.

    Attributes:
        format: The name of a format; by default it is recognised.
        images: Where the images are, if not with the labels.
        labels: The version of DOTA's labels.
        level: Of HRSC2016's class tree: 1 is ``ship``, 2 its four categories, 3 its types.
        class_field: The attribute of a map layer that holds the class.
        area: A map layer of the ground that was labelled.
    """

    format: str | None = None
    images: Path | None = None
    labels: str | None = None
    level: int = 1
    class_field: str | None = None
    area: Path | None = None


class Label(NamedTuple):
    """One object as a file gives it.

    Attributes:
        where: The file and line, for messages.
        front: The corners are in the order in which they were drawn, so the first two may be the object's front.
        ignored: It is a region, such as a crowd, that is neither an object nor background.
    """

    corners: ArrayLike
    name: str
    difficult: bool
    where: str
    outline: shapely.Geometry | None = None
    front: bool = False
    ignored: bool = False


class Folder:
    """The files of a source, which is a folder, or one label file and the images beside it."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        for needed in filter(None, (path, options.images, options.area)):
            if not needed.exists():
                raise InputError(f"{needed}: no such file or folder")
        self.path, self.options, self.notes = path, options, Notes()
        self.root = path if path.is_dir() else path.parent
        nearby = list_files(self.root)
        # A YOLO data set is known by its YAML file, which stands for the folder.
        self.files = nearby if path.is_dir() or path.suffix.lower() in (".yaml", ".yml") else [path]
        self.image_root = options.images or (self.root if only_images(nearby) else _images_beside(self.root))
        self.images = only_images(nearby if self.image_root == self.root else list_files(self.image_root))
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in self.images:
            self._by_stem[folded(image.stem)].append(image)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """The files with one of these suffixes, in any letter case."""
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def folders_of(self, file: Path) -> list[str]:
        """The lower-case names of the folders from the source's own down to the file's."""
        root = self.root if file.is_relative_to(self.root) else self.image_root
        return [name.casefold() for name in (root.absolute().name, *file.relative_to(root).parts[:-1])]

    def split_of(self, file: Path) -> str:
        """The split that the innermost folder named after one stands for."""
        own, *inner = self.folders_of(file)
        # The source's own folder may be called anything, such as "test-site-labels"; only its last word counts.
        names = [*re.findall("[a-z]+", own)[-1:], *inner]
        return next(filter(None, map(split_named, reversed(names))), NO_SPLIT)

    def listed_splits(self) -> dict[str, str]:
        """The split of each id in ``ImageSets``. ``trainval.txt`` counts as train for ids that no other list has."""
        lists = [file for file in self.with_suffix(".txt") if "imagesets" in self.folders_of(file)]
        splits: dict[str, str] = {}
        for name in ("train", "val", "test", "trainval"):
            for file in (file for file in lists if file.stem.casefold() == name):
                for line, row in read_rows(file):
                    stem = Path(row).stem if Path(row).suffix.lower() in IMAGE_SUFFIXES else row
                    known = splits.setdefault(stem, split_named(name))
                    if known != name != "trainval":
                        raise InputError(f"{file}:{line}: {stem} is also listed in {known}; an image needs one split")
        return splits

    def image_for(self, label: Path, name: str | None = None, split: str | None = None) -> Path | None:
        """The image with the label file's stem, or with the file ``name`` that it states. Of several, the nearest."""
        wanted = Path(name.replace("\\", "/")) if name else label
        split = self.split_of(label) if split is None else split

        def nearness(image: Path) -> tuple[int, ...]:
            tail = _common_start(image.parts[::-1], wanted.parts[::-1])
            shared = _common_start(image.parts, label.parts)
            alike = set(image.parent.parts) & set(label.parent.parts)
            return tail, self.split_of(image) == split, shared, len(alike), image.stem == wanted.stem

        found = self._by_stem.get(folded(wanted.stem), [])
        if split and not name:  # Another split's image of the same stem is another image.
            found = [image for image in found if self.split_of(image) in (split, NO_SPLIT)]
        if len(found) > 1:
            found = sorted(found, key=nearness, reverse=True)
            if nearness(found[0]) == nearness(found[1]):
                raise InputError(f"{label}: could belong to {found[0]} or to {found[1]}; remove or rename one")
        if not found:
            self.notes[MISSING_IMAGES].append(name or f"{label.stem} (for {label})")
        return found[0] if found else None

    def ignore_images(self, folders: Iterable[str]) -> None:
        """Forgets the images in folders of these lower-case names, such as masks that share the photographs' stems."""
        ignored = {image for image in self.images if set(folders) & set(self.folders_of(image))}
        self.images = [image for image in self.images if image not in ignored]
        for images in self._by_stem.values():
            images[:] = [image for image in images if image not in ignored]

    def scene(self, name: str, split: str, image: Path | None, labels: Sequence[Label]) -> Scene:
        """A scene of the labels that have an area; the others are noted."""
        limits.check(image or name, len(labels), limits.OBJECTS_IN_AN_IMAGE, "objects")
        for label in {label.name: label for label in labels}.values():
            limits.check(
                f"{label.where}: the class",
                len(label.name.encode(errors="replace")),
                limits.LONGEST_CLASS_NAME,
                "bytes",
            )
            if re.search("[\x00-\x1f\ud800-\udfff]", label.name):
                raise InputError(
                    f"{label.where}: the class {label.name!r} has a line break or another control character"
                )
        polygons = np.array([np.ravel(label.corners) for label in labels], np.float64).reshape(-1, 4, 2)
        difficult = np.array([label.difficult for label in labels], bool)
        usable = areas(polygons) > 1e-6
        self.notes["objects skipped for having no area"] += [label.where for label in compress(labels, ~usable)]
        split = split or (self.split_of(image) if image else NO_SPLIT)
        fronts = np.array([label.front for label in labels], bool)
        ignored = np.array([label.ignored for label in labels], bool)
        names = tuple(label.name for label in labels)
        scene = Scene(name, split, image, polygons, names, difficult, fronts=fronts, ignored=polygons[usable & ignored])
        if any(label.outline for label in labels):
            outlines = [label.outline or plain for label, plain in zip(labels, scene.shapes, strict=True)]
            scene = replace(scene, outlines=np.array(outlines, object))
        return scene.keeping(usable & ~ignored)

    def source(self, description: str, scenes: list[Scene], order: Collection[str] = ()) -> Source:
        """The finished source. Classes that occur come in the given order, and any others after them by name.

        It labels the classes that occur and those in ``order``. A source with no object at all is empty ground.
        """
        present = {name for scene in scenes for name in scene.classes}
        limits.check(self.path, len(present), limits.MOST_CLASSES, "classes")
        classes = dict.fromkeys([*(name for name in order if name in present), *sorted(present)])
        used = {scene.image.stem for scene in scenes if scene.image}
        self.notes["images left out for having no labels"] += [str(i) for i in self.images if i.stem not in used]
        self.notes["archives that seem not to be extracted"] += map(str, self.unextracted())
        labelled = frozenset(map(class_key, [*present, *order])) if present else None
        scenes = [replace(scene, labelled=labelled) for scene in scenes]
        return Source(f"{self.path}: {description}", scenes, tuple(classes), self.notes)

    def unextracted(self) -> list[Path]:
        """Archives with no folder of their name beside them."""
        archives = self.with_suffix(*_ARCHIVE_SUFFIXES)
        return [file for file in archives if not any((file.parent / stem).is_dir() for stem in _stems(file))]


def _images_beside(labels: Path) -> Path:
    """The folder of images that goes with a folder of labels such as ``val/labelTxt``, or else that folder itself."""
    if not re.match("label|ann", labels.resolve().name, re.IGNORECASE):
        return labels
    siblings = (labels.resolve().parent / name for name in ("images", "JPEGImages", "AllImages"))
    return next((folder for folder in siblings if folder.is_dir()), labels)


def _common_start(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _stems(archive: Path) -> tuple[str, str]:
    return archive.stem, archive.name.partition(".")[0]


def upright_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    """The corners of an upright box."""
    return [left, top, right, top, right, bottom, left, bottom]
