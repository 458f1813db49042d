"""Exact rotated IoU and greedy NMS in TensorFlow ops, for the SavedModel. A test holds them to the host's."""

import tensorflow as tf

from tfrsdet.ops.frames import direction, to_frame, upright_extents

BLOCK = 256


def paired_iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The IoU of each of [n, 5] boxes with its counterpart.

    In the second box's frame, clamping the first one's outline into the second gives a closed path around exactly
    their intersection. Clamping is continuous, so shared edges and corners are no special case.
    """
    cos, sin = (value[:, None] for value in direction(first - second))
    along, across = first[:, 2:3] * [-0.5, 0.5, 0.5, -0.5], first[:, 3:4] * [-0.5, -0.5, 0.5, 0.5]
    centre = tf.stack(to_frame(first, second), -1)
    starts = centre[:, None] + tf.stack([along * cos - across * sin, along * sin + across * cos], -1)
    edges = tf.roll(starts, -1, 1) - starts
    half = second[:, None, 2:4] / 2
    # The clamped path bends only where an edge crosses one of the second box's four lines.
    crossings = tf.concat([tf.math.divide_no_nan(limit - starts, edges) for limit in (-half, half)], -1)
    bends = tf.pad(tf.sort(tf.clip_by_value(crossings, 0.0, 1.0)), [[0, 0], [0, 0], [1, 0]])
    points = tf.reshape(starts[:, :, None] + bends[..., None] * edges[:, :, None], [-1, 20, 2])
    x, y = tf.unstack(tf.maximum(tf.minimum(points, half), -half), axis=-1)
    areas = first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]
    shared = tf.abs(tf.reduce_sum((x + tf.roll(x, -1, 1)) * (tf.roll(y, -1, 1) - y), 1)) / 2
    shared = tf.minimum(shared, tf.minimum(*areas))
    return tf.math.divide_no_nan(shared, areas[0] + areas[1] - shared)


def suppress(boxes: tf.Tensor, scores: tf.Tensor, groups: tf.Tensor, threshold: float) -> tf.Tensor:
    """The indices of the boxes that greedy NMS keeps within each group, best first, however many they are."""

    def conflicts(better: tf.Tensor, worse: tf.Tensor) -> tf.Tensor:
        """[k, 2] positions in two lists of indices, of the pairs that overlap too much."""
        first, second = tf.gather(boxes, better), tf.gather(boxes, worse)
        reach = (upright_extents(first)[:, None] + upright_extents(second)) / 2
        near = tf.reduce_all(tf.abs(first[:, None, :2] - second[:, :2]) < reach, -1)
        pairs = tf.where(near & (tf.gather(groups, better)[:, None] == tf.gather(groups, worse)))
        overlaps = paired_iou(tf.gather(first, pairs[:, 0]), tf.gather(second, pairs[:, 1]))
        return tf.boolean_mask(pairs, overlaps > threshold)

    def unmarked(positions: tf.Tensor, marks: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(tf.cast(marks, tf.int32), positions, tf.size(like)) == 0

    def settle_block(kept: tf.Tensor, waiting: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        block, rest = waiting[:BLOCK], waiting[BLOCK:]
        pairs = conflicts(block, block)
        better, worse = tf.unstack(tf.boolean_mask(pairs, pairs[:, 0] < pairs[:, 1]), 2, 1)
        # "A box stays unless a better one that stays conflicts with it" has one fixed point: the greedy answer.
        stays, _ = tf.while_loop(
            lambda now, before: tf.reduce_any(now != before),
            lambda now, _: (unmarked(worse, tf.gather(now, better), block), now),
            (tf.ones_like(block, tf.bool), tf.zeros_like(block, tf.bool)),
        )
        winners = tf.boolean_mask(block, stays)
        beaten = conflicts(winners, rest)[:, 1]
        return tf.concat([kept, winners], 0), tf.boolean_mask(rest, unmarked(beaten, tf.ones_like(beaten), rest))

    return tf.while_loop(
        lambda _, waiting: tf.size(waiting) > 0,
        settle_block,
        (tf.zeros([0], tf.int32), tf.argsort(scores, direction="DESCENDING", stable=True)),
        shape_invariants=(tf.TensorShape([None]),) * 2,
    )[0]
