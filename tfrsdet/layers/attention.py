"""The multi-feature selection module, MFSM (section 3.2, Figure 5), and the modules that Table 2 sets beside it."""

from typing import Any

import tensorflow as tf

from tfrsdet.layers.blocks import Block, Chain, Conv

REDUCTION = 16


class FeatureSelection(Block):
    """The paper's MFSM: each pixel of each channel is weighted by a learnt attention (Eq. 1 and 2).

    The paper's phi is four 3 x 3 convolutions; the ``light`` one is a depthwise 3 x 3 and a 1 x 1.
    """

    def __init__(self, width: int, light: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        hidden = [None] if light else [width] * 3
        layers = [Conv(filters, 3, norm=False, name=f"conv{index}") for index, filters in enumerate(hidden)]
        logits = Conv(width, 1 if light else 3, norm=False, relu=False, deviation=0.01, name="logits")
        self.phi = Chain([*layers, logits], name="phi")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        attention = tf.sigmoid(self.phi(features))
        return attention * features + features


class SqueezeExcitation(Block):
    """SE (Hu et al., 2018): each channel is weighted by a small network's answer to all the channels' means."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bottleneck = _bottleneck(width)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return features * tf.sigmoid(self.bottleneck(tf.reduce_mean(features, [1, 2], keepdims=True)))


class BlockAttention(Block):
    """CBAM (Woo et al., 2018): channels, and then pixels, are weighted by their means and maxima."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bottleneck = _bottleneck(width)
        self.spatial = Conv(1, 7, norm=False, relu=False, name="spatial")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        pools = tf.reduce_mean, tf.reduce_max
        features *= tf.sigmoid(sum(self.bottleneck(pool(features, [1, 2], keepdims=True)) for pool in pools))
        return features * tf.sigmoid(self.spatial(tf.concat([pool(features, 3, keepdims=True) for pool in pools], 3)))


# One of these feeds both subnets, whereas each subnet has an MFSM of its own.
SHARED_ATTENTION = {"se": SqueezeExcitation, "cbam": BlockAttention}


def _bottleneck(width: int) -> Chain:
    squeeze = Conv(max(width // REDUCTION, 8), norm=False, name="squeeze")
    return Chain([squeeze, Conv(width, norm=False, relu=False, name="excite")], name="bottleneck")
