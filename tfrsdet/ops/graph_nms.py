"""Exact rotated IoU and greedy NMS for exported graphs. A test holds them to the host's.

They use only ops that ONNX and LiteRT have too.
"""

from typing import NamedTuple

import tensorflow as tf

from tfrsdet.ops.frames import direction, horizontal_extents, to_frame

BLOCK = 256
_TINY_AREA = 1e-30


class _Boxes(NamedTuple):
    """Some of the boxes, best first, with each one's index among them all."""

    indices: tf.Tensor
    boxes: tf.Tensor
    groups: tf.Tensor

    def take(self, positions: tf.Tensor) -> _Boxes:
        return _Boxes(*(tf.gather(field, positions) for field in self))


def paired_iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The IoU of each of [n, 5] boxes with its counterpart.

    In the second box's frame, clamping the first one's outline into the second gives a closed path around exactly
    their intersection. Clamping is continuous, so shared edges and corners are no special case.
    """
    cos, sin = (value[:, None] for value in direction(first - second))
    along, across = first[:, 2:3] * [-0.5, 0.5, 0.5, -0.5], first[:, 3:4] * [-0.5, -0.5, 0.5, 0.5]
    centre = tf.stack(to_frame(first, second), -1)
    starts = centre[:, None] + tf.stack([along * cos - across * sin, along * sin + across * cos], -1)
    edges = _following(starts) - starts
    half = second[:, None, 2:4] / 2
    points = tf.reshape(starts[:, :, None] + _bends(starts, edges, half)[..., None] * edges[:, :, None], [-1, 20, 2])
    x, y = tf.unstack(tf.maximum(tf.minimum(points, half), -half), axis=2)
    areas = first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]
    shared = tf.abs(tf.reduce_sum((x + _following(x)) * (_following(y) - y), 1)) / 2
    shared = tf.minimum(shared, tf.minimum(*areas))
    return shared / tf.maximum(areas[0] + areas[1] - shared, _TINY_AREA)


def suppress(boxes: tf.Tensor, scores: tf.Tensor, groups: tf.Tensor, threshold: float) -> tf.Tensor:
    """The indices of the boxes that greedy NMS keeps within each group, best first, however many they are."""

    # OpenVINO cannot read an ONNX loop that passes a tensor on unchanged, and confuses lengths that start equal and
    # then part. So the loop carries one shrinking list, whose first ``settled`` boxes are those kept so far.
    def settle_block(settled: tf.Tensor, alive: _Boxes) -> tuple[tf.Tensor, _Boxes]:
        waiting = tf.range(settled, tf.size(alive.indices))
        places = waiting[:BLOCK]
        block, outranks = alive.take(places), tf.cast(places[:, None] < places, tf.float32)
        winners = _chosen(places, _survivors(_conflicts(block, block, threshold) * outranks))
        unbeaten = tf.reduce_max(_conflicts(alive.take(winners), alive.take(waiting), threshold), 0) < 1
        rest = _chosen(waiting, unbeaten & (waiting >= settled + BLOCK))
        return settled + tf.size(winners), alive.take(tf.concat([tf.range(settled), winners, rest], 0))

    order, vector = tf.argsort(scores, direction="DESCENDING", stable=True), tf.TensorShape([None])
    _, kept = tf.while_loop(
        lambda settled, alive: settled < tf.size(alive.indices),
        settle_block,
        (tf.constant(0), _Boxes(order, tf.gather(boxes, order), tf.gather(groups, order))),
        shape_invariants=(tf.TensorShape([]), _Boxes(vector, tf.TensorShape([None, 5]), vector)),
    )
    return kept.indices


def _chosen(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, tf.where(mask)[:, 0])


def _conflicts(first: _Boxes, second: _Boxes, threshold: float) -> tf.Tensor:
    """[m, n]: 1 where two boxes of one group overlap by more than ``threshold``, and otherwise 0."""
    reaches = horizontal_extents(first.boxes) / 2, horizontal_extents(second.boxes) / 2
    near = first.groups[:, None] == second.groups
    for axis in (0, 1):
        distance = tf.abs(first.boxes[:, axis : axis + 1] - second.boxes[:, axis])
        near &= distance <= reaches[0][:, axis : axis + 1] + reaches[1][:, axis]
    pairs = tf.cast(tf.where(near), tf.int32)
    overlaps = paired_iou(tf.gather(first.boxes, pairs[:, 0]), tf.gather(second.boxes, pairs[:, 1]))
    return tf.scatter_nd(pairs, tf.cast(overlaps > threshold, tf.float32), tf.shape(near))


def _survivors(beats: tf.Tensor) -> tf.Tensor:
    """[n, n], 1 where a better box conflicts with a worse -> [n]: whether each stays.

    A box that nothing beats is certain to stay, so those that it beats are out, and beat nothing from then on.
    """

    def knock_out(beats: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        certain = 1 - tf.reduce_max(beats, 0)
        void = beats * tf.reduce_max(certain[:, None] * beats, 0)[:, None]
        return beats - void, tf.reduce_max(void)

    beats, _ = tf.while_loop(lambda _, changed: changed > 0, knock_out, (beats, tf.reduce_max(beats)))
    return tf.reduce_max(beats, 0) < 1


def _bends(starts: tf.Tensor, edges: tf.Tensor, half: tf.Tensor) -> tf.Tensor:
    """[n, 4, 5] rising fractions of each edge: 0, and where it crosses the four lines at -``half`` and ``half``."""
    # An edge never crosses the lines that it runs along, and a needless bend does no harm.
    steps = edges + tf.cast(edges == 0, tf.float32)
    crossings = [tf.clip_by_value((limit - starts) / steps, 0.0, 1.0) for limit in (-half, half)]
    enters, leaves = tf.unstack(tf.minimum(*crossings), axis=2), tf.unstack(tf.maximum(*crossings), axis=2)
    middle = tf.maximum(*enters), tf.minimum(*leaves)
    rising = tf.minimum(*enters), tf.minimum(*middle), tf.maximum(*middle), tf.maximum(*leaves)
    return tf.stack([tf.zeros_like(rising[0]), *rising], -1)


def _following(points: tf.Tensor) -> tf.Tensor:
    """[n, points, ...]: the next point of each closed path."""
    return tf.concat([points[:, 1:], points[:, :1]], 1)
