"""What a training batch is to teach, and how far a network is from it."""

from typing import Any, NamedTuple

import tensorflow as tf

PADDING = -1
IGNORED = -2


class Targets(NamedTuple):
    """[..., objects, 5] boxes, and their [..., objects] labels and headings.

    A label is a class index, ``PADDING``, or ``IGNORED`` for what is neither an object nor background, such as a
    sliver or a crowd. A heading is NaN where none is to be learnt.
    """

    boxes: tf.Tensor
    labels: tf.Tensor
    headings: tf.Tensor

    def pick(self, indices: tf.Tensor) -> Targets:
        """The objects at [batch, n] ``indices``."""
        return Targets(*(tf.gather(field, indices, batch_dims=1) for field in self))


class Truth(NamedTuple):
    """The labels of some images.

    Attributes:
        targets: ``Targets``, or for the scanning network [..., height, width] masks.
        labelled: [..., classes], whether each class is labelled in the image. If not, its absence is not learnt.
    """

    targets: Any
    labelled: tf.Tensor


class Losses(NamedTuple):
    """The scalar terms of a loss, already weighted: the loss is their sum."""

    classes: tf.Tensor
    boxes: tf.Tensor | float = 0.0
    angles: tf.Tensor | float = 0.0
    headings: tf.Tensor | float = 0.0
