"""The exact overlap of quadrilaterals: the one routine under NMS, merging and scoring. It needs no TensorFlow.

It is vectorised NumPy because Shapely, which the tests hold it to, takes thirty times as long over each pair.
"""

from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike

from data_tools.boxes import Floats, Ints, Shapes, to_polygons

_NEXT = [1, 2, 3, 0]
_PAIRS_AT_ONCE = 1024  # So that the work stays in the processor's cache.
_ROUNDING = 1e-9
# Groups lie this far apart in the index, so that it seldom offers a pair from two of them.
_GROUP_SPACING = 2.0**20


class Outlines:
    """[n, 4, 2] corners, ready to be compared with others of their group. One that crosses itself stands for its hull.

    Attributes:
        areas: [n].
        bounds: [4, n]: left, top, right and bottom.
    """

    def __init__(self, polygons: Floats, groups: Ints | None = None) -> None:
        self.groups = np.zeros(len(polygons), np.int64) if groups is None else groups
        x, y = self._corners = _untangled(polygons)
        self.areas: Floats = np.abs((x[2] - x[0]) * (y[3] - y[1]) - (y[2] - y[0]) * (x[3] - x[1])) / 2
        self.bounds: Floats = np.concatenate([self._corners.min(1), self._corners.max(1)])

    def near(self, other: "Outlines", chosen: Ints | None = None) -> tuple[Ints, Ints]:
        """Indices into these, or the ``chosen`` of them, and into the others: pairs of one group whose bounds meet."""
        chosen = np.arange(len(self.areas)) if chosen is None else chosen
        rows, columns = other._tree.query(self._diagonals[chosen])
        alike = self.groups[chosen[rows]] == other.groups[columns]
        return chosen[rows[alike]], columns[alike]

    def shared(self, rows: Ints, other: "Outlines", columns: Ints) -> Floats:
        """The area that each of these ``rows`` has in common with its counterpart among the other's ``columns``."""
        areas = np.zeros(len(rows))
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            areas[part] = _shared_area(self._corners.take(rows[part], 2), other._corners.take(columns[part], 2))
        most = np.minimum(self.areas[rows], other.areas[columns])
        return np.where(areas > _ROUNDING * most, np.minimum(areas, most), 0)

    def iou(self, rows: Ints, other: "Outlines", columns: Ints, floor: float = 0.0) -> Floats:
        """The IoU of such pairs. One that cannot exceed ``floor`` gets 0 without being worked out."""
        first, second = self.bounds.take(rows, 1), other.bounds.take(columns, 1)
        sides = np.maximum(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), 0)
        areas = self.areas[rows], other.areas[columns]
        most, total = np.minimum(sides[0] * sides[1], np.minimum(*areas)), areas[0] + areas[1]
        possible = most > floor * (total - most)
        shared, ious = self.shared(rows[possible], other, columns[possible]), np.zeros(len(rows))
        ious[possible] = np.minimum(shared / (total[possible] - shared), 1)
        return ious

    @cached_property
    def _diagonals(self) -> Shapes:
        """The cheapest shapes that have the bounds."""
        ends = self.bounds.T.reshape(-1, 2, 2) + self.groups[:, None, None] * np.array([_GROUP_SPACING, 0])
        return np.asarray(shapely.linestrings(ends), object).reshape(-1)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self._diagonals)


def iou(first: ArrayLike, second: ArrayLike) -> Floats:
    """The [n, m] intersection over union of [n, 5] and [m, 5] boxes, each (cx, cy, w, h, degrees)."""
    corners = to_polygons(first), to_polygons(second)
    if not all(np.isfinite(polygons).all() for polygons in corners):
        raise ValueError("boxes must be finite")
    outlines, others = map(Outlines, corners)
    rows, columns = outlines.near(others)
    matrix = np.zeros((len(outlines.areas), len(others.areas)))
    matrix[rows, columns] = outlines.iou(rows, others, columns)
    return matrix


def _untangled(polygons: Floats) -> Floats:
    """[n, 4, 2] -> [2, 4, n]. An outline crosses itself if it turns left twice and right twice; a swap mends that."""
    corners = np.array(polygons.T, np.float64, order="C")
    dx, dy = corners[:, _NEXT] - corners
    turns = np.sign(dx * dy[_NEXT] - dy * dx[_NEXT])
    crossed = (turns.sum(0) == 0) & turns.all(0)
    if crossed.any():
        for order, partner in (([0, 2, 1, 3], 1), ([0, 1, 3, 2], 3)):
            chosen = crossed & (turns[0] == turns[partner])
            corners[:, :, chosen] = corners[:, :, chosen][:, order]
    return corners


def _shared_area(first: Floats, second: Floats) -> Floats:
    """The area common to each pair of simple polygons, given as [2, corners, n].

    A polygon is the signed sum of the regions under its edges. So the common area is half the sum, over each pair of
    edges, of the area between the two where both are overhead, signed by whether they run the same way. That is
    continuous in the corners, so shared edges and corners are no special case.
    """
    left, right, height, slope, way = (field[:, None] for field in _edges(first))
    left2, right2, height2, slope2, way2 = _edges(second)
    start = np.maximum(left, left2)
    width = np.maximum(np.minimum(right, right2) - start, 0)
    gap = height - height2 + slope * (start - left) - slope2 * (start - left2)
    last_gap = gap + (slope - slope2) * width
    both = np.abs(gap) + np.abs(last_gap) + 1e-300
    between = width * (both / 2 + np.minimum(gap * last_gap, 0) / both)
    return np.asarray(np.abs((way * way2 * between).sum((0, 1))) / 2)


def _edges(corners: Floats) -> tuple[Floats, ...]:
    """Each edge's least and greatest x, its y at the former, its slope, and whether it runs right (1) or left (-1)."""
    (x, y), (next_x, next_y) = corners, corners[:, _NEXT]
    run = next_x - x
    slope = (next_y - y) / np.where(np.abs(run) < 1e-100, np.inf, run)
    return np.minimum(x, next_x), np.maximum(x, next_x), np.where(run > 0, y, next_y), slope, np.sign(run)
