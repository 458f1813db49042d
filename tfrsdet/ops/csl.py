"""Circular smooth labels: an angle as 180 classes whose neighbours are nearly right (section 3.3)."""

import math

import numpy as np
import tensorflow as tf

from tfrsdet.config.settings import Window

BINS = 180
DECODE_RADIUS = 12
ROUND_BELOW = 0.3

_STEPS = np.arange(-DECODE_RADIUS, DECODE_RADIUS + 1, dtype=np.int32)
# The bins around each peak. The last row is for logits that are NaN, which have none.
_WINDOWS = (np.arange(BINS + 1, dtype=np.int32)[:, None] + _STEPS) % BINS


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


def _peak_bins(logits: tf.Tensor) -> tf.Tensor:
    """[..., 180] -> [...]: ``argmax``, as two reductions, which OpenVINO runs several times as fast."""
    is_peak = tf.cast(logits >= tf.reduce_max(logits, -1, keepdims=True), tf.float32)
    return BINS - tf.cast(tf.reduce_max(is_peak * tf.range(BINS, 0, -1, tf.float32), -1), tf.int32)


def peak_angles(logits: tf.Tensor) -> tf.Tensor:
    """[..., 180] -> [...]: the angle of the most likely bin."""
    return tf.cast(_peak_bins(logits), tf.float32) - 90


def decode_angles(logits: tf.Tensor) -> tf.Tensor:
    """[..., 180] -> [...]: the weighted mean of the bins near the peak, which is finer than one bin."""
    peaks = _peak_bins(logits)
    row_starts = tf.reshape(tf.range(tf.size(peaks)) * BINS, tf.shape(peaks))
    weights = tf.sigmoid(tf.gather(tf.reshape(logits, [-1]), row_starts[..., None] + tf.gather(_WINDOWS, peaks)))
    shift = tf.reduce_sum(weights * _STEPS.astype(np.float32), -1) / (tf.reduce_sum(weights, -1) + 1e-12)
    return wrap_degrees(tf.cast(peaks, tf.float32) - 90 + shift)


def is_round(logits: tf.Tensor) -> tf.Tensor:
    """[..., 180] -> [...]: whether the bins favour no direction, even when quarter turns count as the same one."""
    weights, phases = tf.sigmoid(logits), tf.range(-90.0, 90.0) * (4 * math.pi / 180)
    x, y = (tf.reduce_sum(weights * wave(phases), -1) for wave in (tf.cos, tf.sin))
    return tf.sqrt(x * x + y * y) < ROUND_BELOW * tf.reduce_sum(weights, -1)
