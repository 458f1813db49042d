"""Assignment: which object, if any, each prior is to predict."""

from typing import NamedTuple

import tensorflow as tf

from tfrsdet.models.chunks import fold_objects, fold_priors
from tfrsdet.models.rotated.cells import Pairs, fold_cells
from tfrsdet.models.rotated.outputs import Outputs
from tfrsdet.models.targets import IGNORED, PADDING, Targets
from tfrsdet.ops.coding import Priors, decode_boxes, regressed_angles
from tfrsdet.ops.csl import peak_angles
from tfrsdet.ops.frames import horizontal_iou, probiou

POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4

CELLS_PER_OBJECT = 10
SCORE_POWER, OVERLAP_POWER = 0.5, 6.0
_NO_RANK = -1000.0
_TAGS = 2**32


class Assignment(NamedTuple):
    """For each [batch, priors] prior: its object's index, its weight as a positive (or 0), and whether it counts."""

    objects: tf.Tensor
    quality: tf.Tensor
    ignored: tf.Tensor


class _Best(NamedTuple):
    """The strongest claim on each prior so far, and the object that made it."""

    claims: tf.Tensor
    objects: tf.Tensor

    @classmethod
    def empty(cls, shape: tf.TensorShape) -> _Best:
        return cls(tf.zeros(shape), tf.zeros(shape, tf.int32))

    def updated(self, claims: tf.Tensor, indices: tf.Tensor) -> _Best:
        """Takes in the [batch, n, priors] claims of the [n] objects at ``indices``."""
        strongest = tf.reduce_max(claims, 1)
        winner = tf.reduce_max(tf.where(claims >= strongest[:, None], indices[:, None], -1), 1)
        better = strongest > self.claims
        merged = zip((strongest, winner), self, strict=True)
        return _Best(*(tf.ensure_shape(tf.where(better, new, old), old.shape) for new, old in merged))


def assign_anchors(priors: Priors, targets: Targets, shape: tf.TensorShape) -> Assignment:
    """The paper's: an anchor is positive from IoU 0.5 with an object's enclosing box, and negative below 0.4.

    As in RetinaNet's own code, an object also keeps its best anchor, or small ones would be learnt as background.
    """

    def update(best: _Best, objects: Targets, indices: tf.Tensor) -> _Best:
        overlap = horizontal_iou(priors.centres, priors.units, objects.boxes)
        overlap = tf.where(objects.labels != PADDING, overlap, 0.0)
        # Every anchor that holds a small object has the same IoU with it; the nearest of them is its best.
        distance = sum(tf.abs(priors.centres[:, axis] - objects.boxes[..., axis]) for axis in (0, 1))
        fit = overlap * (1 - 1e-4 * distance)
        own = (fit >= tf.reduce_max(fit, -1, keepdims=True)) & (overlap > 0) & (objects.labels >= 0)
        return best.updated(overlap + tf.cast(own, tf.float32), indices)

    best = fold_objects(targets, _Best.empty(shape), update)
    positive = (best.claims >= POSITIVE_IOU) & (targets.pick(best.objects).labels >= 0)
    return Assignment(best.objects, tf.cast(positive, tf.float32), (best.claims >= NEGATIVE_IOU) & ~positive)


