"""The multi-feature selection module, MFSM (section 3.2, Figure 5)."""

from typing import Any

import tensorflow as tf

from tfrsdet.layers.blocks import Block, Chain, Conv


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
