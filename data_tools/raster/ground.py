"""The ground under scenes: which of them overlap, and where one's pixels lie in another's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from data_tools.boxes import Floats
from data_tools.errors import InputError
from data_tools.raster.georeference import WGS84, Georeference, reproject
from data_tools.raster.reading import Raster

_WORLD = shapely.box(-180, -90, 180, 90)


@dataclass(frozen=True)
class Ground:
    """A scene's (width, height) and its georeference. Unlike a raster, it holds no file open."""

    size: tuple[int, int]
    place: Georeference

    @classmethod
    def under(cls, raster: Raster) -> Ground | None:
        """None if the raster has no place on the Earth."""
        return (
            None if raster.georeference is None or raster.pixel_size is None else cls(raster.size, raster.georeference)
        )

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """In WGS 84, within ±180."""
        return self.widened(0)

    @property
    def frame(self) -> shapely.Geometry:
        """The scene's rectangle, in its own pixels."""
        return shapely.box(0, 0, *self.size)

    def pixels_from(self, other: Ground, points: Floats) -> Floats:
        """[..., 2] points in the other scene's pixels -> in these."""
        if other is self:
            return points
        return self.place.to_pixels(reproject(other.place.to_map(points), other.place.crs, self.place.crs))

    def outline_of(self, other: Ground) -> shapely.Geometry:
        """The other scene's rectangle, in these pixels."""
        edges = shapely.segmentize(other.frame, max(other.size) / 8)
        return shapely.make_valid(shapely.transform(edges, lambda points: self.pixels_from(other, points)))

    def widened(self, margin: float) -> shapely.Geometry:
        """The footprint with this many pixels around it. A negative margin shrinks it."""
        return shapely.intersection(self.place.footprint(self.size, WGS84, margin), _WORLD)


def unplaced(name: str, consequence: str) -> InputError:
    """The refusal of a scene that has no georeference."""
    return InputError(f"{name}: has no CRS with a transform, GCPs or RPCs, so {consequence}")


def overlapping(grounds: Sequence[Ground]) -> list[tuple[int, int]]:
    """The pairs of scenes that share more than a pixel's width of ground."""
    shapes = np.array([ground.widened(-1) for ground in grounds], object)
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    return sorted(zip(first[first < second].tolist(), second[first < second].tolist(), strict=True))


def within_reach(grounds: Sequence[Ground], margins: Sequence[float]) -> list[list[int]]:
    """For each scene, the others that lie within its margin of pixels, or that have it within theirs."""
    reaches = np.array([ground.widened(margin) for ground, margin in zip(grounds, margins, strict=True)], object)
    others: list[set[int]] = [set() for _ in grounds]
    for one, other in shapely.STRtree([ground.footprint for ground in grounds]).query(reaches, "intersects").T.tolist():
        others[one].add(other)
        others[other].add(one)
    return [sorted(near - {index}) for index, near in enumerate(others)]
