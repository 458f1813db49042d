"""The bidirectional multi-scale feature fusion network (section 3.1, Figure 2b)."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrsdet.layers.blocks import Block, Chain, Conv, registered

LAST_STAGE = 5


class TopDownPyramid(Block):
    """RetinaNet's pyramid before its last 3 x 3 convolutions: the backbone's stages -> one map for each level."""

    def __init__(self, width: int, levels: Sequence[int], norm: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.laterals = [Conv(width, norm=norm, relu=norm, name=f"lateral{n}") for n in levels if n <= LAST_STAGE]
        self.extras = [Conv(width, 3, 2, norm=norm, relu=norm, name=f"p{n}") for n in levels if n > LAST_STAGE]

    def call(self, stages: list[tf.Tensor], training: bool = False) -> list[tf.Tensor]:
        if len(stages) < len(self.laterals):
            raise ValueError(f"Fusion needs {len(self.laterals)} maps for its levels up to 5, but got {len(stages)}")
        pairs = zip(self.laterals, stages[-len(self.laterals) :], strict=True)
        levels = [lateral(stage, training=training) for lateral, stage in pairs]
        for index in reversed(range(len(levels) - 1)):
            levels[index] += _upsample(levels[index + 1], like=levels[index])
        source = stages[-1]
        for extra in self.extras:
            levels.append(extra(source, training=training))
            source = tf.nn.relu(levels[-1])
        return levels


@registered
class Fusion(Block):
    """The pyramid, then the paper's bottom-up path: P3' = conv(P3); Pi' = conv(Pi) + stride-2 conv(P(i-1)').

    It takes a backbone's [batch, height, width, channels] maps, from fine to coarse and ending at stride 32, and
    returns a [batch, height, width, ``width``] map for each level.

    Args:
        levels: Consecutive; level ``n`` has the stride 2^n. Those above 5 are made from the backbone's last map.
        norm: Adds batch norm and a ReLU to each convolution.
        bidirectional: If False, the last term is left out, which makes it a plain FPN.
        separable: Makes the convolution of P3 and finer levels, which is most of the work, depthwise separable.
    """

    def __init__(
        self,
        width: int = 256,
        levels: Sequence[int] = (3, 4, 5, 6, 7),
        norm: bool = False,
        bidirectional: bool = True,
        separable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.levels, self.norm = width, tuple(levels), norm
        self.bidirectional, self.separable = bidirectional, separable
        self.pyramid = TopDownPyramid(width, levels, norm, name="pyramid")
        self.smooths = [_smoothing(width, norm, separable and n <= 3, f"smooth{n}") for n in levels]
        self.downs = [Conv(width, 3, 2, norm=norm, relu=norm, name=f"down{n}") for n in levels[1:] if bidirectional]

    def call(self, stages: list[tf.Tensor], training: bool = False) -> list[tf.Tensor]:
        pyramid = self.pyramid(stages, training=training)
        levels = [smooth(level, training=training) for smooth, level in zip(self.smooths, pyramid, strict=True)]
        for index, down in enumerate(self.downs):
            levels[index + 1] += down(levels[index], training=training)
        return levels

    def get_config(self) -> dict[str, Any]:
        options = {"norm": self.norm, "bidirectional": self.bidirectional, "separable": self.separable}
        return {**super().get_config(), "width": self.width, "levels": list(self.levels), **options}


def _smoothing(width: int, norm: bool, separable: bool, name: str) -> Conv | Chain:
    if not separable:
        return Conv(width, 3, norm=norm, relu=norm, name=name)
    depthwise = Conv(None, 3, norm=False, relu=False, name="depthwise")
    return Chain([depthwise, Conv(width, norm=norm, relu=norm, name="pointwise")], name=name)


def _upsample(features: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Bilinear, to the size of the level below, which is not always twice as large."""
    # The gradient of a resize exists only in float32.
    return tf.cast(tf.image.resize(tf.cast(features, tf.float32), tf.shape(like)[1:3]), like.dtype)
