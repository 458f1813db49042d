"""What every label reader needs: a source's files, their splits, the image of a label file, and checked objects."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from data_tools import limits
from data_tools.boxes import areas
from data_tools.dataset import MISSING_IMAGES, NO_SPLIT, Dataset, Notes, Scene, check_class_name, class_key, split_named
from data_tools.errors import InputError, missing
from data_tools.files.listing import list_files, only_images
from data_tools.files.names import folded
from data_tools.files.texts import read_head
from data_tools.formats import layouts
from data_tools.formats.layouts import Location, Names, common_start, end_alike, place_of, starts_with, without_splits
from data_tools.formats.split_lists import IMAGE_SETS, SplitLists, stated_path

YAML_SUFFIXES = (".yaml", ".yml")
# Files that come with labels or rasters, and are known to hold no objects.
COMPANIONS = re.compile(
    r"(readme|licen[cs]e|task[12]_).*|(classes|labels|labelmap|notes|train|val|valid|trainval|test)\.txt"
    r"|notes\.json|sysdata\.xml|.*\.(aux|tif|shp)\.xml",
    re.IGNORECASE,
)
_LABEL_SUFFIXES = (".txt", ".xml", ".json", ".geojson", ".gpkg", ".shp", ".csv", ".kml")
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
        rename: Each old class name and its new one. Classes that get the same name become one.
        ignore: Classes, by their new names, whose objects become regions that are neither objects nor background.
        incomplete: By the name of a source's folder or file, the classes of which it leaves some objects unlabelled.
    """

    format: str | None = None
    images: Path | None = None
    labels: str | None = None
    level: int = 1
    class_field: str | None = None
    area: Path | None = None
    rename: Mapping[str, str] | Sequence[tuple[str, str]] = ()
    ignore: Sequence[str] = ()
    incomplete: Mapping[str, Sequence[str]] = field(default_factory=dict)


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

    def __init__(self, path: Path, options: ReadOptions, trust_predictions: bool = False) -> None:
        for needed in filter(None, (path, options.images, options.area)):
            if not needed.exists():
                raise missing(needed, "file or folder")
        self.path, self.options, self.notes = path, options, Notes()
        self.root = path if path.is_dir() else path.parent
        nearby = list_files(self.root, trust_predictions)
        # A YOLO data set is known by its YAML file, which stands for the folder.
        self.is_yaml = path.is_file() and path.suffix.lower() in YAML_SUFFIXES
        self.files = nearby if path.is_dir() or self.is_yaml else [path]
        images = only_images(nearby)
        self.image_root = options.images or (self.root if images else layouts.images_beside(self.root))
        images = images if self.image_root == self.root else only_images(list_files(self.image_root))
        copies = layouts.copies_among(images)
        self.images = [image for image in images if image not in copies]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in self.images:
            self._by_stem[folded(image.stem)].append(image)
        self._by_suffix: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            self._by_suffix[file.suffix.lower()].append(file)
        self._heads: dict[Path, str] = {}
        self._locations = layouts.locate([*self.files, *images], self.root, self.image_root)
        self._accounted: set[Path] = set()
        self._label_places: set[Names] = set()
        self._labels_of: dict[Path, list[Path]] = defaultdict(list)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """The files with one of these suffixes, in any letter case."""
        return [file for suffix in suffixes for file in self._by_suffix.get(suffix, ())]

    def head(self, file: Path) -> str:
        """The ASCII characters near the start of a file, which tell its format in any usual encoding."""
        if file not in self._heads:
            self._heads[file] = read_head(file, 2048).replace(b"\0", b"").decode("ascii", "ignore")
        return self._heads[file]

    def claim(self, files: Collection[Path]) -> None:
        """Records that these are the label files that are read."""
        self._accounted.update(files)
        self._label_places.update(map(self.place_of, files))

    def pass_over(self, files: Iterable[Path], cause: str = "", where: object = None) -> None:
        """Records that files are not read as labels, with a note if there is a cause to tell."""
        self._accounted.update(files)
        if cause and str(where) not in self.notes[cause]:
            self.notes[cause].append(str(where))

    def unaccounted(self) -> list[Path]:
        """The files that might hold labels, but were neither claimed nor passed over."""
        files = (file for file in self.with_suffix(*_LABEL_SUFFIXES) if file not in self._accounted)
        files = (file for file in files if IMAGE_SETS not in self._location(file).names)
        return sorted(file for file in files if not COMPANIONS.fullmatch(file.name))

    def folders_of(self, file: Path) -> list[str]:
        """The lower-case names of the folders from the source's own down to the file's."""
        root = self.root if file.is_relative_to(self.root) else self.image_root
        return [folded(root.absolute().name), *self._location(file).names]

    def place_of(self, file: Path) -> Names:
        """Where a file is in the source, whether it is a label file or an image."""
        return self._location(file).place

    def split_of(self, file: Path) -> str:
        """The split that ``ImageSets`` gives a file, or else its folders, or else loose lists."""
        _, split, place = self._location(file)
        split = self._image_sets.split_of(place, file.stem) or split or self._loose_lists.split_of(place, file.stem)
        return split or self._own_splits[0 if file.is_relative_to(self.root) else 1]

    def splits_of_collections(self, files: Sequence[Path]) -> dict[Path, str]:
        """The split of each of some files that label many images: the one in its name, or else its folder's."""
        named = layouts.splits_among({file.stem for file in files})
        return {f: named[f.stem] or layouts.final_split(f.stem) or self._location(f).split for f in files}

    def in_image_sets(self, files: Sequence[Path]) -> list[Path]:
        """The label files that ``ImageSets`` lists, and those of folders that have no such lists."""
        lists = self._image_sets
        scopes = {file: lists.scope_of(self.place_of(file)) for file in files}
        present = {(scope, folded(file.stem)) for file, scope in scopes.items()}
        for scope in sorted(lists.entries.keys() & set(scopes.values())):
            unlabelled = [stem for stem in lists.entries[scope] if (scope, stem) not in present]
            self.notes["listed in ImageSets, but without labels"] += unlabelled
        unlisted = {
            f for f, scope in scopes.items() if scope is not None and folded(f.stem) not in lists.entries[scope]
        }
        self.notes["labels left out for being in no ImageSets list"] += sorted(file.stem for file in unlisted)
        return [file for file in files if file not in unlisted]

    def has_image(self, stem: str) -> bool:
        """Whether any image has this stem."""
        return bool(self._by_stem.get(folded(stem)))

    def image_for(self, label: Path, name: str = "", split: str = "", subset: str = "") -> Path | None:
        """The image with the label file's stem, or with the path ``name`` that it states. Of several, the nearest.

        An image of another split or another site is never taken. ``subset`` may be the name of the image's folder.
        """
        folders, stem, file_name = stated_path(name) if name else ((), label.stem, "")
        here, stated = self._location(label), place_of(folders)
        stated_split = next(filter(None, map(split_named, reversed(stated))), NO_SPLIT)
        split = stated_split or split or here.split

        def could_be(image: Path) -> bool:
            there = self._location(image)
            if (
                split
                and there.split not in (split, NO_SPLIT)
                and (stated_split or not name or split in self._image_splits)
            ):
                return False
            if without_splits(stated):
                inner = there.place[common_start(there.place, here.place) :]
                return end_alike(without_splits(stated), without_splits(inner))
            if starts_with(here.place, there.place):
                return True
            is_apart = here.place in self._image_places and not starts_with(there.place, here.place)
            return not is_apart and there.place not in self._label_places

        def nearness(image: Path) -> tuple[int, ...]:
            there = self._location(image)
            tail = common_start(image.parts[::-1], (file_name, *folders[::-1]))
            in_subset = any(f"_{folded(subset)}".endswith(f"_{each}") for each in there.names)
            shared = common_start(image.parts, label.parts)
            alike = set(image.parent.parts) & set(label.parent.parts)
            return (
                tail,
                there.split == split,
                in_subset,
                there.place == here.place,
                shared,
                len(alike),
                image.stem == stem,
            )

        found = list(filter(could_be, self._by_stem.get(folded(stem), [])))
        if len(found) > 1:
            found = sorted(found, key=nearness, reverse=True)
            if nearness(found[0]) == nearness(found[1]):
                raise InputError(f"{label}: could belong to {found[0]} or to {found[1]}; remove or rename one")
        if not found:
            self.notes[MISSING_IMAGES].append(name or f"{label.stem} (for {label})")
            return None
        self._labels_of[found[0]].append(label)
        return found[0]

    def ignore_images(self, folders: Iterable[str]) -> None:
        """Forgets the images in folders of these lower-case names, such as masks that share the photographs' stems."""
        ignored = {image for image in self.images if not set(folders).isdisjoint(self._location(image).names)}
        self.images = [image for image in self.images if image not in ignored]
        for images in self._by_stem.values():
            images[:] = [image for image in images if image not in ignored]

    def scene(
        self, name: str, split: str, image: Path | None, labels: Sequence[Label], size: tuple[int, int] | None = None
    ) -> Scene:
        """A scene of the labels that have an area; the others are noted. ``size`` is the one that the labels state."""
        limits.check(image or name, len(labels), limits.OBJECTS_IN_AN_IMAGE, "objects")
        for label in {label.name: label for label in labels}.values():
            check_class_name(label.name, label.where)
        polygons = np.concatenate([[], *(label.corners for label in labels)], axis=None).reshape(-1, 4, 2)
        difficult = np.array([label.difficult for label in labels], bool)
        usable = areas(polygons) > 1e-6
        self.notes["objects skipped for having no area"] += [label.where for label in compress(labels, ~usable)]
        split = split or (self.split_of(image) if image else NO_SPLIT)
        fronts = np.array([label.front for label in labels], bool)
        ignored = np.array([label.ignored for label in labels], bool)
        names = tuple(label.name for label in labels)
        regions = polygons[usable & ignored]
        scene = Scene(name, split, image, polygons, names, difficult, stated_size=size, fronts=fronts, ignored=regions)
        if any(label.outline for label in labels):
            outlines = [label.outline or plain for label, plain in zip(labels, scene.shapes, strict=True)]
            scene = replace(scene, outlines=np.array(outlines, object))
        return scene.keeping(usable & ~ignored)

    def source(self, description: str, scenes: list[Scene], order: Collection[str] = ()) -> Dataset:
        """The finished source. Classes that occur come in the given order, and any others after them by name.

        It labels the classes that occur and those in ``order``, unless a scene states its own. A source with no object
        at all is empty ground.
        """
        present = {name for scene in scenes for name in scene.classes}
        limits.check(self.path, len(present), limits.MOST_CLASSES, "classes")
        classes = dict.fromkeys([*(name for name in order if name in present), *sorted(present)])
        used = Counter(scene.image for scene in scenes if scene.image)
        for image in (image for image, count in used.items() if count > 1):
            files = " and ".join(dict.fromkeys(map(str, self._labels_of[image])))
            raise InputError(f"{image}: is labelled twice, in {files}; keep one set of its labels")
        if scenes:
            self.notes["images left out for having no labels"] += [str(each) for each in self.images if not used[each]]
        self.notes["archives that seem not to be extracted"] += map(str, self.unextracted())
        labelled = frozenset(map(class_key, [*present, *order])) if present else None
        scenes = [replace(scene, labelled=scene.labelled or labelled) for scene in scenes]
        return Dataset(f"{self.path}: {description}", scenes, tuple(classes), self.notes)

    def unextracted(self) -> list[Path]:
        """Archives with no folder of their name beside them."""
        archives = self.with_suffix(*_ARCHIVE_SUFFIXES)
        return [file for file in archives if not any((file.parent / stem).is_dir() for stem in _stems(file))]

    def _location(self, file: Path) -> Location:
        return self._locations.get(file, Location())

    @cached_property
    def _own_splits(self) -> list[str]:
        """Of the source's folder and its images'. They may be called anything, such as ``test-site-labels``."""
        return [layouts.final_split(root.absolute().name) for root in (self.root, self.image_root)]

    @cached_property
    def _image_places(self) -> set[Names]:
        return set(map(self.place_of, self.images))

    @cached_property
    def _image_splits(self) -> set[str]:
        return {self._location(image).split for image in self.images}

    @cached_property
    def _lists(self) -> dict[Path, Names]:
        files = [file for file in self.with_suffix(".txt") if file not in self._accounted and split_named(file.stem)]
        self.pass_over(files)
        return {file: self._location(file).names for file in files}

    @cached_property
    def _image_sets(self) -> SplitLists:
        """VOC's other tasks have lists of their own beside ``Main``."""
        files = {file: names for file, names in self._lists.items() if IMAGE_SETS in names}
        mains = {names[:-1] for names in files.values() if names[-1] == "main"}
        return SplitLists({f: names for f, names in files.items() if names[-1] == "main" or names[:-1] not in mains})

    @cached_property
    def _loose_lists(self) -> SplitLists:
        """A ``train.txt`` by itself, which some tools always write, holds nothing out and so is no split."""
        files = {file: names for file, names in self._lists.items() if IMAGE_SETS not in names}
        return SplitLists(files if any(split_named(file.stem) != "train" for file in files) else {})


def _stems(archive: Path) -> tuple[str, str]:
    return archive.stem, archive.name.partition(".")[0]
