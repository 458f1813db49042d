"""Renders a crop as another sensor would deliver it: coarser, noisier, stretched band by band, or panchromatic."""

import tensorflow as tf

LUMA = (0.299, 0.587, 0.114)

# A scene that is enlarged four times to reach a model's resolution is about this blurred, in pixels.
MOST_BLUR = 1.8
MOST_NOISE = 6.0
MOST_GAMMA = 1.6
GREY_SHARE = 0.15
_BLUR_REACH = 4


def resensed(image: tf.Tensor, draws: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """A [size, size, 3] uint8 crop, by [12] random numbers from 0 to 1 and [size, size, 1] standard normal noise."""
    blur, grain, grey, gamma, black, white = tf.unstack(draws[:6])
    black_tints, white_tints = draws[6:9], draws[9:]
    pixels = tf.cast(image, tf.float32)
    pixels = tf.where(grey < GREY_SHARE, tf.reduce_sum(pixels * LUMA, -1, keepdims=True), pixels)
    black_tints, white_tints = (tf.where(grey < GREY_SHARE, 0.5, tints) for tints in (black_tints, white_tints))
    pixels = _blurred(pixels + noise * (MOST_NOISE * grain**2), tf.maximum(MOST_BLUR * (1.5 * blur - 0.5), 0.01))

    # A percentile stretch puts black and white some deviations from each band's mean.
    mean, variance = tf.nn.moments(pixels, [0, 1])
    deviation = tf.maximum(tf.sqrt(variance), 12.0)
    low = tf.maximum(mean - deviation * (1.3 + 2.5 * black + 0.6 * black_tints), -20.0)
    high = tf.minimum(mean + deviation * (2.5 + 6 * white + white_tints), 400.0)
    levels = tf.clip_by_value((pixels - low) / (high - low), 0.0, 1.0) ** (MOST_GAMMA ** (2 * gamma - 1))
    return tf.cast(255 * levels + 0.5, tf.uint8)


def _blurred(pixels: tf.Tensor, sigma: tf.Tensor) -> tf.Tensor:
    size, taps = pixels.shape[0], range(2 * _BLUR_REACH + 1)
    weights = tf.nn.softmax(-0.5 * (tf.range(-_BLUR_REACH, _BLUR_REACH + 1.0) / sigma) ** 2)
    padded = tf.pad(pixels, [[_BLUR_REACH] * 2, [_BLUR_REACH] * 2, [0, 0]], "SYMMETRIC")
    rows = tf.add_n([weights[tap] * padded[tap : tap + size] for tap in taps])
    return tf.add_n([weights[tap] * rows[:, tap : tap + size] for tap in taps])
