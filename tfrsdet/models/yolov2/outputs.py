"""What YOLOv2's network gives to its loss and to its decoding."""

from typing import NamedTuple

import tensorflow as tf

from tfrsdet.ops.coding import Priors, decode_boxes

STRIDE = 32


class RegionOutputs(NamedTuple):
    """The network's raw outputs, in float32. Priors are ordered by row, column and anchor.

    Attributes:
        offsets: [batch, priors, 4]: the centre within its cell, from -0.5 to 0.5, and the log of the sides over the
            anchor's.
        object_logits: [batch, priors], of the box's IoU with an object.
        class_logits: [batch, priors, classes].
        grid: [2], the number of rows and columns.
    """

    offsets: tf.Tensor
    object_logits: tf.Tensor
    class_logits: tf.Tensor
    priors: Priors
    grid: tf.Tensor

    def boxes(self) -> tf.Tensor:
        """[batch, priors, 5] as (cx, cy, width, height, 0)."""
        return decode_boxes(self.offsets, tf.zeros_like(self.object_logits), self.priors)
