"""The multi-feature selection module, MFSM (section 3.2, Figure 5), and the modules that Table 2 sets beside it.

Each takes a [batch, height, width, channels] map to one of the same shape.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrsdet.layers.blocks import Block, Chain, Conv, registered

_NARROWEST_BOTTLENECK = 8


@registered
class FeatureSelection(Block):
    """The paper's MFSM: each pixel of each channel is weighted by a learnt attention (Eq. 1 and 2).

    Args:
        width: The channels of phi's hidden convolutions; by default those of the input.
        light: Makes phi a depthwise 3 x 3 and a 1 x 1 convolution. The paper's is four 3 x 3 convolutions.
    """

    def __init__(self, width: int | None = None, light: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.light = width, light

    def build(self, input_shape: Sequence[int]) -> None:
        channels = input_shape[-1]
        hidden = [None] if self.light else [self.width or channels] * 3
        layers = [Conv(filters, 3, norm=False, name=f"conv{index}") for index, filters in enumerate(hidden)]
        logits = Conv(channels, 1 if self.light else 3, norm=False, relu=False, deviation=0.01, name="logits")
        self.phi = Chain([*layers, logits], name="phi")
        super().build(input_shape)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        attention = tf.sigmoid(self.phi(features))
        return attention * features + features

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "width": self.width, "light": self.light}


@registered
class SqueezeExcitation(Block):
    """SE (Hu et al., 2018): each channel is weighted by a small network that sees all the channels' means.

    Args:
        reduction: The bottleneck is this many times narrower than the input, but has at least 8 channels.
    """

    def __init__(self, reduction: int = 16, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reduction = reduction

    def build(self, input_shape: Sequence[int]) -> None:
        channels = input_shape[-1]
        squeeze = Conv(max(channels // self.reduction, _NARROWEST_BOTTLENECK), norm=False, name="squeeze")
        self.bottleneck = Chain([squeeze, Conv(channels, norm=False, relu=False, name="excite")], name="bottleneck")
        super().build(input_shape)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return features * tf.sigmoid(self.bottleneck(tf.reduce_mean(features, [1, 2], keepdims=True)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "reduction": self.reduction}


@registered
class CBAM(SqueezeExcitation):
    """CBAM (Woo et al., 2018): channels, and then pixels, are weighted by their means and maxima."""

    def __init__(self, reduction: int = 16, **kwargs: Any) -> None:
        super().__init__(reduction, **kwargs)
        self.spatial = Conv(1, 7, norm=False, relu=False, name="spatial")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        pools = tf.reduce_mean, tf.reduce_max
        of_mean, of_max = (self.bottleneck(pool(features, [1, 2], keepdims=True)) for pool in pools)
        features *= tf.sigmoid(of_mean + of_max)
        pooled_channels = tf.concat([pool(features, 3, keepdims=True) for pool in pools], 3)
        return features * tf.sigmoid(self.spatial(pooled_channels))
