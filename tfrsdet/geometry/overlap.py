"""Exact polygon overlap on Shapely: the one routine under NMS, merging and scoring. It needs no TensorFlow."""

import numpy as np
import shapely
from numpy.typing import ArrayLike

from data_tools.boxes import Floats, Ints, Shapes, to_polygons


def to_shapes(polygons: Floats) -> Shapes:
    """[n, 4, 2] corners as Shapely geometries. An outline that crosses itself stands for its hull."""
    shapes: Shapes = np.asarray(shapely.polygons(polygons), object).reshape(-1)
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.convex_hull(shapes[broken])
    return shapes


def paired_iou(first: Shapes, second: Shapes, floor: float = 0.0) -> Floats:
    """The IoU of each shape with its counterpart. A pair that cannot exceed ``floor`` gets 0 without being clipped."""
    areas = shapely.area(first), shapely.area(second)
    bounds = shapely.bounds(first), shapely.bounds(second)
    sides = np.minimum(bounds[0][:, 2:], bounds[1][:, 2:]) - np.maximum(bounds[0][:, :2], bounds[1][:, :2])
    most = np.minimum(np.maximum(sides, 0).prod(1), np.minimum(*areas))
    total = areas[0] + areas[1]
    possible = most > floor * (total - most)
    shared = shapely.area(shapely.intersection(first[possible], second[possible]))
    ious = np.zeros(len(first))
    ious[possible] = np.minimum(shared / (total[possible] - shared), 1)
    return ious


def nearby_pairs(first: Shapes, first_labels: Ints, tree: shapely.STRtree, tree_labels: Ints) -> tuple[Ints, Ints]:
    """Indices into ``first`` and into the tree, of the pairs that have one label and whose upright bounds meet."""
    rows, columns = tree.query(first)
    alike = first_labels[rows] == tree_labels[columns]
    return rows[alike], columns[alike]


def iou(first: ArrayLike, second: ArrayLike) -> Floats:
    """The [n, m] intersection over union of [n, 5] and [m, 5] boxes, each (cx, cy, w, h, degrees)."""
    corners = to_polygons(first), to_polygons(second)
    if not all(np.isfinite(polygons).all() for polygons in corners):
        raise ValueError("boxes must be finite")
    shapes, others = map(to_shapes, corners)
    rows, columns = shapely.STRtree(others).query(shapes)
    matrix = np.zeros((len(shapes), len(others)))
    matrix[rows, columns] = paired_iou(shapes[rows], others[columns])
    return matrix
