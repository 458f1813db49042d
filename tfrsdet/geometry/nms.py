"""Greedy rotated non-maximum suppression on the host. ``graph_nms`` is its twin inside the SavedModel."""

import numpy as np

from data_tools.boxes import Floats, Ints
from data_tools.detections import Detections
from tfrsdet.geometry.overlap import Outlines

# The best undecided objects are settled a block at a time. A block grows while its objects have few neighbours.
BLOCK, LARGEST_BLOCK, FEW_PAIRS = 256, 8192, 100_000


def suppress(found: Detections, threshold: float) -> Detections:
    """Drops each object whose IoU with a better, kept one of its class is above ``threshold``. The best comes first."""
    if len(found) < 2:
        return found
    leaders = leaders_of(Outlines(found.polygons, found.labels), found.scores, threshold)
    return found[survivors(leaders, found.scores)]


def survivors(leaders: Ints, scores: Floats) -> Ints:
    """The indices of the objects that are their own leaders, best first."""
    kept = np.flatnonzero(leaders == np.arange(len(leaders)))
    return kept[np.argsort(-scores[kept], kind="stable")]


def leaders_of(outlines: Outlines, scores: Floats, threshold: float) -> Ints:
    """For each object, the index of a better one that suppresses it, or its own if it is kept.

    The result is that of the one-by-one loop, but reached in a few vectorised rounds: an object with no better
    neighbour left is certain to stay, so all such objects suppress at once. Only pairs with a kept object are clipped.
    """
    order, size = np.argsort(-scores, kind="stable"), BLOCK
    ranks, leaders, undecided = np.argsort(order), np.arange(len(scores)), np.ones(len(scores), bool)
    while len(order := order[undecided[order]]):
        block = order[:size]
        better, worse = outlines.near(outlines, block)
        size = min(2 * size, LARGEST_BLOCK) if len(better) < FEW_PAIRS else max(size // 2, BLOCK)
        live = (ranks[better] < ranks[worse]) & undecided[worse]
        while len(block):
            better, worse = better[live], worse[live]
            undecided[block] = False
            undecided[worse] = True
            winning, challenged = better[~undecided[better]], worse[~undecided[better]]
            beaten = outlines.iou(winning, outlines, challenged, threshold) > threshold
            leaders[challenged[beaten]], undecided[challenged[beaten]] = winning[beaten], False
            block, live = block[undecided[block]], undecided[better] & undecided[worse]
    return leaders
