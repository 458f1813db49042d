"""What was found in one image."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import shapely

from data_tools.boxes import Bools, Floats, Ints, Pixels, first_edge_headings, from_polygons


@dataclass(frozen=True, repr=False)
class Detections:
    """Objects in the image's own pixels.

    Attributes:
        polygons: [n, 4, 2] corners.
        scores: [n], from 0 to 1.
        labels: [n] indices into ``classes``.
        classes: The names of all the model's classes.
        class_map: From the scanning network, [height, width]: 0 for background, or one more than each pixel's label.
        heading_classes: The classes that have headings. Their corners run clockwise, with the front edge first.
    """

    polygons: Floats
    scores: Floats
    labels: Ints
    classes: tuple[str, ...]
    class_map: Pixels | None = None
    heading_classes: tuple[str, ...] = ()

    @staticmethod
    def joined(parts: Sequence[Detections], classes: tuple[str, ...]) -> Detections:
        """All the parts' objects, in order. The parts are from one model."""
        return Detections(
            np.concatenate([np.empty((0, 4, 2)), *(part.polygons for part in parts)]),
            np.concatenate([np.empty(0), *(part.scores for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.labels for part in parts)]),
            classes,
            heading_classes=parts[0].heading_classes if parts else (),
        )

    @cached_property
    def boxes(self) -> Floats:
        """[n, 5]: (cx, cy, w, h, angle), with ``w >= h`` and the angle in degrees in [-90, 90)."""
        return from_polygons(self.polygons)

    @property
    def headings(self) -> Floats:
        """[n] degrees in [0, 360), from +x toward +y, in which each object points; NaN where that is not known."""
        known = np.array([name in self.heading_classes for name in self.classes], bool)
        return np.where(known[self.labels], first_edge_headings(self.polygons), np.nan)

    @property
    def names(self) -> list[str]:
        """[n] class names."""
        return [self.classes[label] for label in self.labels]

    @property
    def counts(self) -> dict[str, int]:
        """How many objects there are of each class that has any, the most common first."""
        return dict(Counter(self.names).most_common())

    def __repr__(self) -> str:
        return f"<Detections: {summary(self.counts)}>"

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: Ints | Bools | slice) -> Self:
        return replace(self, polygons=self.polygons[chosen], scores=self.scores[chosen], labels=self.labels[chosen])

    def moved(self, scale: Floats | float = 1.0, offset: Floats | float = 0.0) -> Self:
        """The objects with each corner at ``corner * scale + offset``."""
        return replace(self, polygons=self.polygons * scale + offset)

    def above(self, min_score: float | Mapping[str, float]) -> Self:
        """The objects that score at least ``min_score``, which may differ by class."""
        if isinstance(min_score, Mapping):
            return self[self.scores >= np.array([min_score[name] for name in self.classes])[self.labels]]
        return self[self.scores >= min_score]

    def only(self, classes: Collection[str] | None = None, area: shapely.Geometry | None = None) -> Self:
        """The objects of these classes whose centres are in an area of the image. Labels keep their meaning."""
        wanted = np.array([classes is None or name in classes for name in self.classes], bool)
        kept, class_map = wanted[self.labels], self.class_map
        if class_map is not None and classes is not None:
            class_map = class_map * np.append(False, wanted)[class_map]
        if area is not None:
            shapely.prepare(area)
            kept &= shapely.intersects_xy(area, self.polygons.mean(1))
        return replace(self[kept], class_map=class_map)


def summary(counts: Mapping[str, int]) -> str:
    """As in ``ship: 12, harbor: 1``."""
    return ", ".join(f"{name}: {count}" for name, count in counts.items()) or "nothing"
