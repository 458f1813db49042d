"""Assignment: which object, if any, each prior is to predict."""

from typing import NamedTuple

import tensorflow as tf

from tfrsdet.geometry.coding import Priors, decode_boxes, regressed_angles
from tfrsdet.geometry.csl import peak_angles
from tfrsdet.geometry.frames import probiou, to_frame, upright_iou
from tfrsdet.models.rotated import Outputs
from tfrsdet.training.chunks import fold_objects, fold_priors
from tfrsdet.training.targets import IGNORED, PADDING, Targets

POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4

MIN_HALF_SIDE = 8.0
CELLS_PER_OBJECT = 10
SCORE_POWER, OVERLAP_POWER = 0.5, 6.0
_NO_RANK = -1e9


class Assignment(NamedTuple):
    """For each [batch, priors] prior: its object's index, its weight as a positive (or 0), and whether it counts."""

    objects: tf.Tensor
    quality: tf.Tensor
    ignored: tf.Tensor


class _Best(NamedTuple):
    """The strongest claim on each prior so far, the object that made it, and that object's value for the prior."""

    claims: tf.Tensor
    objects: tf.Tensor
    values: tf.Tensor

    @classmethod
    def empty(cls, shape: tf.TensorShape) -> "_Best":
        return cls(tf.zeros(shape), tf.zeros(shape, tf.int32), tf.zeros(shape))

    def updated(self, claims: tf.Tensor, indices: tf.Tensor, values: tf.Tensor) -> "_Best":
        """Takes in the [batch, n, priors] claims of the [n] objects at ``indices``."""
        strongest = tf.reduce_max(claims, 1)
        winner = tf.reduce_max(tf.where(claims >= strongest[:, None], indices[:, None], -1), 1)
        value = tf.reduce_sum(tf.where(indices[:, None] == winner[:, None], values, 0.0), 1)
        better = strongest > self.claims
        merged = zip((strongest, winner, value), self, strict=True)
        return _Best(*(tf.ensure_shape(tf.where(better, new, old), old.shape) for new, old in merged))


def assign_anchors(priors: Priors, targets: Targets, shape: tf.TensorShape) -> Assignment:
    """The paper's: an anchor is positive from IoU 0.5 with an object's enclosing box, and negative below 0.4.

    As in RetinaNet's own code, an object also keeps its best anchor, or small ones would be learnt as background.
    """

    def update(best: _Best, objects: Targets, indices: tf.Tensor) -> _Best:
        overlap = upright_iou(priors.centres, priors.units, objects.boxes)
        overlap = tf.where(objects.labels != PADDING, overlap, 0.0)
        # Every anchor that holds a small object has the same IoU with it; the nearest of them is its best.
        distance = sum(tf.abs(priors.centres[:, axis] - objects.boxes[..., axis]) for axis in (0, 1))
        fit = overlap * (1 - 1e-4 * distance)
        own = (fit >= tf.reduce_max(fit, -1, keepdims=True)) & (overlap > 0) & (objects.labels >= 0)
        return best.updated(overlap + tf.cast(own, tf.float32), indices, overlap)

    best = fold_objects(targets, _Best.empty(shape), update)
    positive = (best.claims >= POSITIVE_IOU) & (targets.pick(best.objects).labels >= 0)
    return Assignment(best.objects, tf.cast(positive, tf.float32), (best.claims >= NEGATIVE_IOU) & ~positive)


def assign_aligned(outputs: Outputs, targets: Targets) -> Assignment:
    """Each object takes the ten cells inside it that already predict it best, by score^0.5 x ProbIoU^6.

    A contested cell goes to an object whose first choice it is, so that none in a crowd is left without, and otherwise
    to the object that it overlaps most. Its quality is its rank, scaled so that an object's best equals that object's
    best ProbIoU. Ranks are kept as logarithms, because early in training they underflow.
    """
    shape, centres = outputs.offsets.shape[:2], outputs.priors.centres
    candidates, ignored = _covered_cells(centres, targets, shape)
    predicted = decode_boxes(outputs.offsets, _angles_at(candidates, outputs), outputs.priors)
    log_scores = tf.transpose(tf.math.log_sigmoid(outputs.class_logits), [0, 2, 1])

    def update(best: _Best, objects: Targets, indices: tf.Tensor) -> _Best:
        overlap = probiou(predicted[:, None], objects.boxes)
        log_score = tf.gather(log_scores, tf.maximum(objects.labels[..., 0], 0), batch_dims=1)
        inside = _inside(centres, objects.boxes) & (objects.labels >= 0)
        rank = tf.where(inside, SCORE_POWER * log_score + OVERLAP_POWER * tf.math.log(overlap), _NO_RANK)
        kept = tf.math.top_k(rank, min(CELLS_PER_OBJECT, shape[1])).values
        claims = overlap + tf.cast(rank >= kept[..., :1], tf.float32)
        return best.updated(tf.where(inside & (rank >= kept[..., -1:]), claims, 0.0), indices, rank)

    best = fold_objects(targets, _Best.empty(shape), update)
    positive = best.claims > 0
    count = tf.shape(targets.labels)[1]
    owners = best.objects + count * tf.range(shape[0])[:, None]

    def best_of_object(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.math.unsorted_segment_max(values, tf.where(positive, owners, -1), count * shape[0]), owners)

    quality = tf.exp(best.values - best_of_object(best.values)) * best_of_object(best.claims % 1)
    return Assignment(best.objects, tf.where(positive, quality, 0.0), ignored & ~positive)


def _inside(centres: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    along, across = to_frame(centres, boxes)
    reach = tf.maximum(boxes[..., 2:4] / 2, MIN_HALF_SIDE)
    return (tf.abs(along) <= reach[..., 0]) & (tf.abs(across) <= reach[..., 1])


def _covered_cells(centres: tf.Tensor, targets: Targets, shape: tf.TensorShape) -> tuple[tf.Tensor, ...]:
    """Masks of the cells inside any object, and inside any ignored sliver."""

    def update(masks: tuple[tf.Tensor, ...], objects: Targets, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        inside = _inside(centres, objects.boxes)
        kinds = zip(masks, (objects.labels >= 0, objects.labels == IGNORED), strict=True)
        return tuple(tf.ensure_shape(mask | tf.reduce_any(inside & kind, 1), shape) for mask, kind in kinds)

    return fold_objects(targets, (tf.zeros(shape, tf.bool),) * 2, update)


def _angles_at(mask: tf.Tensor, outputs: Outputs) -> tf.Tensor:
    def update(angles: tf.Tensor, places: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        answers = outputs.angles.at(places[:, 0], places[:, 1])
        degrees = peak_angles(answers) if answers.shape[1] > 1 else regressed_angles(answers)
        return tf.tensor_scatter_nd_add(angles, places, degrees * real)

    return fold_priors(mask, tf.zeros(mask.shape), update)
