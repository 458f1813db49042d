"""What the rotated detector's network gives to its losses and to its decoding."""

from typing import NamedTuple

import tensorflow as tf

from tfrsdet.layers.heads import AngleLayer
from tfrsdet.ops.coding import Priors, Pyramid


class Outputs(NamedTuple):
    """The network's raw outputs, in float32.

    Attributes:
        class_logits: [batch, priors, classes].
        offsets: [batch, priors, 4]: (dx, dy, log w, log h).
        angles: Gives the CSL logits, or the regressed angle, of chosen priors.
        priors: What ``offsets`` are relative to.
        pyramid: The levels that the priors lie on.
        headings: [batch, priors, 4] harmonics, or [batch, priors, 0] if the network gives no headings.
    """

    class_logits: tf.Tensor
    offsets: tf.Tensor
    angles: AngleLayer
    priors: Priors
    pyramid: Pyramid
    headings: tf.Tensor
