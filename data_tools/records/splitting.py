"""Holds out part of a data set that has no split, such that no ground is on both sides."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.boxes import Floats
from data_tools.dataset import NO_SPLIT, Dataset, Scene
from data_tools.errors import InputError
from data_tools.files.names import locate_tile
from data_tools.files.writing import fingerprint
from data_tools.raster.georeference import WGS84, Georeference, reproject
from data_tools.raster.reading import Raster

# With fewer separate scenes than this, each that has enough objects is cut into two blocks instead.
FEW_SCENES, FEW_OBJECTS = 5, 10
LEAST_GAP = 32.0
_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))


class _Placed(NamedTuple):
    """A scene, with its image's size and georeference."""

    scene: Scene
    size: tuple[int, int]
    place: Georeference | None


def needs_split(dataset: Dataset) -> bool:
    """Whether no scene is said to be for training, validation or testing."""
    return all(scene.split == NO_SPLIT for scene in dataset.scenes)


def split(dataset: Dataset, share: float, seed: int) -> Dataset:
    """The data with about ``share`` of it in ``val``, if there is enough to spare. A cut scene is in both splits."""
    groups = _groups([_placed(scene) for scene in dataset.scenes if scene.image])
    groups.sort(key=lambda group: fingerprint(seed, group[0].scene.name))
    labelled = [group for group in groups if any(each.scene.classes for each in group)]
    enough = len(labelled) >= FEW_SCENES or sum(dataset.object_counts().values()) >= FEW_OBJECTS
    held = _by_scene(labelled, share) if enough else set()
    if len(labelled) < FEW_SCENES or not held:
        scenes = [part for group in groups for part in _by_block(group, share, seed)]
        if not held or any(scene.split == "val" for scene in scenes):
            return replace(dataset, scenes=scenes)
    empty = [group for group in groups if not any(each.scene.classes for each in group)]
    held |= {each.scene.name for group in empty[: int(share * len(empty))] for each in group}
    scenes = [replace(scene, split="val" if scene.name in held else "train") for scene in dataset.scenes]
    return replace(dataset, scenes=scenes)


def _placed(scene: Scene) -> _Placed:
    # An unreadable image is reported with the others, once the good ones are converted.
    with suppress(InputError), Raster(scene.image or Path()) as raster:
        return _Placed(scene, raster.size, None if raster.pixel_size is None else raster.georeference)
    return _Placed(scene, (0, 0), None)


def _groups(scenes: Sequence[_Placed]) -> list[list[_Placed]]:
    """Images of the same ground belong together: tiles or Roboflow's copies of one image, and overlapping scenes."""
    originals: dict[str, int] = {}
    links = [(index, originals.setdefault(_original(each.scene.name), index)) for index, each in enumerate(scenes)]
    footprints = np.array([each.place and each.place.footprint(each.size, WGS84) for each in scenes], object)
    first, second = shapely.STRtree(footprints).query(footprints, "intersects")
    shared = shapely.area(shapely.intersection(footprints[first], footprints[second]))
    overlapping = shared > 1e-4 * shapely.area(footprints[first])
    leaders = list(range(len(scenes)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    for pair in [*links, *zip(first[overlapping], second[overlapping], strict=True)]:
        low, high = sorted(map(leader, pair))
        leaders[high] = low
    groups = defaultdict(list)
    for index, each in enumerate(scenes):
        groups[leader(index)].append(each)
    return list(groups.values())


def _original(name: str) -> str:
    name = re.sub(r"(_[a-z]{3,4})?\.rf\.\w+$", "", name, flags=re.IGNORECASE)
    return (locate_tile(name) or (name,))[0]


def _by_scene(groups: Sequence[Sequence[_Placed]], share: float) -> set[str]:
    """The names to hold out. A group is passed over if it would leave less than half of some class to train on."""
    counts = [Counter(name for each in group for name in each.scene.classes) for group in groups]
    total, taken = sum(counts, Counter[str]()), Counter[str]()
    held: list[Sequence[_Placed]] = []
    for group, count in zip(groups, counts, strict=True):
        fits = all(taken[name] + count[name] <= max(share, 0.5) * total[name] for name in count)
        if fits and len(held) < max(1, round(share * len(groups))):
            taken += count
            held.append(group)
    return {each.scene.name for group in held for each in group}


def _by_block(group: Sequence[_Placed], share: float, seed: int) -> list[Scene]:
    """Holds out one end of the group's ground, beyond a gap that neither split has."""
    whole = [replace(each.scene, split="train") for each in group]
    objects = [_carry(each.scene.polygons, each, group[0]) for each in group] if _is_one_ground(group) else []
    if sum(map(len, objects)) < FEW_OBJECTS:
        return whole
    polygons = np.concatenate(objects)
    centres = polygons.mean(1)
    longer_axis = np.ptp(centres, axis=0).argmax()
    sign = -1 if int(fingerprint(seed, group[0].scene.name), 16) % 2 else 1
    direction = sign * np.eye(2)[longer_axis]
    gap = max(LEAST_GAP, float(np.median(np.ptp(polygons @ direction, axis=1))) / 2)
    cut = np.quantile(centres @ direction, 1 - share)
    corners = np.concatenate([_carry(np.multiply(each.size, _CORNERS), each, group[0]) for each in group])
    ground = shapely.segmentize(shapely.multipoints(corners).envelope.buffer(gap), 500)
    reach = ground.length
    blocks = [
        ground.intersection(shapely.LineString([start * direction, end * direction]).buffer(reach, cap_style="flat"))
        for start, end in ((-reach, cut - gap / 2), (cut + gap / 2, reach))
    ]
    parts = [part for each in group for part in _parts(each, group[0], blocks)]
    # A heap of objects on one spot cannot be cut.
    return parts if len({part.split for part in parts if part.classes}) == 2 else whole


def _parts(placed: _Placed, first: _Placed, blocks: Sequence[shapely.Geometry]) -> list[Scene]:
    """A scene's train and val blocks. An object that reaches into both is in neither, and its ground is left out."""
    scene, shapes = placed.scene, shapely.convex_hull(shapely.polygons(placed.scene.polygons))
    blocks = [shapely.transform(block, lambda points: _carry(points, first, placed)) for block in blocks]
    touching = [shapely.intersects(block, shapes) for block in blocks]
    frame = shapely.box(0, 0, *placed.size)
    ground = (frame if scene.area is None else frame & scene.area) - shapely.union_all(
        shapes[touching[0] & touching[1]]
    )
    return [
        replace(scene.keeping(mine & ~other), split=name, area=ground & block)
        for name, block, mine, other in zip(("train", "val"), blocks, touching, touching[::-1], strict=True)
        if (ground & block).area > 0
    ]


def _is_one_ground(group: Sequence[_Placed]) -> bool:
    """Whether the images can be laid over one another."""
    tiles = [locate_tile(each.scene.name) for each in group]
    of_one_image = len(group) == 1 or (all(tiles) and len({tile[:2] for tile in tiles if tile}) == 1)
    return all(each.place for each in group) or (of_one_image and all(min(each.size) for each in group))


def _carry(points: Floats, origin: _Placed, target: _Placed) -> Floats:
    """From one image's pixels to another's."""
    if origin is target:
        return points
    if origin.place and target.place:
        return target.place.to_pixels(reproject(origin.place.to_lonlat(points), WGS84, target.place.crs))
    start, end = ((locate_tile(each.scene.name) or ("", 1, 0, 0))[2:] for each in (origin, target))
    return np.asarray(points + start - end)
