"""Visits each object's own cells, so that the work follows the area that the objects cover and not their number."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfrsdet.models.chunks import marked_indices
from tfrsdet.models.targets import PADDING, Targets
from tfrsdet.ops.coding import Pyramid
from tfrsdet.ops.frames import horizontal_extents, to_frame

# A box is widened to this, so that the smallest object still holds a cell at stride 8.
MIN_HALF_SIDE = 8.0
# Each iteration of the loop takes this share of the batch's number of cells, in pairs.
PAIRS_PER_CELL = 0.5


class Pairs(NamedTuple):
    """[n] pairs of an object and a cell near it. All the pairs of one object are side by side.

    Attributes:
        objects: The object's index within its image.
        boxes: [n, 5], its box.
        labels: Its label.
        cells: The cell's index within the whole batch.
        inside: Whether the cell's centre lies in the widened box. It is False for a pair that is only padding.
        first: Where, among these pairs, the object's begin.
        last: Where they end.
    """

    objects: tf.Tensor
    boxes: tf.Tensor
    labels: tf.Tensor
    cells: tf.Tensor
    inside: tf.Tensor
    first: tf.Tensor
    last: tf.Tensor


def fold_cells[State](
    targets: Targets, pyramid: Pyramid, shape: tf.TensorShape, state: State, update: Callable[[State, Pairs], State]
) -> State:
    """Calls ``update(state, pairs)`` until every object that is not padding has met every cell inside it.

    On each level, an object is paired with the block of cells under its horizontal bounds. Each pass takes as many
    whole objects as fit a fixed number of pairs. That is at least an image's number of cells, so any object fits.

    Args:
        shape: [batch, cells].
    """
    objects, (batch, cell_count) = tf.shape(targets.labels)[1], shape
    size = max(cell_count, round(PAIRS_PER_CELL * batch * cell_count))
    level_starts = tf.cumsum(tf.reduce_prod(pyramid.grids, 1), exclusive=True)

    boxes, labels = tf.reshape(targets.boxes, [-1, 5]), tf.reshape(targets.labels, [-1])
    widened = tf.concat([boxes[:, :2], tf.maximum(boxes[:, 2:4], 2 * MIN_HALF_SIDE), boxes[:, 4:]], -1)
    corners, sides = _blocks(widened, pyramid)
    block_sizes = sides[..., 0] * sides[..., 1] * tf.cast(labels != PADDING, tf.int32)[:, None]
    block_starts = tf.cumsum(block_sizes, 1, exclusive=True)
    counts = tf.reduce_sum(block_sizes, 1)
    ends, present = tf.cumsum(counts), marked_indices(counts > 0, spare=1)

    def iteration(start: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        stop = tf.reduce_max(tf.where(ends <= start + size, ends, 0))
        ending = tf.where((counts > 0) & (ends > start) & (ends < start + size), ends - start, -1)
        earlier = tf.math.count_nonzero((counts > 0) & (ends <= start), dtype=tf.int32)
        owners = tf.gather(present, earlier + tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(ends), ending, size)))
        real = tf.range(size) < stop - start
        last = tf.where(real, tf.gather(ends, owners) - start - 1, size - 1)
        first = tf.where(real, last + 1 - tf.gather(counts, owners), stop - start)

        place = tf.range(size) - first
        level = tf.math.count_nonzero(tf.gather(block_starts, owners) <= place[:, None], 1, dtype=tf.int32) - 1
        block = tf.stack([owners, level], -1)
        place -= tf.gather_nd(block_starts, block)
        columns = tf.maximum(tf.gather_nd(sides, block)[:, 0], 1)
        column, row = tf.unstack(tf.gather_nd(corners, block) + tf.stack([place % columns, place // columns], -1), 2, 1)
        cell = tf.gather(level_starts, level) + row * tf.gather(pyramid.grids[:, 1], level) + column
        cells = tf.where(real, owners // objects * cell_count + cell, 0)

        centres = (tf.cast(tf.stack([column, row], -1), tf.float32) + 0.5) * tf.gather(pyramid.strides, level)[:, None]
        reach = tf.gather(widened, owners)
        along, across = to_frame(centres, reach)
        inside = real & (tf.abs(along) <= reach[:, 2] / 2) & (tf.abs(across) <= reach[:, 3] / 2)
        pairs = Pairs(owners % objects, tf.gather(boxes, owners), tf.gather(labels, owners), cells, inside, first, last)
        return stop, update(state, pairs)

    result: State = tf.while_loop(lambda start, _: start < ends[-1], iteration, (0, state), parallel_iterations=1)[1]
    return result


def _blocks(boxes: tf.Tensor, pyramid: Pyramid) -> tuple[tf.Tensor, tf.Tensor]:
    """[n, levels, 2] each: the first (column, row) of the cells under each box's horizontal bounds, and their count."""
    reach = horizontal_extents(boxes) / 2 + 0.01  # Rounding must not lose a cell on the very edge.
    low, high = ((boxes[:, :2] + sign * reach)[:, None] / pyramid.strides[:, None] - 0.5 for sign in (-1, 1))
    limits = tf.cast(pyramid.grids[:, ::-1], tf.float32)
    start, stop = (
        tf.cast(tf.clip_by_value(edge, 0.0, limits), tf.int32) for edge in (tf.math.ceil(low), tf.floor(high) + 1)
    )
    return start, stop - start
