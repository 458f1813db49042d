"""The objects of a training batch."""

from typing import NamedTuple

import tensorflow as tf

PADDING = -1
IGNORED = -2


class Targets(NamedTuple):
    """[..., objects, 5] boxes and their [..., objects] labels.

    A label is a class index, ``PADDING``, or ``IGNORED`` for a sliver that is neither an object nor background.
    """

    boxes: tf.Tensor
    labels: tf.Tensor

    def pick(self, indices: tf.Tensor) -> "Targets":
        """The objects at [batch, n] ``indices``."""
        return Targets(*(tf.gather(field, indices, batch_dims=1) for field in self))
