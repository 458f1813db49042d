"""The scanning network: it gives each pixel the class of the 39 x 39 window around it."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrsdet.config.settings import ScanSettings
from tfrsdet.layers.blocks import Conv
from tfrsdet.model_file import SCAN_MARGIN
from tfrsdet.models.network import Network

KERNEL = 6
CONTRAST_WINDOW = 9
# The two poolings make a plain pass step by this many pixels.
POOLED_STEP = 4


def extract_contrast(images: tf.Tensor) -> tf.Tensor:
    """Each channel less its 9 x 9 Gaussian mean. The result lacks the four outermost pixels, whose mean is unknown."""
    reach = CONTRAST_WINDOW // 2
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (CONTRAST_WINDOW / 4)) ** 2)
    kernel = np.tile(np.outer(bell, bell)[..., None, None] / bell.sum() ** 2, [1, 1, 3, 1]).astype(np.float32)
    pixels = tf.cast(images, tf.float32) / 64
    return pixels[:, reach:-reach, reach:-reach] - tf.nn.depthwise_conv2d(pixels, kernel, [1] * 4, "VALID")


class WindowConv(keras.layers.Layer):
    """An unpadded 6 x 6 convolution whose activation is the absolute value of tanh."""

    def __init__(self, maps: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.maps = maps

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight((KERNEL, KERNEL, input_shape[-1], self.maps), "lecun_normal", name="kernel")
        self.bias = self.add_weight((self.maps,), "zeros", name="bias")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return tf.abs(tf.tanh(tf.nn.bias_add(tf.nn.conv2d(features, self.kernel, 1, "VALID"), self.bias)))


class Scanner(Network):
    """Answers with the [batch, rows, columns, 1 + classes] inputs of the last tanh; the first is the background's.

    A call is the plain pass, for every fourth window that fits. A 47 x 47 image is one window with its context.
    """

    def __init__(self, settings: ScanSettings, classes: int, name: str) -> None:
        super().__init__(settings, classes, name)
        self.convolutions = [WindowConv(maps, name=f"conv{index}") for index, maps in enumerate(settings.maps)]
        self.class_output = Conv(1 + classes, norm=False, relu=False, deviation=0.003, name="class_output")
        self(tf.zeros([1, 2 * SCAN_MARGIN + 1, 2 * SCAN_MARGIN + 1, 3], tf.uint8))

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        features = self._features(images, shifts=0)
        if training and self.settings.dropout:
            # Seeded by the pixels, so that a step stays a function of its batch alone.
            seed = tf.reduce_sum(tf.cast(images[..., :2], tf.int64), [0, 1, 2])
            features = tf.nn.experimental.stateless_dropout(features, self.settings.dropout, seed)
        return tf.cast(self.class_output(features), tf.float32)

    def scan(self, images: tf.Tensor, step: int = 1) -> tf.Tensor:
        """The scores, tanh brought to (0, 1), of every first, second or fourth window that fits.

        Where the plain pass pools, this also keeps the three shifted poolings, as more images of the batch. Each
        feature is then still computed once, whereas windows on their own would each compute it again.
        """
        shifts = round(math.log2(POOLED_STEP // step))
        count = (tf.shape(images)[1:3] - 2 * SCAN_MARGIN + step - 1) // step
        spare = (2 * SCAN_MARGIN - tf.shape(images)[1:3]) % POOLED_STEP
        images = tf.pad(images, [[0, 0], [0, spare[0]], [0, spare[1]], [0, 0]])
        outputs = tf.cast(self.class_output(self._features(images, shifts)), tf.float32)
        for _ in range(shifts):
            outputs = tf.batch_to_space(outputs, [2, 2], [[0, 0], [0, 0]])
        return tf.sigmoid(2 * outputs[:, : count[0], : count[1]])

    def class_weights(self) -> list[tuple[keras.Variable, int]]:
        return [(weight, 1) for weight in self.class_output.weights]

    def _features(self, images: tf.Tensor, shifts: int) -> tf.Tensor:
        features = self.convolutions[0](extract_contrast(images))
        for later, convolution in zip((1, 0), self.convolutions[1:], strict=True):
            if later < shifts:
                pooled = tf.space_to_batch(tf.nn.avg_pool2d(features, 2, 1, "VALID"), [2, 2], [[0, 0], [0, 0]])
            else:
                pooled = tf.nn.avg_pool2d(features, 2, 2, "VALID")
            features = convolution(pooled)
        return features
