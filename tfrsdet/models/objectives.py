"""Each kind of network's objective."""

from typing import Any

import tensorflow as tf

from tfrsdet.config.settings import NetworkSettings
from tfrsdet.model_file import SCAN_MARGIN
from tfrsdet.models.rotated.losses import Losses, aligned_objective, cross_entropy, paper_objective
from tfrsdet.models.scanning.network import POOLED_STEP
from tfrsdet.models.targets import Truth
from tfrsdet.models.yolov2.region_loss import region_objective


def objective(outputs: Any, truth: Truth, settings: NetworkSettings) -> Losses:
    """The losses of a network's outputs."""
    if settings.kind == "scan":
        return window_objective(outputs, truth)
    if settings.kind == "yolov2":
        return region_objective(outputs, truth, settings)
    return (paper_objective if settings.objective == "paper" else aligned_objective)(outputs, truth, settings)


def window_objective(outputs: tf.Tensor, truth: Truth) -> Losses:
    """Each window learns the class of its middle pixel. Every class in the batch, background too, weighs the same.

    The error is the cross-entropy of (1 + tanh) / 2, which unlike a squared one does not vanish where tanh is flat.
    """
    middles = truth.targets[:, SCAN_MARGIN:-SCAN_MARGIN:POOLED_STEP, SCAN_MARGIN:-SCAN_MARGIN:POOLED_STEP]
    wanted = tf.one_hot(tf.cast(middles, tf.int32), outputs.shape[-1])
    counts = tf.reduce_sum(wanted, [0, 1, 2])
    # What looks like background may be of a class that is not labelled, so it teaches neither of the two.
    known = tf.concat([tf.reduce_all(truth.labelled, 1, keepdims=True), truth.labelled], 1)[:, None, None]
    errors = tf.where(known | (middles > 0)[..., None], cross_entropy(wanted, 2 * outputs), 0.0)
    totals = tf.reduce_sum(wanted * tf.reduce_sum(errors, -1, keepdims=True), [0, 1, 2])
    loss = tf.reduce_sum(tf.math.divide_no_nan(totals, counts)) / tf.math.count_nonzero(counts, dtype=tf.float32)
    return Losses(loss, tf.zeros([]))
