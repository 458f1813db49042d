"""The rotated detector's two objectives: the paper's Eq. 11, and the aligned one. Everything here is float32."""

from collections.abc import Callable

import tensorflow as tf

from tfrsdet.config.settings import RotatedSettings
from tfrsdet.layers.heads import AngleLayer
from tfrsdet.models.chunks import fold_priors
from tfrsdet.models.rotated.assign import Assignment, assign_aligned, assign_anchors
from tfrsdet.models.rotated.outputs import Outputs
from tfrsdet.models.targets import Losses, Targets, Truth
from tfrsdet.ops.coding import decode_boxes, encode_boxes, regression_targets
from tfrsdet.ops.csl import smooth_labels, square_aware_labels
from tfrsdet.ops.frames import probiou
from tfrsdet.ops.headings import edge_logits

FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2.0
SMOOTH_L1_BETA = 1 / 9
CLASS_WEIGHT, OVERLAP_WEIGHT, SIZE_WEIGHT, HEADING_WEIGHT = 0.7, 6.0, 0.5, 2.0

# Of (true values, logits), element by element.
Criterion = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
cross_entropy: Criterion = tf.nn.sigmoid_cross_entropy_with_logits


def focal_loss(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Focal loss (Lin et al., 2017), for hard or smooth labels."""
    probabilities = tf.sigmoid(logits)
    error = labels * (1 - probabilities) + (1 - labels) * probabilities
    balance = labels * FOCAL_ALPHA + (1 - labels) * (1 - FOCAL_ALPHA)
    return balance * error**FOCAL_GAMMA * cross_entropy(labels, logits)


def smooth_l1(errors: tf.Tensor) -> tf.Tensor:
    """Quadratic up to beta, then linear."""
    size = tf.abs(errors)
    return tf.where(size < SMOOTH_L1_BETA, 0.5 * size * size / SMOOTH_L1_BETA, size - 0.5 * SMOOTH_L1_BETA)


_ANGLE_REGRESSION = regression_targets, lambda wanted, outputs: smooth_l1(outputs - wanted)


def paper_objective(outputs: Outputs, truth: Truth, settings: RotatedSettings) -> Losses:
    """Eq. 11, with N the number of positive anchors. The sum over the CSL bins is scaled by ``csl_weight``."""
    assignment = assign_anchors(outputs.priors, truth.targets, outputs.offsets.shape[:2])
    matched = truth.targets.pick(assignment.objects)
    box_errors = tf.reduce_sum(smooth_l1(outputs.offsets - encode_boxes(matched.boxes, outputs.priors)), -1)

    def angle_labels(boxes: tf.Tensor) -> tf.Tensor:
        return smooth_labels(boxes[:, 4], settings.csl_radius, settings.csl_window)

    count = tf.maximum(tf.reduce_sum(assignment.quality), 1.0)
    weight, angle_terms = (
        (settings.csl_weight, (angle_labels, focal_loss)) if settings.angle == "csl" else (1.0, _ANGLE_REGRESSION)
    )
    return Losses(
        _class_loss(outputs, matched, truth.labelled, assignment, focal_loss) / count,
        tf.reduce_sum(assignment.quality * box_errors) / count,
        weight * _angle_loss(outputs.angles, matched.boxes, assignment.quality, *angle_terms) / count,
        _heading_loss(outputs, matched, assignment) / count,
    )


def aligned_objective(outputs: Outputs, truth: Truth, settings: RotatedSettings) -> Losses:
    """Scores learn how good each cell's box is; boxes and angles learn most where they are already good."""
    assignment = assign_aligned(tf.nest.map_structure(tf.stop_gradient, outputs), truth.targets)
    matched = truth.targets.pick(assignment.objects)
    predicted = decode_boxes(outputs.offsets, matched.boxes[..., 4], outputs.priors)
    size_errors = tf.abs(outputs.offsets - encode_boxes(matched.boxes, outputs.priors))[..., 2:]
    box_errors = OVERLAP_WEIGHT * (1 - probiou(predicted, matched.boxes)) + SIZE_WEIGHT * tf.reduce_sum(size_errors, -1)

    def angle_labels(boxes: tf.Tensor) -> tf.Tensor:
        return square_aware_labels(boxes, settings.csl_radius, settings.csl_window)

    total = tf.maximum(tf.reduce_sum(assignment.quality), 1.0)
    weight, angle_terms = (
        (settings.csl_weight, (angle_labels, cross_entropy)) if settings.angle == "csl" else (1.0, _ANGLE_REGRESSION)
    )
    return Losses(
        CLASS_WEIGHT * _class_loss(outputs, matched, truth.labelled, assignment, cross_entropy) / total,
        tf.reduce_sum(assignment.quality * box_errors) / total,
        weight * _angle_loss(outputs.angles, matched.boxes, assignment.quality, *angle_terms) / total,
        _heading_loss(outputs, matched, assignment) / total,
    )


def _class_loss(
    outputs: Outputs, matched: Targets, labelled: tf.Tensor, assignment: Assignment, criterion: Criterion
) -> tf.Tensor:
    """An object is known to be of no other class, but the background may hold any class that is not ``labelled``."""
    wanted = tf.one_hot(matched.labels, outputs.class_logits.shape[-1]) * assignment.quality[..., None]
    known = (labelled[:, None] & ~assignment.ignored[..., None]) | (assignment.quality[..., None] > 0)
    return tf.reduce_sum(tf.where(known, criterion(wanted, outputs.class_logits), 0.0))


def _heading_loss(outputs: Outputs, matched: Targets, assignment: Assignment) -> tf.Tensor:
    """The cross-entropy of the front among the four edges of each object that has a heading."""
    if not outputs.headings.shape[-1]:
        return tf.zeros([])
    known = tf.math.is_finite(matched.headings)
    errors = -tf.nn.log_softmax(edge_logits(outputs.headings, tf.where(known, matched.headings, 0.0)))[..., 0]
    return HEADING_WEIGHT * tf.reduce_sum(tf.where(known, assignment.quality * errors, 0.0))


def _angle_loss(
    layer: AngleLayer,
    boxes: tf.Tensor,
    weights: tf.Tensor,
    labels_of: Callable[[tf.Tensor], tf.Tensor],
    criterion: Criterion,
) -> tf.Tensor:
    """The weighted loss of the angles, with the angle layer evaluated only where a weight is above zero.

    Each piece is differentiated as it is computed, so the loop keeps nothing for a backward pass.
    """
    inputs = [tf.cast(layer.features, tf.float32), layer.kernel, layer.bias]
    fixed = [tf.stop_gradient(value) for value in inputs]
    boxes, weights = tf.stop_gradient(boxes), tf.stop_gradient(weights)

    def update(sums: list[tf.Tensor], places: tf.Tensor, real: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(fixed)
            logits = AngleLayer(fixed[0], layer.neighbours, *fixed[1:]).at(places[:, 0], places[:, 1])
            losses = tf.reduce_sum(criterion(labels_of(tf.gather_nd(boxes, places)), logits), -1)
            loss = tf.reduce_sum(losses * tf.gather_nd(weights, places) * real)
        terms = zip(sums, [loss, *tape.gradient(loss, fixed)], strict=True)
        return [tf.ensure_shape(old + new, old.shape) for old, new in terms]

    zeros = [tf.zeros([]), *(tf.zeros(value.shape) for value in fixed)]
    loss, *gradients = map(tf.stop_gradient, fold_priors(weights > 0, layer.features.shape[1], zeros, update))
    # This term is zero, but has the loss's gradient. tf.custom_gradient would keep the whole graph alive for ever.
    linear = tf.add_n([tf.reduce_sum(value * gradient) for value, gradient in zip(inputs, gradients, strict=True)])
    return loss + (linear - tf.stop_gradient(linear))
