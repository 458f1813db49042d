import numpy as np
import pytest
import tensorflow as tf

from data_tools.boxes import axes, normalise, to_polygons
from tests.support import random_boxes
from tfrsdet.config.settings import RotatedSettings
from tfrsdet.ops import csl
from tfrsdet.ops.coding import decode_boxes, encode_boxes, make_priors, prior_shapes
from tfrsdet.ops.frames import horizontal_extents, long_side_first, probiou, steady_squares


def logits_of(labels):
    return tf.math.log(labels + 1e-6) - tf.math.log(1 - labels + 1e-6)


def test_the_triangle_is_equation_6():
    label = csl.smooth_labels(tf.constant(-90.0), 6, "triangle").numpy()
    np.testing.assert_allclose(label[:8], [1, 0.86, 0.71, 0.57, 0.43, 0.29, 0.14, 0], atol=0.005)
    np.testing.assert_allclose(label[-7:], [0, 0.14, 0.29, 0.43, 0.57, 0.71, 0.86], atol=0.005)


def test_equation_10():
    label = csl.smooth_labels(tf.constant(-90.0), 6, "triangle").numpy()
    losses = [-label @ np.log(np.where(np.arange(180) == peak, 0.8, 0.1)) for peak in (1, 6)]
    np.testing.assert_allclose(losses, [14.33, 15.83], atol=0.01)


def test_the_gaussian_is_equations_3_and_4_around_the_circle():
    label = csl.smooth_labels(tf.constant(89.0), 6).numpy()
    np.testing.assert_allclose(np.roll(label, 7)[:13], np.exp(-(np.arange(-6, 7) ** 2) / 72), rtol=1e-5)
    assert np.count_nonzero(label) == 13


def test_89_and_minus_89_are_two_degrees_apart():
    assert csl.wrap_degrees(tf.constant(89.0) - -89).numpy() == -2
    across, within = (csl.smooth_labels(tf.constant(pair), 6).numpy() for pair in ([89.0, -89.0], [1.0, 3.0]))
    assert across[0] @ across[1] == pytest.approx(within[0] @ within[1])


@pytest.mark.parametrize("window", ["gaussian", "triangle"])
def test_angles_decode_finer_than_a_bin(window):
    angles = tf.constant(np.random.default_rng(0).uniform(-90, 90, 500), tf.float32)
    decoded = csl.decode_angles(logits_of(csl.smooth_labels(angles, 6, window))).numpy()
    assert np.abs((decoded - angles + 90) % 180 - 90).max() < 0.05
    assert (decoded >= -90).all() and (decoded < 90).all()


def test_only_squares_have_a_second_peak():
    labels = csl.square_aware_labels(tf.constant([[0, 0, 10, 10, 0], [0, 0, 10, 10, -90], [0, 0, 10, 7, 0.0]]), 6)
    np.testing.assert_array_equal(labels[0], labels[1])
    np.testing.assert_array_equal(labels[2], csl.smooth_labels(tf.constant(0.0), 6))


def test_the_21_anchors():
    priors = make_priors([tf.constant([2, 3])], [8], prior_shapes(RotatedSettings(objective="paper")))
    extents = priors.units.numpy()[:21]
    assert sorted(set(np.round(np.sqrt(extents.prod(1)).astype(float), 1))) == [32, 40.3, 50.8]
    assert sorted(set(np.round((extents[:, 0] / extents[:, 1]).astype(float), 2))) == [0.2, 0.33, 0.5, 1, 2, 3, 5]
    assert priors.centres.numpy()[::21].tolist() == [[4, 4], [12, 4], [20, 4], [4, 12], [12, 12], [20, 12]]


def test_aligned_offsets_by_hand():
    priors = make_priors([tf.constant([1, 1])], [16], prior_shapes(RotatedSettings(objective="aligned")))
    offsets = encode_boxes(tf.constant([[24.0, 0, 96, 48, 10]]), priors)
    np.testing.assert_allclose(offsets, [[0.5, -0.25, 0, np.log(2)]], atol=1e-6)


@pytest.mark.parametrize("objective", ["aligned", "paper"])
def test_decoding_undoes_encoding(objective):
    priors = make_priors(
        [tf.constant([3, 3]), tf.constant([2, 2])], [8, 16], prior_shapes(RotatedSettings(objective=objective))
    )
    boxes = tf.constant(random_boxes(0, len(priors.centres)), tf.float32)
    np.testing.assert_allclose(decode_boxes(encode_boxes(boxes, priors), boxes[:, 4], priors), boxes, atol=1e-3)


def test_tensor_boxes_follow_the_hosts_convention():
    boxes = random_boxes(1, 100)[:, [0, 1, 3, 2, 4]] * [1, 1, 1, 1, 3]
    np.testing.assert_allclose(long_side_first(tf.constant(boxes, tf.float32)), normalise(boxes), atol=1e-3)
    np.testing.assert_allclose(horizontal_extents(tf.constant(boxes)), np.ptp(to_polygons(boxes), axis=1), atol=1e-6)


def test_probiou_equals_the_matrix_formula():
    first, second = random_boxes(2, 200, extent=20), random_boxes(3, 200, extent=20)
    a, b = (axes(box).transpose(0, 2, 1) @ (box[:, 2:4, None] ** 2 / 12 * axes(box)) for box in (first, second))
    mean, step = (a + b) / 2, (first - second)[:, :2]
    distance = np.einsum("ni,nij,nj->n", step, np.linalg.inv(mean), step) / 8
    distance += np.log(np.linalg.det(mean) / np.sqrt(np.linalg.det(a) * np.linalg.det(b))) / 2
    ours = probiou(tf.constant(first, tf.float32), tf.constant(second, tf.float32))
    np.testing.assert_allclose(ours, 1 - np.sqrt(1 - np.exp(-distance)), atol=1e-4)


def test_squares_and_circles_get_steady_angles():
    boxes = [[0, 0, 20.2, 20, 70], [0, 0, 20.2, 20, -20], [0, 0, 22, 20, 33], [0, 0, 22, 20, 33], [0, 0, 40, 20, 70]]
    steady = steady_squares(tf.constant(boxes, tf.float32), tf.constant([False, False, True, False, True])).numpy()
    np.testing.assert_allclose(steady[:, 4], [-20, -20, 0, 33, 70])
    np.testing.assert_allclose(steady[:, 2] * steady[:, 3], [404, 404, 440, 440, 800], rtol=1e-5)
    assert (steady[:, 2] > steady[:, 3]).all()
    two_peaks = 12 * csl.square_aware_labels(tf.constant([0.0, 0, 20, 20, 30]), 6) - 6
    assert csl.is_round(tf.stack([two_peaks, tf.fill([180], -2.0)])).numpy().tolist() == [False, True]