def assign_aligned(outputs: Outputs, targets: Targets) -> Assignment:
    """Each object takes the ten cells inside it that already predict it best, by score^0.5 x ProbIoU^6.

    A contested cell goes to an object whose first choice it is, so that none in a crowd is left without, and otherwise
    to the object that it overlaps most. Its quality is its rank, scaled so that an object's best equals that object's
    best ProbIoU. Ranks are kept as logarithms, because early in training they underflow.
    """
    shape, classes = outputs.offsets.shape[:2], outputs.class_logits.shape[2]
    candidates, ignored = _covered_cells(outputs, targets)
    predicted = tf.reshape(decode_boxes(outputs.offsets, _angles_at(candidates, outputs), outputs.priors), [-1, 5])
    logits = tf.reshape(outputs.class_logits, [-1])

    def fit(cells: tf.Tensor, boxes: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The overlap and the rank of each cell's prediction for an object."""
        overlap = probiou(tf.gather(predicted, cells), boxes)
        log_score = tf.math.log_sigmoid(tf.gather(logits, cells * classes + tf.maximum(labels, 0)))
        return overlap, tf.maximum(SCORE_POWER * log_score + OVERLAP_POWER * tf.math.log(overlap), _NO_RANK)

    def update(best: tf.Tensor, pairs: Pairs) -> tf.Tensor:
        inside = pairs.inside & (pairs.labels >= 0)
        overlap, rank = fit(pairs.cells, pairs.boxes, pairs.labels)
        rank = tf.where(inside, rank, _NO_RANK)
        # One sort ranks every object's cells, because the key keeps each object's pairs in their places.
        key = tf.cast(rank, tf.float64) + 2 * _NO_RANK * tf.cast(pairs.first, tf.float64)
        ranked = tf.gather(rank, tf.argsort(key, direction="DESCENDING"))
        chosen = inside & (rank >= tf.gather(ranked, tf.minimum(pairs.first + CELLS_PER_OBJECT - 1, pairs.last)))
        claims = overlap + tf.cast(rank >= tf.gather(ranked, pairs.first), tf.float32)
        # Positive floats sort as their bits do, so the greatest of these numbers holds the strongest claim's object.
        tagged = tf.cast(tf.bitcast(claims, tf.int32), tf.int64) * _TAGS + tf.cast(pairs.objects, tf.int64)
        strongest = tf.math.unsorted_segment_max(tagged, tf.where(chosen, pairs.cells, -1), best.shape[0])
        return tf.maximum(best, strongest)

    cells = tf.reshape(tf.range(shape.num_elements()), shape)
    best = fold_cells(targets, outputs.pyramid, shape, tf.zeros(shape.num_elements(), tf.int64), update)
    positive, objects = tf.reshape(best > 0, shape), tf.reshape(tf.cast(best % _TAGS, tf.int32), shape)
    matched = targets.pick(objects)
    overlap, rank = fit(cells, matched.boxes, matched.labels)
    count = tf.shape(targets.labels)[1]
    owners = objects + count * tf.range(shape[0])[:, None]

    def best_of_object(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.math.unsorted_segment_max(values, tf.where(positive, owners, -1), count * shape[0]), owners)

    quality = tf.exp(rank - best_of_object(rank)) * best_of_object(overlap)
    return Assignment(objects, tf.where(positive, quality, 0.0), ignored & ~positive)


def _covered_cells(outputs: Outputs, targets: Targets) -> tuple[tf.Tensor, ...]:
    """[batch, cells] masks of the cells inside any object, and inside anything ignored."""
    shape = outputs.offsets.shape[:2]

    def update(counts: tf.Tensor, pairs: Pairs) -> tf.Tensor:
        kinds = tf.cast(tf.stack([pairs.labels >= 0, pairs.labels == IGNORED], -1), tf.int32)
        return counts + tf.math.unsorted_segment_sum(kinds, tf.where(pairs.inside, pairs.cells, -1), counts.shape[0])

    counts = fold_cells(targets, outputs.pyramid, shape, tf.zeros([shape.num_elements(), 2], tf.int32), update)
    return tuple(tf.unstack(tf.reshape(counts > 0, [*shape, 2]), 2, -1))


def _angles_at(mask: tf.Tensor, outputs: Outputs) -> tf.Tensor:
    def update(angles: tf.Tensor, places: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        angle_outputs = outputs.angles.at(places[:, 0], places[:, 1])
        degrees = peak_angles(angle_outputs) if angle_outputs.shape[1] > 1 else regressed_angles(angle_outputs)
        return tf.tensor_scatter_nd_add(angles, places, degrees * real)

    return fold_priors(mask, mask.shape[1], tf.zeros(mask.shape), update)
