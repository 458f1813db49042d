"""The scanning network: it gives each pixel the class of the 39 x 39 window around it."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrsdet.config.settings import SCAN_MARGIN, ScanSettings
from tfrsdet.layers.blocks import registered
from tfrsdet.layers.heads import OutputConv
from tfrsdet.models.network import Network
from tfrsdet.models.targets import Losses, Truth

KERNEL = 6
CONTRAST_WINDOW = 9
# The two poolings make a plain pass step by this many pixels.
POOLED_STEP = 4


class Contrast(keras.layers.Layer):
    """Each channel less its 9 x 9 Gaussian mean. The result lacks the four outermost pixels, whose mean is unknown."""

    def call(self, images: tf.Tensor) -> tf.Tensor:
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


@registered
class Scanner(Network):
    """A plain pass classifies every fourth window that fits. A 47 x 47 image is one window with its context."""

    def __init__(self, settings: ScanSettings, classes: int, name: str, **kwargs: Any) -> None:
        super().__init__(settings, classes, name, **kwargs)
        self.contrast = Contrast(name="contrast", autocast=False)
        self.convolutions = [WindowConv(maps, name=f"conv{index}") for index, maps in enumerate(settings.maps)]
        self.class_output = OutputConv(1 + classes, 1, name="class_output")
        self.build()

    def call(self, images: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        """[batch, rows, columns, 1 + classes] scores and their logits. The first is the background's."""
        logits = 2 * self.forward(images, training)
        return {"scores": tf.sigmoid(logits), "class_logits": logits}

    def apply_layers(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        features = self._features(images, shifts=0)
        if training and self.settings.dropout:
            # Seeded by the pixels, so that a step stays a function of its batch alone.
            seed = tf.reduce_sum(tf.cast(images[..., :2], tf.int64), [0, 1, 2])
            features = tf.nn.experimental.stateless_dropout(features, self.settings.dropout, seed)
        return self.class_output(features)

    def forward(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        """The [batch, rows, columns, 1 + classes] inputs of the last tanh."""
        return tf.cast(self.apply_layers(images, training), tf.float32)

    def objective(self, outputs: tf.Tensor, truth: Truth) -> Losses:
        return window_objective(outputs, truth)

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
        features = self.convolutions[0](self.contrast(images))
        for later, convolution in zip((1, 0), self.convolutions[1:], strict=True):
            if later < shifts:
                pooled = tf.space_to_batch(tf.nn.avg_pool2d(features, 2, 1, "VALID"), [2, 2], [[0, 0], [0, 0]])
            else:
                pooled = keras.ops.average_pool(features, 2, 2, data_format="channels_last")
            features = convolution(pooled)
        return features


def window_objective(outputs: tf.Tensor, truth: Truth) -> Losses:
    """Each window learns the class of its middle pixel. Every class in the batch, background too, weighs the same.

    The error is the cross-entropy of (1 + tanh) / 2, which unlike a squared one does not vanish where tanh is flat.
    """
    middles = truth.targets[:, SCAN_MARGIN:-SCAN_MARGIN:POOLED_STEP, SCAN_MARGIN:-SCAN_MARGIN:POOLED_STEP]
    wanted = tf.one_hot(tf.cast(middles, tf.int32), outputs.shape[-1])
    counts = tf.reduce_sum(wanted, [0, 1, 2])
    # What looks like background may be of a class that is not labelled, so it teaches neither of the two.
    known = tf.concat([tf.reduce_all(truth.labelled, 1, keepdims=True), truth.labelled], 1)[:, None, None]
    errors = tf.nn.sigmoid_cross_entropy_with_logits(wanted, 2 * outputs)
    errors = tf.where(known | (middles > 0)[..., None], errors, 0.0)
    totals = tf.reduce_sum(wanted * tf.reduce_sum(errors, -1, keepdims=True), [0, 1, 2])
    loss = tf.reduce_sum(tf.math.divide_no_nan(totals, counts)) / tf.math.count_nonzero(counts, dtype=tf.float32)
    return Losses(loss)
