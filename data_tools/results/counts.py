"""Counts objects by zone, scene and class. An object is in each zone that holds its centre."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.detections import Detections
from data_tools.formats.zones import Zones
from data_tools.raster.ground import Ground
from data_tools.results.tables import as_text, csv_text

_WHOLLY = 0.99


class ZoneCount(NamedTuple):
    """One row of the table. ``name`` is the class's, and ``objects`` may be 0."""

    zone: str
    scene: str
    name: str
    objects: int


class ZoneCounter:
    """Takes scenes one at a time. A zone has a row for each class on each scene that shows some of it, and no other."""

    def __init__(self, zones: Zones, classes: Sequence[str]) -> None:
        self._zones, self._classes = zones, classes
        self._rows: dict[int, list[ZoneCount]] = defaultdict(list)
        self._grounds: dict[int, list[Ground]] = defaultdict(list)

    def add(self, scene: str, ground: Ground, area: shapely.Geometry | None, found: Detections) -> None:
        """Counts the objects of a scene, of which only ``area`` was searched if that is given."""
        shown, shapes = self._zones.on(ground)
        if not len(shown):
            return
        shown = shown if area is None else shown[shapely.area(shapely.intersection(shapes, area)) >= 1]
        objects, zones = self._zones.holding(ground, found.polygons.mean(1))
        shown = np.union1d(shown, zones)
        counts = np.zeros((len(shown), len(found.classes)), np.int64)
        np.add.at(counts, (np.searchsorted(shown, zones), found.labels[objects]), 1)
        for zone, row in zip(shown.tolist(), counts.tolist(), strict=True):
            by_class = dict(zip(found.classes, row, strict=True))
            self._rows[zone] += (
                ZoneCount(self._zones.names[zone], scene, name, by_class[name]) for name in self._classes
            )
            self._grounds[zone].append(ground)

    def rows(self) -> list[ZoneCount]:
        """In the order of the zones in their layer."""
        return [row for zone in sorted(self._rows) for row in self._rows[zone]]

    def unseen(self) -> list[str]:
        """The zones of which nothing was searched."""
        return [name for zone, name in enumerate(self._zones.names) if zone not in self._rows]

    def partly_seen(self) -> list[str]:
        """The zones that reach beyond the scenes, each with the share of it that they show."""
        shares = {zone: self._zones.share_under(zone, grounds) for zone, grounds in sorted(self._grounds.items())}
        return [f"{self._zones.names[zone]} ({share:.0%})" for zone, share in shares.items() if share < _WHOLLY]


def to_csv(rows: Sequence[ZoneCount]) -> str:
    """With the columns ``zone``, ``scene``, ``class`` and ``count``."""
    return csv_text([("zone", "scene", "class", "count"), *((*map(as_text, row[:3]), row.objects) for row in rows)])
