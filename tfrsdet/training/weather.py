"""Synthetic cloud and haze (Figure 10), for augmentation and for the stress test."""

import tensorflow as tf

# The ground stays faintly visible under the thickest cloud, so its labels stay true.
THICKEST_CLOUD = 0.8
AIRLIGHT = (238.0, 240.0, 245.0)

_OCTAVE_PIXELS = (256, 128, 64, 32, 16)
_FIELD_STEP = 8
_EDGE_SOFTNESS = 0.25


def cloud_opacity(shape: tf.Tensor, cover: tf.Tensor | float, seed: tf.Tensor) -> tf.Tensor:
    """A [height, width, 1] fractal cloud that has over half its full thickness on the share ``cover`` of the pixels."""
    field = 0.0
    for octave, pixels in enumerate(_OCTAVE_PIXELS):
        grid = tf.concat([shape // pixels + 2, [1]], 0)
        noise = tf.random.stateless_normal(grid, tf.random.experimental.stateless_fold_in(seed, octave))
        field += 0.55**octave * tf.image.resize(noise, shape // _FIELD_STEP + 1, "bicubic")
    levels = tf.pad(tf.sort(tf.reshape(field, [-1]), direction="DESCENDING"), [[1, 0]], constant_values=1e3)
    edge = levels[tf.cast(tf.round(cover * tf.cast(tf.size(field), tf.float32)), tf.int32)]
    return tf.image.resize(THICKEST_CLOUD * tf.sigmoid((field - edge) / _EDGE_SOFTNESS), shape)


def overcast(image: tf.Tensor, cover: tf.Tensor | float, haze: tf.Tensor | float, seed: tf.Tensor) -> tf.Tensor:
    """A uint8 image by the scattering model, ground x t + airlight x (1 - t), where t = (1 - haze)(1 - cloud)."""
    transmitted = (1 - haze) * (1 - cloud_opacity(tf.shape(image)[:2], cover, seed))
    return tf.cast((tf.cast(image, tf.float32) - AIRLIGHT) * transmitted + AIRLIGHT + 0.5, tf.uint8)
