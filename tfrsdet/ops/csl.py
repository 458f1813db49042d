"""Circular smooth labels: an angle as 180 classes whose neighbours are nearly right (section 3.3)."""

import math

import tensorflow as tf

from tfrsdet.config.settings import Window

BINS = 180
DECODE_RADIUS = 12.0
ROUND_BELOW = 0.3


def wrap_degrees(angles: tf.Tensor) -> tf.Tensor:
    """The same direction, or difference of directions, in [-90, 90)."""
    return angles - 180.0 * tf.floor((angles + 90.0) / 180.0)


def _offsets(angles: tf.Tensor) -> tf.Tensor:
    """[...] -> [..., 180]: the turn from each angle to each bin. Bin ``i`` stands for ``i - 90`` degrees."""
    return wrap_degrees(tf.range(-90.0, 90.0) - angles[..., None])


def smooth_labels(angles: tf.Tensor, radius: float, window: Window = "gaussian") -> tf.Tensor:
    """Circular smooth labels (Eq. 3 and 4, or Eq. 6 with the triangle): [...] degrees -> [..., 180]."""
    distance = tf.abs(_offsets(angles))
    if window == "triangle":
        return tf.maximum(1 - distance / (radius + 1), 0.0)
    # The window's edge falls over one bin, so that a label moves smoothly with a fractional angle.
    return tf.exp(-(distance**2) / (2 * radius**2)) * tf.clip_by_value(radius + 1 - distance, 0.0, 1.0)


def square_aware_labels(boxes: tf.Tensor, radius: float, window: Window = "gaussian") -> tf.Tensor:
    """Smooth labels for [..., 5] boxes, with a second peak a quarter turn away as a box nears a square."""
    squareness = tf.clip_by_value(4 * tf.math.divide_no_nan(boxes[..., 3], boxes[..., 2]) - 3, 0.0, 1.0)
    across = smooth_labels(boxes[..., 4] + 90, radius, window)
    return tf.maximum(smooth_labels(boxes[..., 4], radius, window), squareness[..., None] * across)


def peak_angles(logits: tf.Tensor) -> tf.Tensor:
    """[..., 180] -> [...]: the angle of the most likely bin."""
    return tf.cast(tf.argmax(logits, -1, tf.int32), tf.float32) - 90


def decode_angles(logits: tf.Tensor) -> tf.Tensor:
    """[..., 180] -> [...]: the weighted mean of the bins near the peak, which is finer than one bin."""
    peaks = peak_angles(logits)
    offsets = _offsets(peaks)
    weights = tf.sigmoid(logits) * tf.cast(tf.abs(offsets) <= DECODE_RADIUS, tf.float32)
    return wrap_degrees(peaks + tf.reduce_sum(weights * offsets, -1) / (tf.reduce_sum(weights, -1) + 1e-12))


def is_round(logits: tf.Tensor) -> tf.Tensor:
    """[..., 180] -> [...]: whether the bins favour no direction, even when quarter turns count as the same one."""
    weights, phases = tf.sigmoid(logits), tf.range(-90.0, 90.0) * (4 * math.pi / 180)
    x, y = (tf.reduce_sum(weights * wave(phases), -1) for wave in (tf.cos, tf.sin))
    return tf.sqrt(x * x + y * y) < ROUND_BELOW * tf.reduce_sum(weights, -1)
