"""Finds again, in a data set that has no split, the part that ``convert`` held out of it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import shapely

from data_tools.errors import InputError
from data_tools.likeness import KnownImages
from data_tools.rasters import Raster
from data_tools.scenes import Scene, Source
from data_tools.splitting import needs_split


def held_out_part(source: Source, held_out: Mapping[str, str], trained_on: Iterable[str]) -> Source | None:
    """The held-out scenes and blocks, and any new scenes; None if the source has a split, or nothing held out.

    Args:
        held_out: By the likeness of a scene, its held-out block as WKT, or nothing if all of it was.
        trained_on: Likenesses.
    """
    if not needs_split(source):
        return None
    known, scenes, recognised = KnownImages({*held_out, *trained_on}), [], False
    for scene in source.scenes:
        likeness = None
        with suppress(InputError), Raster(scene.image or Path()) as raster:  # Scoring reports an unreadable image.
            likeness = known.nearest(raster)
        if likeness is None or likeness in held_out:
            recognised |= likeness is not None
            scenes.append(_within(replace(scene, split="val"), held_out.get(likeness or "")))
    return replace(source, scenes=scenes) if recognised else None


def _within(scene: Scene, block: str | None) -> Scene:
    if not block:
        return scene
    area = shapely.from_wkt(block)
    shapes = shapely.convex_hull(shapely.polygons(scene.polygons))
    return replace(scene.keeping(shapely.intersects(area.buffer(-0.1), shapes)), area=area, held_out=True)
