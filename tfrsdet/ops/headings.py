"""Headings: which of a box's four edges is its front.

The network gives four numbers, the first two harmonics of a score for every direction. The second harmonic holds the
object's axis and the first tells its two ends apart, so a car whose ends look alike still never points sideways.
"""

import math

import tensorflow as tf

from tfrsdet.ops.frames import columns

HARMONICS = 4


def edge_logits(harmonics: tf.Tensor, degrees: tf.Tensor) -> tf.Tensor:
    """[..., 4] harmonics -> [..., 4] scores of the [...] direction, and of one, two and three quarter turns on."""
    cos, sin = tf.cos(degrees * (math.pi / 180)), tf.sin(degrees * (math.pi / 180))
    x, y, axis_x, axis_y = columns(harmonics)
    ahead, aside = x * cos + y * sin, y * cos - x * sin
    along = axis_x * (cos * cos - sin * sin) + axis_y * 2 * sin * cos
    return tf.stack([along + ahead, aside - along, along - ahead, -aside - along], -1)


def decode_headings(harmonics: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """[...] degrees in [0, 360): the direction of the best-scoring edge of each of [..., 5] boxes."""
    angles = boxes[..., 4]
    headings = angles + 90 * tf.cast(tf.argmax(edge_logits(harmonics, angles), -1, tf.int32), tf.float32)
    return tf.where(headings < 0, tf.minimum(headings + 360, 359.9999), headings)
