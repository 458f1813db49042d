"""The two subnets, and the angle layer that is computed only where it is asked for (sections 3 and 3.3)."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfrsdet.config.settings import RotatedSettings, Window
from tfrsdet.layers.attention import FeatureSelection
from tfrsdet.layers.blocks import Block, Chain, Conv, registered
from tfrsdet.ops.csl import BINS, decode_angles, smooth_labels

# About the mean of a smooth label over its bins.
_INITIAL_BIN_PROBABILITY = 0.06


class Subnet(Block):
    """One task's MFSM and hidden convolutions, applied to every level of the pyramid."""

    def __init__(self, settings: RotatedSettings, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        levels = settings.levels
        self.selections = [
            FeatureSelection(light=settings.attention == "mfsm_light", name=f"selection{level}")
            for level in (levels[:1] if settings.share_attention else levels)
            if settings.attention in ("mfsm", "mfsm_light")
        ]
        self.towers = [_tower(settings, level) for level in (levels[:1] if settings.share_subnets else levels)]

    def select(self, levels: list[tf.Tensor]) -> list[tf.Tensor]:
        """The paper's CLS or REG maps."""
        return each_level(self.selections, levels)

    def call(self, levels: list[tf.Tensor], training: bool = False) -> list[tf.Tensor]:
        return each_level(self.towers, self.select(levels), training=training)


def each_level(layers: Sequence[Block], levels: list[tf.Tensor], **options: bool) -> list[tf.Tensor]:
    """Each level through its own layer, or all through the only one. Without layers, they stay as they are."""
    return [layer(level, **options) for layer, level in zip(cycle(layers), levels)] if layers else levels


def _tower(settings: RotatedSettings, level: int) -> Chain:
    separable = settings.separable_p3 if level <= 3 else settings.separable_p4 and level == 4
    layers = []
    for index in range(settings.subnet_depth):
        if separable:
            layers.append(Conv(None, 3, norm=False, relu=False, name=f"depthwise{index}"))
        layers.append(Conv(settings.width, 1 if separable else 3, norm=settings.batch_norm, name=f"conv{index}"))
    return Chain(layers, name=f"tower{level}")


class OutputConv(Conv):
    """A subnet's last convolution. At first, the sigmoid of each of its outputs is close to ``probability``."""

    def __init__(self, filters: int, size: int, probability: float = 0.5, **kwargs: Any) -> None:
        bias = math.log(probability / (1 - probability))
        super().__init__(filters, size, norm=False, relu=False, deviation=0.003, initial_bias=bias, **kwargs)


@registered
class CSLHead(OutputConv):
    """An angle as 180 classes: [batch, height, width, channels] -> [batch, height, width, anchors * 180] logits.

    Bin ``i`` of an anchor stands for ``i - 90`` degrees. ``CSLLoss`` trains it.
    """

    def __init__(self, anchors: int = 1, kernel_size: int = 3, **kwargs: Any) -> None:
        super().__init__(anchors * BINS, kernel_size, _INITIAL_BIN_PROBABILITY, **kwargs)
        self.anchors = anchors

    @staticmethod
    def decode(logits: tf.Tensor) -> tf.Tensor:
        """[..., 180] logits -> [...] degrees in [-90, 90)."""
        return decode_angles(tf.cast(logits, tf.float32))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "anchors": self.anchors, "kernel_size": self.size}


@registered
class CSLLoss(keras.losses.Loss):
    """The cross-entropy of [..., 180] logits with the circular smooth labels of [...] degrees, summed over the bins."""

    def __init__(self, radius: int = 6, window: Window = "gaussian", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.radius, self.window = radius, window

    def call(self, degrees: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = smooth_labels(tf.reshape(degrees, tf.shape(logits)[:-1]), self.radius, self.window)
        return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits), -1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "radius": self.radius, "window": self.window}


class AngleLayer(NamedTuple):
    """A subnet's last convolution, to 180 CSL logits or to one regressed angle a prior, left unevaluated.

    With 21 anchors it has 3,780 channels, and only a few hundred anchors of an image ever need their angle.

    Attributes:
        features: [batch, 1 + cells, channels]: a row of zeros for taps beyond the edge, then all levels' cells.
        neighbours: [cells, taps], the row of ``features`` under each tap of the kernel.
        kernel: [taps * channels, anchors * depth].
        bias: [anchors, depth].
    """

    features: tf.Tensor
    neighbours: tf.Tensor
    kernel: tf.Tensor
    bias: tf.Tensor

    @classmethod
    def over(cls, levels: list[tf.Tensor], convolution: Conv, depth: int) -> AngleLayer:
        """Stands for ``convolution`` applied to each [batch, height, width, channels] level."""
        features = tf.pad(flatten_levels(levels, levels[0].shape[-1]), [[0, 0], [1, 0], [0, 0]])
        size, tables, start = convolution.size, [], 1
        for level in levels:
            height, width = tf.shape(level)[1], tf.shape(level)[2]
            cells = tf.reshape(tf.range(height * width) + start, [height, width])
            padded = tf.pad(cells, [[size // 2] * 2] * 2)
            taps = [padded[y : y + height, x : x + width] for y in range(size) for x in range(size)]
            tables.append(tf.reshape(tf.stack(taps, -1), [-1, size * size]))
            start += height * width
        kernel = tf.reshape(convolution.kernel.value, [-1, convolution.filters])
        return cls(features, tf.concat(tables, 0), kernel, tf.reshape(convolution.bias.value, [-1, depth]))

    def at(self, images: tf.Tensor, priors: tf.Tensor) -> tf.Tensor:
        """Float32 outputs [n, depth] for [n] priors, each in the given image of the batch."""
        anchors, depth = self.bias.shape
        rows = tf.gather(self.neighbours, priors // anchors) + images[:, None] * tf.shape(self.features)[1]
        patches = tf.gather(tf.reshape(self.features, [-1, self.features.shape[-1]]), rows)
        patches = tf.reshape(patches, [-1, self.kernel.shape[0]])
        logits = tf.cast(patches @ tf.cast(self.kernel, patches.dtype), tf.float32) + tf.reshape(self.bias, [-1])
        if anchors == 1:
            return logits
        return tf.gather(tf.reshape(logits, [-1, depth]), tf.range(tf.size(priors)) * anchors + priors % anchors)

    def at_by_anchor(self, images: tf.Tensor, priors: tf.Tensor) -> tf.Tensor:
        """The same, working out only each prior's own anchor. Its shapes vary, so it is not for XLA."""
        anchors = self.bias.shape[0]
        if anchors == 1:
            return self.at(images, priors)
        places, outputs = [], []
        for anchor, kernel in enumerate(tf.split(self.kernel, anchors, 1)):
            places.append(tf.where(priors % anchors == anchor)[:, 0])
            alone = self._replace(kernel=kernel, bias=self.bias[anchor : anchor + 1])
            outputs.append(alone.at(tf.gather(images, places[-1]), tf.gather(priors, places[-1]) // anchors))
        # A scatter undoes the grouping. OpenVINO's sort would take time in the square of the number of priors.
        order = tf.cast(tf.concat(places, 0), tf.int32)
        return tf.gather(
            tf.concat(outputs, 0), tf.scatter_nd(order[:, None], tf.range(tf.size(priors)), tf.shape(priors))
        )


def flatten_levels(levels: list[tf.Tensor], depth: int) -> tf.Tensor:
    """[batch, height, width, anchors * depth] maps -> [batch, priors, depth], level by level and row by row."""
    return tf.concat([tf.reshape(level, [tf.shape(level)[0], -1, depth]) for level in levels], 1)
