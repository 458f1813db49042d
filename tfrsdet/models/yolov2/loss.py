"""YOLOv2's region loss, with Darknet's constants."""

import tensorflow as tf

from tfrsdet.config.settings import YoloSettings
from tfrsdet.models.chunks import fold_objects
from tfrsdet.models.targets import PADDING, Losses, Targets, Truth
from tfrsdet.models.yolov2.outputs import STRIDE, RegionOutputs
from tfrsdet.ops.coding import encode_boxes
from tfrsdet.ops.frames import horizontal_boxes, horizontal_iou

OBJECT_SCALE = 5.0
SPARED_ABOVE = 0.6


def region_objective(outputs: RegionOutputs, truth: Truth, settings: YoloSettings) -> Losses:
    """A mean over the images. An object goes to the best-shaped anchor of the cell that holds its centre.

    There the box is learnt, the class, and an objectness equal to the box's IoU. All other priors learn an objectness
    of 0, unless their box already overlaps an object by more than 0.6. Boxes have a squared error, and objectness a
    cross-entropy, whose gradient is the plain difference that Darknet passes back.
    """
    targets = truth.targets
    truths, present = horizontal_boxes(targets.boxes), tf.cast(targets.labels >= 0, tf.float32)
    priors = _responsible(truths, outputs.grid, tf.constant(settings.anchors))
    predicted, objectness = tf.stop_gradient(outputs.boxes()), outputs.object_logits

    def own(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, priors, batch_dims=1)

    def best_overlap(best: tf.Tensor, objects: Targets, _: tf.Tensor) -> tf.Tensor:
        overlap = horizontal_iou(predicted[:, None, :, :2], predicted[:, None, :, 2:4], objects.boxes)
        overlap = tf.reduce_max(tf.where(objects.labels != PADDING, overlap, 0.0), 1)
        return tf.ensure_shape(tf.maximum(best, overlap), best.shape)

    batch, count = objectness.shape
    taken = tf.math.unsorted_segment_sum(present, priors + count * tf.range(batch)[:, None], batch * count)
    spared = fold_objects(targets, tf.zeros([batch, count]), best_overlap) > SPARED_ABOVE
    empty = tf.where(spared | (tf.reshape(taken, [batch, count]) > 0), 0.0, tf.nn.softplus(objectness))
    # A box is wrong only as far as it claims a class that is labelled.
    claimed = tf.stop_gradient(tf.nn.softmax(outputs.class_logits))
    empty *= tf.reduce_sum(tf.where(truth.labelled[:, None], claimed, 0.0), -1)

    overlap = horizontal_iou(own(predicted)[..., :2], own(predicted)[..., 2:4], truths)
    classes = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(targets.labels, 0), own(outputs.class_logits))
    share = tf.minimum(truths[..., 2] * truths[..., 3] / tf.cast(tf.reduce_prod(outputs.grid * STRIDE), tf.float32), 1)
    errors = tf.reduce_sum((own(outputs.offsets) - encode_boxes(truths, outputs.priors.take(priors))) ** 2, -1)
    found = OBJECT_SCALE * tf.nn.sigmoid_cross_entropy_with_logits(overlap, own(objectness)) + classes
    return Losses(
        (tf.reduce_sum(present * found) + tf.reduce_sum(empty)) / batch,
        tf.reduce_sum(present * (2 - share) * errors / 2) / batch,
    )


def _responsible(truths: tf.Tensor, grid: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """[batch, objects]: the index of each object's prior."""
    column, row = (tf.clip_by_value(tf.cast(truths[..., a] / STRIDE, tf.int32), 0, grid[1 - a] - 1) for a in (0, 1))
    anchor = tf.argmax(horizontal_iou(truths[..., None, :2], anchors, truths[..., None, :]), -1, tf.int32)
    return (row * grid[1] + column) * anchors.shape[0] + anchor
