"""Boxes as tensors: their own coordinate frames, and the overlaps that training uses. All shapes broadcast."""

import math

import tensorflow as tf

from tfrsdet.ops.csl import wrap_degrees

SQUARE_FROM, ROUND_FROM = 0.95, 0.85
# A square's first side stays this much the longer, so that rounding never swaps the two.
_SQUARE_LEAD = 1.003
_EPSILON = 1e-7


def columns(values: tf.Tensor) -> list[tf.Tensor]:
    """[..., k] -> k of [...]. It stands for ``tf.unstack``, which LiteRT refuses to run on an empty tensor."""
    return [values[..., index] for index in range(values.shape[-1])]


def direction(boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The cosine and sine of each [..., 5] box's angle."""
    radians = boxes[..., 4] * (math.pi / 180)
    return tf.cos(radians), tf.sin(radians)


def to_frame(points: tf.Tensor, boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """How far points, whose last axis starts with (x, y), lie from the boxes' centres: along and across each box."""
    cos, sin = direction(boxes)
    x, y = points[..., 0] - boxes[..., 0], points[..., 1] - boxes[..., 1]
    return x * cos + y * sin, y * cos - x * sin


def from_frame(along: tf.Tensor, across: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """The inverse of ``to_frame``: [..., 2] points."""
    cos, sin = direction(boxes)
    return tf.stack([boxes[..., 0] + along * cos - across * sin, boxes[..., 1] + along * sin + across * cos], -1)


def long_side_first(boxes: tf.Tensor) -> tf.Tensor:
    """The same [..., 5] rectangles, with ``w >= h`` and the angle in [-90, 90)."""
    x, y, w, h, angle = columns(boxes)
    angle = wrap_degrees(tf.where(w < h, angle + 90, angle))
    return tf.stack([x, y, tf.maximum(w, h), tf.minimum(w, h), angle], -1)


def steady_squares(boxes: tf.Tensor, round_shape: tf.Tensor | bool) -> tf.Tensor:
    """[..., 5] boxes whose angles noise cannot flip: a near square's is in [-45, 45), and a round object's is 0."""
    x, y, w, h, angle = columns(boxes)
    horizontal = (h >= ROUND_FROM * w) & round_shape
    side, turn = tf.sqrt(w * h), tf.where(horizontal, 0.0, wrap_degrees(2 * angle) / 2)
    squares = tf.stack([x, y, side * _SQUARE_LEAD, side / _SQUARE_LEAD, turn], -1)
    return tf.where((horizontal | (h >= SQUARE_FROM * w))[..., None], squares, boxes)


def horizontal_boxes(boxes: tf.Tensor) -> tf.Tensor:
    """The enclosing horizontal boxes of [..., 5] boxes, as (cx, cy, width, height, 0)."""
    return tf.concat([boxes[..., :2], horizontal_extents(boxes), tf.zeros_like(boxes[..., 4:])], -1)


def horizontal_extents(boxes: tf.Tensor) -> tf.Tensor:
    """[..., 5] -> [..., 2]: the width and height of each box's enclosing horizontal box."""
    cos, sin = (tf.abs(value) for value in direction(boxes))
    w, h = boxes[..., 2], boxes[..., 3]
    return tf.stack([w * cos + h * sin, w * sin + h * cos], -1)


def horizontal_iou(centres: tf.Tensor, extents: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """The IoU of horizontal boxes, given as [..., 2] centres and extents, with the enclosing boxes of ``boxes``."""
    others = horizontal_extents(boxes)

    def shared(axis: int) -> tf.Tensor:
        first, second = extents[..., axis], others[..., axis]
        reach = (first + second) / 2 - tf.abs(centres[..., axis] - boxes[..., axis])
        return tf.maximum(tf.minimum(reach, tf.minimum(first, second)), 0.0)

    intersection = shared(0) * shared(1)
    return intersection / (tf.reduce_prod(extents, -1) + tf.reduce_prod(others, -1) - intersection + _EPSILON)


def probiou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """One minus the Hellinger distance between the Gaussians that have the boxes' moments (Llerena et al., 2021).

    It is written in the boxes' own frames, where every term is positive, so long thin boxes lose no precision.
    """
    a1, b1, a2, b2 = (tf.maximum(box[..., side], 0.1) ** 2 / 12 for box in (first, second) for side in (2, 3))
    (cos1, sin1), (cos2, sin2) = direction(first), direction(second)
    turn = tf.square(sin1 * cos2 - cos1 * sin2)
    determinant = (a1 + a2) * (b1 + b2) * (1 - turn) + (a1 + b2) * (b1 + a2) * turn
    (u1, v1), (u2, v2) = to_frame(second, first), to_frame(first, second)
    separation = (b1 * u1 * u1 + a1 * v1 * v1 + b2 * u2 * u2 + a2 * v2 * v2) / (4 * determinant)
    likeness = tf.sqrt(4 * tf.sqrt(a1 * b1) * tf.sqrt(a2 * b2) / determinant) * tf.exp(-separation)
    return tf.maximum(1 - tf.sqrt(tf.maximum(1 - likeness, _EPSILON)), _EPSILON)
