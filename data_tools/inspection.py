"""What a data set holds, and what is suspect in it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import shapely

from data_tools.boxes import Floats, from_polygons
from data_tools.dataset import Dataset, Notes, Scene
from data_tools.errors import InputError
from data_tools.raster.reading import Raster

UNREADABLE = "unreadable images"
_THIN = 2.0


@dataclass(frozen=True)
class Inspection:
    """A data set's statistics. Each entry of ``sizes`` is the least, median and greatest value in pixels."""

    source: str
    images: int
    splits: dict[str, int]
    objects: dict[str, int]
    difficult: int
    ignored: int
    most_objects_in_an_image: int
    sizes: dict[str, list[float]]
    suspect: dict[str, list[str]]


def inspect(dataset: Dataset) -> Inspection:
    """Counts and measures the objects and opens each image's header. What is suspect joins the data set's notes."""
    image_sizes = []
    for scene in dataset.scenes:
        size = _checked_size(scene, dataset.notes)
        _check_objects(scene, size, dataset.notes)
        image_sizes += [size] if size else []
    boxes = np.concatenate([from_polygons(scene.polygons) for scene in dataset.scenes])
    widths, heights = np.reshape(image_sizes, (-1, 2)).T
    measures = {
        "image width": widths,
        "image height": heights,
        "object length": boxes[:, 2],
        "object width": boxes[:, 3],
    }
    return Inspection(
        source=dataset.description,
        images=len(dataset.scenes),
        splits=dict(Counter(scene.split or "none" for scene in dataset.scenes)),
        objects=dataset.object_counts(),
        difficult=sum(int(scene.difficult.sum()) for scene in dataset.scenes),
        ignored=sum(len(scene.ignored) for scene in dataset.scenes),
        most_objects_in_an_image=max(len(scene.classes) for scene in dataset.scenes),
        sizes={name: _spread(values) for name, values in measures.items() if len(values)},
        suspect={kind: places for kind, places in dataset.notes.items() if places},
    )


def check_stated_size(scene: Scene, raster: Raster) -> None:
    """Refuses labels that were drawn on the image lying on its side, which a tool that ignores EXIF does."""
    if scene.stated_size and scene.stated_size != raster.size and scene.stated_size[::-1] == raster.size:
        raise InputError(
            f"{raster.name}: shows as {raster.size[0]} x {raster.size[1]}, but its labels were drawn on it as "
            f"{raster.size[1]} x {raster.size[0]}; remove its EXIF orientation, or label it upright"
        )


def _spread(values: Floats) -> list[float]:
    return [round(float(value), 1) for value in np.percentile(values, [0, 50, 100])]


def _checked_size(scene: Scene, notes: Notes) -> tuple[int, int] | None:
    if scene.image is None:
        return None
    try:
        with Raster(scene.image) as raster:
            if scene.stated_size not in (None, raster.size):
                notes["images of another size than their labels state"].append(str(scene.image))
            return raster.size
    except InputError as error:
        notes[UNREADABLE].append(str(error))
        return None


def _check_objects(scene: Scene, size: tuple[int, int] | None, notes: Notes) -> None:
    boxes = from_polygons(scene.polygons)
    first_seen: dict[tuple[str, bytes], int] = {}
    keys = zip(scene.classes, (box.tobytes() for box in boxes.round(1)), strict=True)
    faults = {
        "objects labelled twice": np.array([first_seen.setdefault(key, i) != i for i, key in enumerate(keys)], bool),
        f"objects thinner than {_THIN:g} px": boxes[:, 3] < _THIN,
        "objects whose outline crosses itself": ~shapely.is_valid(shapely.polygons(scene.polygons)),
    }
    if size:
        faults["objects centred outside their image"] = ((boxes[:, :2] < 0) | (boxes[:, :2] > size)).any(1)
    for kind, mask in faults.items():
        notes[kind] += [f"{scene.name} object {index + 1}" for index in np.flatnonzero(mask)]
