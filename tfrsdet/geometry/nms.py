"""Greedy rotated non-maximum suppression on the host. ``graph_nms`` is its twin inside the SavedModel."""

import numpy as np

from data_tools.boxes import Floats, Ints
from data_tools.detections import Detections
from tfrsdet.geometry.overlap import Outlines
from tfrsdet.geometry.sweep import Sweep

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

    The result is that of the one-by-one loop. The best undecided objects are settled among themselves, and those that
    stay then suppress all the others at once. Only pairs with a kept object are clipped.
    """
    order, size = np.argsort(-scores, kind="stable"), BLOCK
    ranks, leaders, undecided = np.empty_like(order), np.arange(len(scores)), np.ones(len(scores), bool)
    ranks[order] = leaders

    def challenge(kept: Ints, rivals: Ints) -> None:
        beaten = outlines.iou(kept, outlines, rivals, threshold) > threshold
        leaders[rivals[beaten]], undecided[rivals[beaten]] = kept[beaten], False

    waiting = Sweep.of(outlines.cores(threshold), outlines.groups)
    while len(order := order[undecided[order]]):
        members = order[:size]
        in_block = ranks[waiting.indices] <= ranks[members[-1]]
        block, waiting = waiting.take(in_block), waiting.take(~in_block)
        better, worse = block.pairs(block)
        pairs, live = len(better), ranks[better] < ranks[worse]
        while len(members):
            # An object with no better neighbour left is certain to stay.
            better, worse = better[live], worse[live]
            undecided[members] = False
            undecided[worse] = True
            staying = ~undecided[better]
            challenge(better[staying], worse[staying])
            members, live = members[undecided[members]], undecided[better] & undecided[worse]
        if len(waiting.indices):
            kept, rivals = block.take(leaders[block.indices] == block.indices).pairs(waiting)
            challenge(kept, rivals)
            waiting, pairs = waiting.take(undecided[waiting.indices]), pairs + len(kept)
        size = min(2 * size, LARGEST_BLOCK) if pairs < FEW_PAIRS else max(size // 2, BLOCK)
    return leaders
