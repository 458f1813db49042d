"""The one box convention, and its conversions to and from corners.

A box is ``(cx, cy, w, h, angle)`` in pixels. The origin is the top-left corner of the top-left pixel and y points
down. ``w >= h``. The angle is in degrees in [-90, 90), from +x to the long side, positive toward +y::

    +--------> x        (50, 20, 40, 10, 0) spans x 30 to 70 and y 15 to 25.
    |  `.  ) angle      At 30 degrees, its right end dips on the screen.
    v y   `.

A heading stands beside a box: degrees in [0, 360) in the same sense, from the centre to the middle of the front edge,
or NaN where it is not known. That edge can be any of the four, as a plane may be wider than it is long.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
Shapes = NDArray[Any]  # Of Shapely geometries.

_UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def as_boxes(boxes: ArrayLike) -> Floats:
    """One box, several or none, as an [n, 5] array."""
    array = np.asarray(boxes, np.float64)
    if array.size and array.shape[-1:] != (5,):
        raise ValueError(f"expected boxes of (cx, cy, w, h, angle), but got an array of shape {array.shape}")
    return array.reshape(-1, 5)


def normalise(boxes: ArrayLike) -> Floats:
    """The same [n, 5] rectangles in the convention. A square's angle is the one in [-45, 45)."""
    x, y, w, h, angle = as_boxes(boxes).T
    angle = np.where(w < h, angle + 90, angle)
    period = np.where(np.abs(w - h) <= 1e-6 * np.abs(h), 90, 180)
    # Rounding first keeps an angle a hair under the upper limit from standing apart from its twin at the lower one.
    angle = (np.round(angle, 6) + period / 2) % period - period / 2
    return np.stack([x, y, np.maximum(w, h), np.minimum(w, h), angle], -1)


def axes(boxes: Floats) -> Floats:
    """[n, 5] -> [n, 2, 2]: the unit vectors along each box's first and second side."""
    cos, sin = np.cos(np.radians(boxes[:, 4])), np.sin(np.radians(boxes[:, 4]))
    return np.stack([cos, sin, -sin, cos], -1).reshape(-1, 2, 2)


def to_polygons(boxes: ArrayLike) -> Floats:
    """[n, 5] boxes -> [n, 4, 2] corners, clockwise on the screen, starting with a ``w`` side."""
    array = as_boxes(boxes)
    corners: Floats = (_UNIT_CORNERS * array[:, None, 2:4]) @ axes(array) + array[:, None, :2]
    return corners


def first_edge_headings(polygons: Floats) -> Floats:
    """The heading of each of [n, 4, 2] quadrilaterals whose first two corners are its front."""
    x, y = (polygons[:, 0] + polygons[:, 1] - polygons[:, 2] - polygons[:, 3]).T
    return np.asarray(np.round(np.degrees(np.arctan2(y, x)), 6) % 360)


def front_first(polygons: Floats, headings: Floats) -> Floats:
    """[n, 4, 2] rectangles with their corners clockwise, from the edge that faces each heading. NaN changes nothing."""
    known = np.flatnonzero(~np.isnan(headings))
    if not len(known):
        return polygons.copy()
    corners = polygons[known]
    (x1, y1), (x2, y2) = (corners[:, 2] - corners[:, 0]).T, (corners[:, 3] - corners[:, 1]).T
    corners = np.where((x1 * y2 < y1 * x2)[:, None, None], corners[:, ::-1], corners)
    quarter_turns = np.rint((headings[known] - first_edge_headings(corners)) / 90).astype(int)
    result = polygons.copy()
    result[known] = np.take_along_axis(corners, (quarter_turns[:, None, None] + np.arange(4)[:, None]) % 4, 1)
    return result


def enclose(points: Floats, angles: Floats) -> Floats:
    """The smallest box at each of [n] angles around [n, k, 2] points. Its first side lies along that angle."""
    frames = axes(np.column_stack([np.zeros((len(angles), 4)), angles]))
    local = points @ frames.transpose(0, 2, 1)
    low, high = local.min(1), local.max(1)
    return np.column_stack([((low + high)[:, None] / 2 @ frames)[:, 0], high - low, angles])


def from_polygons(polygons: ArrayLike) -> Floats:
    """The smallest rectangle around each of [n, 4, 2] quadrilaterals, whatever the order of their corners."""
    corners = np.asarray(polygons, np.float64).reshape(-1, 4, 2)
    # The smallest rectangle lies along an edge of the hull, and every such edge joins two of the corners.
    edges = corners[:, [1, 2, 3, 2, 3, 3]] - corners[:, [0, 0, 0, 1, 1, 2]]
    angles: Floats = np.sort(np.round(np.degrees(np.arctan2(edges[..., 1], edges[..., 0])), 9) % 90, 1)
    options = enclose(corners.repeat(6, 0), angles.ravel()).reshape(-1, 6, 5)
    areas = options[..., 2] * options[..., 3]
    best = np.argmax(areas <= areas.min(1, keepdims=True) * (1 + 1e-9), 1)
    return normalise(options[np.arange(len(corners)), best])


def upright(polygons: Floats) -> Floats:
    """The [n, 4, 2] corners of the upright boxes around [n, 4, 2] quadrilaterals."""
    return to_polygons(enclose(polygons, np.zeros(len(polygons))))


def smallest_rectangle(points: ArrayLike) -> Floats:
    """The [4, 2] corners of the smallest rectangle around any number of [k, 2] points."""
    array = np.asarray(points, np.float64).reshape(-1, 2)
    angle = cv2.minAreaRect((array - array[0]).astype(np.float32))[2]
    corners: Floats = to_polygons(enclose(array[None], np.array([angle], np.float64)))[0]
    return corners


def areas(polygons: Floats) -> Floats:
    """The area of the hull of each of [n, 4, 2] quadrilaterals, exact when it is convex."""
    a, b, c, d = polygons.transpose(1, 0, 2)
    diagonals = [(c - a, d - b), (b - a, d - c), (d - a, c - b)]
    result: Floats = np.max([abs(u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]) for u, v in diagonals], 0) / 2
    return result
