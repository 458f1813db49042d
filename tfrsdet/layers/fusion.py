"""The bidirectional multi-scale feature fusion network (section 3.1, Figure 2b)."""

from typing import Any

import tensorflow as tf

from tfrsdet.layers.blocks import Block, Conv

FIRST_LEVEL = 3


class TopDownPyramid(Block):
    """RetinaNet's pyramid before its last 3 x 3 convolutions: C3 to C5 -> P3 to P``top_level``."""

    def __init__(self, width: int, top_level: int, norm: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.laterals = [Conv(width, norm=norm, relu=norm, name=f"lateral{level}") for level in (3, 4, 5)]
        self.extras = [Conv(width, 3, 2, norm=norm, relu=norm, name=f"p{level}") for level in range(6, top_level + 1)]

    def call(self, stages: list[tf.Tensor], training: bool = False) -> list[tf.Tensor]:
        levels = [lateral(stage, training=training) for lateral, stage in zip(self.laterals, stages, strict=True)]
        for index in (1, 0):
            levels[index] += _upsample(levels[index + 1], like=levels[index])
        source = stages[-1]
        for extra in self.extras:
            levels.append(extra(source, training=training))
            source = tf.nn.relu(levels[-1])
        return levels


class BidirectionalFusion(Block):
    """The pyramid, then the paper's bottom-up path: P3' = conv(P3); Pi' = conv(Pi) + stride-2 conv(P(i-1)')."""

    def __init__(self, width: int, top_level: int, norm: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        levels = range(FIRST_LEVEL, top_level + 1)
        self.pyramid = TopDownPyramid(width, top_level, norm, name="pyramid")
        self.smooths = [Conv(width, 3, norm=norm, relu=norm, name=f"smooth{level}") for level in levels]
        self.downs = [Conv(width, 3, 2, norm=norm, relu=norm, name=f"down{level}") for level in levels[1:]]

    def call(self, stages: list[tf.Tensor], training: bool = False) -> list[tf.Tensor]:
        pyramid = self.pyramid(stages, training=training)
        levels = [smooth(level, training=training) for smooth, level in zip(self.smooths, pyramid, strict=True)]
        for index, down in enumerate(self.downs):
            levels[index + 1] += down(levels[index], training=training)
        return levels


def _upsample(features: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Bilinear, to the size of the level below, which is not always twice as large."""
    # The gradient of a resize exists only in float32.
    return tf.cast(tf.image.resize(tf.cast(features, tf.float32), tf.shape(like)[1:3]), like.dtype)
