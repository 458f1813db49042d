"""The exact overlap of quadrilaterals: the one routine under NMS, merging and scoring. It needs no TensorFlow.

It is vectorised NumPy because Shapely, which the tests hold it to, takes thirty times as long over each pair.
"""

import numpy as np
from numpy.typing import ArrayLike

from data_tools.boxes import Floats, Ints, to_polygons
from tfrsdet.geometry.sweep import Sweep

_NEXT = [1, 2, 3, 0]
# So that the work stays in the processor's cache.
_CLIPPED_AT_ONCE, _BOUNDED_AT_ONCE = 1024, 8192
_ROUNDING = 1e-9
# A bound is loosened by this share, so that rounding never rules out a pair.
_SLACK = 1e-6
# With fewer pairs than this, clipping them all is quicker than ruling some out first.
_FEW_PAIRS = 200


class Outlines:
    """[n, 4, 2] corners, ready to be compared with others of their group. One that crosses itself stands for its hull.

    Attributes:
        areas: [n].
        bounds: [4, n]: left, top, right and bottom.
    """

    def __init__(self, polygons: Floats, groups: Ints | None = None) -> None:
        self.groups = np.zeros(len(polygons), np.int64) if groups is None else groups
        self._corners = _untangled(polygons)
        self.areas, self._frames = _areas_and_frames(self._corners)
        self.bounds: Floats = np.concatenate([self._corners.min(1), self._corners.max(1)])

    def near(self, other: Outlines, floor: float = 0.0) -> tuple[Ints, Ints]:
        """Indices into these and into the others, of pairs of one group. They include all with IoU above ``floor``."""
        return Sweep.of(self.cores(floor), self.groups).pairs(Sweep.of(other.cores(floor), other.groups))

    def cores(self, floor: float) -> Floats:
        """[4, n] horizontal boxes, smaller than ``bounds``, which meet wherever two outlines' IoU is above ``floor``.

        Such a pair shares over ``floor / (1 + floor)`` of its summed area. At most that share of an outline lies beyond
        each side of its core. So where a line runs between two cores, the outlines share too little on its two sides.
        """
        centres, first_side, second_side = self._frames[:2], self._frames[2:4], self._frames[4:6]
        share = floor / (1 + floor) * self.areas / np.maximum(self._frames[6], 1e-300) * (1 - _SLACK)
        # Along each axis, a parallelogram's area is spread as a trapezium, with ramps of the width ``short``.
        spans = np.abs(first_side), np.abs(second_side)
        long, short = np.maximum(*spans), np.minimum(*spans)
        on_ramp = 2 * share * long < short
        depth = np.where(on_ramp, np.sqrt(2 * share * long * short), short / 2 + share * long)
        reach = (long + short) / 2 - depth
        return np.concatenate(
            [np.maximum(centres - reach, self.bounds[:2]), np.minimum(centres + reach, self.bounds[2:])]
        )

    def shared(self, rows: Ints, other: Outlines, columns: Ints) -> Floats:
        """The area that each of these ``rows`` has in common with its counterpart among the other's ``columns``."""
        areas = np.zeros(len(rows))
        for start in range(0, len(rows), _CLIPPED_AT_ONCE):
            part = slice(start, start + _CLIPPED_AT_ONCE)
            areas[part] = _shared_area(self._corners.take(rows[part], 2), other._corners.take(columns[part], 2))
        most = np.minimum(self.areas[rows], other.areas[columns])
        return np.where(areas > _ROUNDING * most, np.minimum(areas, most), 0)

    def iou(self, rows: Ints, other: Outlines, columns: Ints, floor: float = 0.0) -> Floats:
        """The IoU of such pairs. One that cannot exceed ``floor`` gets 0 without being worked out."""
        areas = self.areas[rows], other.areas[columns]
        total = areas[0] + areas[1]
        least = total * (floor / (1 + floor) * (1 - _SLACK))
        possible = np.flatnonzero(np.minimum(*areas) > least)
        if len(possible) > _FEW_PAIRS:
            parts = np.split(possible, range(_BOUNDED_AT_ONCE, len(possible), _BOUNDED_AT_ONCE))
            most = [_most_shared(self._frames.take(rows[n], 1), other._frames.take(columns[n], 1)) for n in parts]
            possible = possible[np.concatenate(most) > least[possible]]
        shared, ious = self.shared(rows[possible], other, columns[possible]), np.zeros(len(rows))
        ious[possible] = np.minimum(shared / (total[possible] - shared), 1)
        return ious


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


def _areas_and_frames(corners: Floats) -> tuple[Floats, Floats]:
    """[2, 4, n] -> the [n] areas, and [7, n] parallelograms that enclose the outlines. A rectangle's is itself.

    A parallelogram is the x and y of its centre and of two sides, and its area.
    """
    a, b, c, d = corners.transpose(1, 0, 2)
    first_side, second_side, twist = ((b - a) + (c - d)) / 2, ((d - a) + (c - b)) / 2, ((a - b) + (c - d)) / 2
    # Each corner is half of ``twist`` away from a corner of the parallelogram with these sides, which grows to hold it.
    area = np.abs(_cross(first_side, second_side))
    divisor = np.where(area > 0, area, np.inf)
    longer, wider = 1 + np.abs(_cross(twist, second_side)) / divisor, 1 + np.abs(_cross(twist, first_side)) / divisor
    return area, np.vstack([(a + b + c + d) / 4, first_side * longer, second_side * wider, area * longer * wider])


def _cross(first: Floats, second: Floats) -> Floats:
    return np.asarray(first[0] * second[1] - first[1] * second[0])


def _most_shared(first: Floats, second: Floats) -> Floats:
    """[n] upper bounds on the area common to pairs of [7, n] parallelograms, at a small part of the cost of clipping.

    A parallelogram is where two strips cross. The common part lies within the crossing of any strip of the one with
    any of the other, and within the share of each strip's width that the other parallelogram spans.
    """
    offset, sides, other_sides = second[:2] - first[:2], (first[2:4], first[4:6]), (second[2:4], second[4:6])
    (uu, uv), (vu, vv) = ([np.abs(_cross(side, other)) for other in other_sides] for side in sides)

    def spanned(side: Floats, area: Floats, span: Floats) -> Floats:
        """Of the strip along ``side``. Like ``span``, it is a width times the length of that side."""
        overlap = (area + span) / 2 - np.abs(_cross(side, offset))
        return np.asarray(np.maximum(np.minimum(overlap, np.minimum(area, span)), 0))

    area, other_area = first[6], second[6]
    within_first = spanned(sides[0], area, uu + uv) * spanned(sides[1], area, vu + vv) / area
    within_second = spanned(other_sides[0], other_area, uu + vu) * spanned(other_sides[1], other_area, uv + vv)
    crossing = area * other_area / np.maximum(np.maximum(uu, uv), np.maximum(vu, vv))
    return np.asarray(np.minimum(np.minimum(within_first, within_second / other_area), crossing))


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
