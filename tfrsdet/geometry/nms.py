"""Greedy rotated non-maximum suppression on the host. ``graph_nms`` is its twin inside the SavedModel."""

import numpy as np
import shapely

from data_tools.boxes import Ints
from data_tools.detections import Detections
from tfrsdet.geometry.overlap import nearby_pairs, paired_iou, to_shapes

BLOCK = 256


def suppress(found: Detections, threshold: float) -> Detections:
    """Drops each object whose IoU with a better, kept one of its class is above ``threshold``. The best comes first."""
    return found[survivors(found, threshold)]


def survivors(found: Detections, threshold: float) -> Ints:
    """The indices of the objects that ``suppress`` keeps.

    The result is that of the one-by-one loop, but reached in a few vectorised rounds: an object with no better
    neighbour left is certain to stay, so all such objects suppress at once. Only pairs with a kept object are clipped.
    """
    order = np.argsort(-found.scores, kind="stable")
    shapes, labels = to_shapes(found.polygons[order]), found.labels[order]
    tree = shapely.STRtree(shapes)
    kept, undecided = np.zeros(len(found), bool), np.ones(len(found), bool)
    while len(block := np.flatnonzero(undecided)[:BLOCK]):
        rows, worse = nearby_pairs(shapes[block], labels[block], tree, labels)
        better = block[rows]
        while len(block):
            live = (better < worse) & undecided[better] & undecided[worse]
            better, worse = better[live], worse[live]
            winners = block[~np.isin(block, worse, kind="table")]
            kept[winners], undecided[winners] = True, False
            winning, challenged = better[kept[better]], worse[kept[better]]
            undecided[challenged[paired_iou(shapes[winning], shapes[challenged], threshold) > threshold]] = False
            block = block[undecided[block]]
    return order[kept]
