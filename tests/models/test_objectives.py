"""Assignment and losses, on made-up network outputs, against plain NumPy."""

import numpy as np
import pytest
import shapely
import tensorflow as tf

from data_tools.boxes import to_polygons
from tests.support import random_boxes, truth_of
from tfrsdet.config.settings import RotatedSettings
from tfrsdet.layers.blocks import Conv
from tfrsdet.layers.heads import AngleLayer
from tfrsdet.models import chunks
from tfrsdet.models.rotated import cells
from tfrsdet.models.rotated.assign import assign_aligned, assign_anchors
from tfrsdet.models.rotated.losses import aligned_objective, paper_objective
from tfrsdet.models.rotated.outputs import Outputs
from tfrsdet.models.targets import IGNORED, Targets
from tfrsdet.ops import csl
from tfrsdet.ops.coding import Pyramid, decode_boxes, encode_boxes, make_priors, prior_shapes
from tfrsdet.ops.frames import probiou

SETTINGS = RotatedSettings()
OBJECTIVES = {"paper": paper_objective, "aligned": aligned_objective}


def made_up(objective, side=96, spread=0.5, depth=180):
    random, strides, shapes = np.random.default_rng(0), (8, 16), prior_shapes(RotatedSettings(objective=objective))
    levels = [tf.constant(random.normal(size=(1, side // s, side // s, 4)), tf.float32) for s in strides]
    convolution = Conv(len(shapes) * depth, 3, norm=False, relu=False)
    convolution(levels[1][:, :1, :1])
    convolution.kernel.assign(random.normal(0, 0.2, convolution.kernel.shape))
    priors = make_priors([tf.shape(level)[1:3] for level in levels], strides, shapes)
    logits, offsets = (tf.constant(random.normal(0, spread, (1, len(priors.centres), n)), tf.float32) for n in (2, 4))
    pyramid = Pyramid(tf.constant([level.shape[1:3] for level in levels]), tf.constant(strides, tf.float32))
    return Outputs(logits, offsets, AngleLayer.over(levels, convolution, depth), priors, pyramid, offsets[..., :0])


def targets_of(boxes, labels=None, **more):
    return truth_of(boxes, np.arange(len(np.reshape(boxes, (-1, 5)))) % 2 if labels is None else labels, **more)


def angle_logits(outputs):
    priors = tf.range(len(outputs.priors.centres))
    return outputs.angles.at(tf.zeros_like(priors), priors)


def entropy(labels, logits):
    return np.logaddexp(0, logits) - labels * logits


def focal(labels, logits):
    probability = 1 / (1 + np.exp(-logits))
    error = labels + probability - 2 * labels * probability
    return (0.75 - 0.5 * labels) * error**2 * entropy(labels, logits)


def test_equation_11(monkeypatch):
    monkeypatch.setattr(chunks, "PRIORS_AT_ONCE", 64)
    boxes = random_boxes(4, 11, extent=96) + np.array([0, 0, 25, 22, 0])
    outputs, labels = made_up("paper"), np.arange(11) % 2
    centres, extents, sides = (field.numpy() for field in outputs.priors)
    anchors = shapely.box(*(centres - extents / 2).T, *(centres + extents / 2).T)[:, None]
    upright = shapely.envelope(shapely.polygons(to_polygons(boxes)))
    ious = shapely.area(shapely.intersection(anchors, upright)) / shapely.area(shapely.union(anchors, upright))
    assert ious.max(0).min() > 0.5
    owners, positive, negative = ious.argmax(1), ious.max(1) >= 0.5, ious.max(1) < 0.4
    assignment = assign_anchors(outputs.priors, targets_of(boxes).targets, outputs.offsets.shape[:2])
    np.testing.assert_array_equal(assignment.quality[0], positive)
    np.testing.assert_array_equal(assignment.ignored[0], ~positive & ~negative)
    # They differ only where an anchor that is one object's best overlaps another more.
    assert (assignment.objects[0].numpy() != owners)[positive].sum() <= 2
    owners = assignment.objects[0].numpy()

    wanted = np.hstack([(boxes[owners, :2] - centres) / extents, np.log(boxes[owners, 2:4] / sides)])
    errors = np.abs(outputs.offsets[0].numpy() - wanted)[positive]
    classes = np.eye(2)[labels[owners]] * positive[:, None]
    angles = csl.smooth_labels(tf.constant(boxes[owners, 4], tf.float32), 6).numpy()
    expected = [
        focal(classes, outputs.class_logits[0].numpy())[positive | negative].sum(),
        np.where(errors < 1 / 9, 4.5 * errors**2, errors - 1 / 18).sum(),
        0.08 * focal(angles, angle_logits(outputs).numpy())[positive].sum(),
        0,
    ]
    losses = paper_objective(outputs, targets_of(boxes), SETTINGS)
    np.testing.assert_allclose(losses, np.divide(expected, positive.sum()), rtol=1e-4)


@pytest.mark.parametrize(("seed", "count", "longest"), [(5, 11, 80), (6, 60, 20), (7, 30, 400)])
def test_the_aligned_objective(monkeypatch, seed, count, longest):
    monkeypatch.setattr(chunks, "PRIORS_AT_ONCE", 32)
    boxes = (random_boxes(seed, count, 116, longest) - np.array([10, 10, 0, 0, 0])).astype(np.float32)
    outputs, labels = made_up("aligned"), np.arange(count) % 2
    logits, angles = outputs.class_logits[0].numpy(), angle_logits(outputs).numpy()
    predicted = decode_boxes(outputs.offsets[0], tf.constant(angles.argmax(1) - 90, tf.float32), outputs.priors)
    overlap = probiou(predicted[None], tf.constant(boxes)[:, None]).numpy().astype(float)
    widened = shapely.polygons(to_polygons(np.maximum(boxes, [-np.inf, -np.inf, 16, 16, -np.inf])))
    inside = shapely.intersects_xy(widened[:, None], outputs.priors.centres.numpy())
    rank = inside * (1 / (1 + np.exp(-logits.T[labels]))) ** 0.5 * overlap**6
    chosen = inside & (rank >= np.sort(rank)[:, -10:-9])
    owners = (chosen * (overlap + (rank == rank.max(1, keepdims=True)))).argmax(0)
    mine = chosen & (np.arange(count)[:, None] == owners)
    scale = (mine * overlap).max(1) / np.maximum((mine * rank).max(1), 1e-99)
    quality = (mine * rank * scale[:, None]).sum(0)
    np.testing.assert_allclose(assign_aligned(outputs, targets_of(boxes).targets).quality[0], quality, atol=1e-5)

    truths = tf.constant(boxes[owners])
    turned = decode_boxes(outputs.offsets[0], truths[:, 4], outputs.priors)
    size_errors = np.abs(np.log(turned[:, 2:4] / truths[:, 2:4])).sum(1)
    expected = [
        0.7 * entropy(np.eye(2)[labels[owners]] * quality[:, None], logits).sum(),
        quality @ (6 * (1 - probiou(turned, truths).numpy()) + 0.5 * size_errors),
        0.08 * quality @ entropy(csl.square_aware_labels(truths, 6).numpy(), angles).sum(1),
        0,
    ]
    losses = aligned_objective(outputs, targets_of(boxes), SETTINGS)
    np.testing.assert_allclose(losses, np.divide(expected, quality.sum()), rtol=1e-4)


def test_the_piecewise_angle_gradient_equals_the_dense_one(monkeypatch):
    monkeypatch.setattr(chunks, "PRIORS_AT_ONCE", 16)
    outputs, targets = made_up("aligned"), targets_of(random_boxes(6, 9, extent=96))
    assignment, inputs = assign_aligned(outputs, targets.targets), [outputs.angles.features, outputs.angles.kernel]
    labels = csl.square_aware_labels(targets.targets.pick(assignment.objects).boxes[0], 6)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        piecewise = 3 * aligned_objective(outputs, targets, SETTINGS).angles
        losses = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels, angle_logits(outputs)), -1)
        dense = 3 * 0.08 * tf.reduce_sum(assignment.quality * losses) / tf.reduce_sum(assignment.quality)
    for ours, plain in zip(tape.gradient(piecewise, inputs), tape.gradient(dense, inputs), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


def test_angles_by_anchor_equal_those_of_all_anchors():
    outputs = made_up("paper")
    priors = tf.constant(np.random.default_rng(0).integers(0, len(outputs.priors.centres), 200), tf.int32)
    np.testing.assert_allclose(
        outputs.angles.at_by_anchor(priors * 0, priors), outputs.angles.at(priors * 0, priors), atol=1e-5
    )


def test_a_square_costs_a_loss_at_45_degrees_but_not_at_90():
    outputs, square = made_up("aligned"), tf.constant([44.0, 44, 10, 10, 0])
    angles = outputs.angles._replace(
        kernel=outputs.angles.kernel * 0, bias=12 * csl.square_aware_labels(square[None], 6) - 6
    )
    perfect = outputs._replace(offsets=encode_boxes(square, outputs.priors)[None], angles=angles)
    at_0, at_45, at_90 = (
        sum(aligned_objective(perfect, targets_of([[44, 44, 10, 10, turn]]), SETTINGS)) for turn in (0, 45, -90)
    )
    assert float(at_90) == pytest.approx(float(at_0), rel=1e-4)
    assert at_45 > at_0 + 5


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_of_2000_objects_is_trained_on(objective):
    boxes = [[16 * (index % 45) + 12, 16 * (index // 45) + 12, 14, 7, 20] for index in range(2000)]
    outputs, targets = made_up(objective, side=736, spread=0.0), targets_of(boxes).targets
    if objective == "aligned":
        assign = tf.function(assign_aligned, jit_compile=True)
        assignment = assign(outputs._replace(offsets=outputs.offsets + tf.constant([0, 0, -1.2, -0.5])), targets)
    else:
        square = outputs.priors.take(tf.range(0, len(outputs.priors.centres), 21))
        assignment = tf.function(assign_anchors, jit_compile=True)(
            square, targets, tf.TensorShape([1, len(square.centres)])
        )
    assert set(assignment.objects[assignment.quality > 0].numpy().tolist()) == set(range(2000))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_sliver_is_neither_object_nor_background(objective):
    outputs = made_up(objective)
    empty, sliver = (
        OBJECTIVES[objective](outputs, targets, SETTINGS)
        for targets in (targets_of([]), targets_of([[48, 48, 40, 30, 0]], [IGNORED]))
    )
    assert 0 < sliver.classes < empty.classes < np.inf
    assert [float(loss) for loss in (*empty[1:], *sliver[1:])] == [0] * 6


def test_a_regressed_angle_is_charged_for_the_whole_way_round():
    settings, outputs = RotatedSettings(objective="paper", angle="regression"), made_up("paper", depth=1)
    layer = outputs.angles
    at_89 = outputs._replace(angles=layer._replace(kernel=layer.kernel * 0, bias=layer.bias * 0 + np.radians(89)))
    near, wrapped = (paper_objective(at_89, targets_of([48, 48, 60, 20, angle]), settings) for angle in (87, -89))
    np.testing.assert_allclose(
        [near.angles, wrapped.angles], [4.5 * np.radians(2) ** 2, np.radians(178) - 1 / 18], 1e-3
    )


def test_a_small_object_on_a_larger_one_keeps_a_cell():
    boxes = [[44, 44, 30, 24, 0], [50, 38, 6, 3, 0]]
    assignment = assign_aligned(made_up("aligned", spread=0.01), targets_of(boxes).targets)
    assert {0, 1} == set(assignment.objects[assignment.quality > 0].numpy())


@pytest.mark.parametrize("share", [0.1, 3])
def test_a_batch_is_assigned_as_its_images_are_alone(monkeypatch, share):
    monkeypatch.setattr(cells, "PAIRS_PER_CELL", share)
    one = made_up("aligned")
    alone = [targets_of(random_boxes(seed, count, extent=96)).targets for seed, count in enumerate([9, 0, 40])]
    fields = {name: tf.repeat(getattr(one, name), 3, 0) for name in ("class_logits", "offsets")}
    batch = one._replace(**fields, angles=one.angles._replace(features=tf.repeat(one.angles.features, 3, 0)))
    together = assign_aligned(batch, Targets(*(tf.concat(field, 0) for field in zip(*alone, strict=True))))
    for ours, plain in zip(together, zip(*(assign_aligned(one, each) for each in alone), strict=True), strict=True):
        np.testing.assert_allclose(ours, np.concatenate(plain), atol=1e-6)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_class_that_is_not_labelled_is_no_background(objective):
    outputs, truth = made_up(objective), targets_of([[48, 48, 40, 30, 0]], labelled=(True, False))
    with tf.GradientTape() as tape:
        tape.watch(outputs.class_logits)
        loss = OBJECTIVES[objective](outputs, truth, SETTINGS).classes
    taught = tape.gradient(loss, outputs.class_logits)[0].numpy() != 0
    assert taught[:, 0].mean() > 0.9
    assert 0 < taught[:, 1].sum() < 0.02 * 21 * 180
    assert np.abs(outputs.priors.centres.numpy()[taught[:, 1]] - 48).max() <= 20


def test_the_heading_loss_is_that_of_a_choice_among_four_edges():
    outputs, box = made_up("aligned"), [48, 48, 40, 20, 30]
    # These harmonics score a direction as 2 cos(t - 210) + cos(2 (t - 210)).
    harmonics = [2 * np.cos(np.radians(210)), 2 * np.sin(np.radians(210)), 0.5, 0.75**0.5]
    pointing = outputs._replace(headings=tf.zeros_like(outputs.offsets) + tf.constant(harmonics, tf.float32))
    losses = [aligned_objective(pointing, targets_of([box], headings=[to]), SETTINGS) for to in (210, 30, 120, np.nan)]
    total = np.log(np.exp([3, -1, -1, -1]).sum())
    np.testing.assert_allclose(
        [each.headings for each in losses], 2 * np.array([total - 3, total + 1, total + 1, 0]), 1e-4
    )
