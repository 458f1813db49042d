"""What every reader of detections shares: finding a labelled scene by a name, and collecting the boxes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from data_tools import limits
from data_tools.boxes import Floats, front_first
from data_tools.dataset import Notes, Scene, check_class_name, some_of
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.files.names import folded, possible_names
from data_tools.files.texts import read_rows
from data_tools.raster.reading import Raster
from data_tools.results.outputs import CLASSES_FILE

HORIZONTAL_ONLY = "files with only horizontal boxes, which --upright scores against horizontal labels"


class Gathering:
    """The detections of labelled scenes, as they are read.

    Attributes:
        classes: Each class that was looked for, with its label.
        strays: The scenes that were named, but are not among the labelled ones.
    """

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes, self.notes = scenes, Notes()
        self.classes: dict[str, int] = {}
        self.strays: dict[str, None] = {}
        self._parts: dict[int, list[Detections]] = defaultdict(list)
        self._sources: dict[int, Path] = {}
        self._with_headings: set[int] = set()

    def scene_named(self, name: str, image: str = "") -> int | None:
        """The index of the scene that has this image, or else this name, or else an image that may be so named."""
        if (index := self._by_image.get(image)) is not None:
            return index
        for key, names in ((name, self._by_name), (folded(name), self._by_alias)):
            if len(indices := names.get(key, [])) > 1:
                images = some_of([self.scenes[index].image or self.scenes[index].split for index in indices])
                raise InputError(f"the detections of {name!r} could be those of several scenes ({images}); score one")
            if indices:
                return indices[0]
        self.strays[name] = None
        return None

    def declare(self, classes: Iterable[str], file: Path) -> None:
        """Classes that were looked for, whether or not any was found."""
        for name in dict.fromkeys(classes):
            if name not in self.classes:
                check_class_name(name, str(file))
                self.classes[name] = len(self.classes)
        limits.check(file, len(self.classes), limits.MOST_CLASSES, "classes")

    def add(
        self, index: int, file: Path, polygons: Floats, scores: Floats, names: list[str], headings: Floats | None = None
    ) -> None:
        """A scene's [n, 4, 2] corners in pixels, with [n] scores and classes, and any [n] headings or NaN."""
        if (other := self._sources.setdefault(index, file)) != file:
            raise InputError(f"{file}: has the detections of {self.scenes[index].name}, as {other} does; remove one")
        self.declare(names, file)
        labels = np.array([self.classes[name] for name in names], np.int64)
        if headings is not None:
            polygons = front_first(polygons, headings)
            self._with_headings.update(labels[~np.isnan(headings)].tolist())
        self._parts[index].append(Detections(polygons, scores, labels, ()))

    def note_scenes_without_a_file(self) -> None:
        """For formats in which even a scene with no object has one."""
        absent = [scene.name for index, scene in enumerate(self.scenes) if index not in self._sources]
        self.notes["scenes with no file, whose objects all count as missed"] += absent

    def found(self) -> dict[int, Detections]:
        """By the index of each scene that was mentioned."""
        classes = tuple(self.classes)
        with_headings = tuple(classes[label] for label in sorted(self._with_headings))
        joined = {index: Detections.joined(parts, classes) for index, parts in sorted(self._parts.items())}
        return {index: replace(each, heading_classes=with_headings) for index, each in joined.items()}

    def open(self, index: int, file: Path) -> Raster:
        """A scene's image, without which the file's coordinates are not pixels."""
        if (image := self.scenes[index].image) is None:
            raise InputError(f"{file}: needs the image of {self.scenes[index].name}, which is missing; see --images")
        return Raster(image)

    @cached_property
    def _by_image(self) -> dict[str, int]:
        images = {index: scene.image for index, scene in enumerate(self.scenes) if scene.image}
        return {str(image.parent.resolve() / image.name): index for index, image in images.items()}

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, scene in enumerate(self.scenes):
            indices[scene.name].append(index)
        return indices

    @cached_property
    def _by_alias(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, scene in enumerate(self.scenes):
            aliases = {folded(scene.name), *(possible_names(scene.image) if scene.image else ())}
            # Ultralytics makes a number of a name such as 0042.
            for alias in aliases | {alias.lstrip("0") or "0" for alias in aliases if alias.isdecimal()}:
                indices[alias].append(index)
        return indices


def listed_names(folder: Path) -> dict[int, str]:
    """The class of each number, from the ``classes.txt`` of a folder of results; none if it has no such file."""
    file = folder / CLASSES_FILE
    return dict(enumerate(row for _, row in read_rows(file))) if file.is_file() else {}


def yolo_names(scene: Scene) -> dict[int, str]:
    """The class of each number in a scene's labels, if those are YOLO's."""
    return {int(number): name for number, name in scene.class_ids.items()} if scene.image_id is None else {}


def unknown_number(where: object, number: object, names: dict[int, str]) -> InputError:
    """The error for a class that is given by a number which nothing explains."""
    known = f"only {len(names)} classes are named" if names else "nothing names the classes"
    return InputError(
        f"{where}: unknown class {number}, as {known}; "
        f"list the detector's classes in order, one a line, in a {CLASSES_FILE} beside the results"
    )
