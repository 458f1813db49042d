"""The order of samples, synthetic weather, and anchors."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from data_tools.errors import InputError
from tests.support import plain_iou
from tfrsdet.training.anchors import cluster
from tfrsdet.training.order import Order
from tfrsdet.training.weather import AIRLIGHT, THICKEST_CLOUD, cloud_opacity, overcast

LABELS = [np.array(held, int) for held in [[0]] * 90 + [[0, 1]] * 5 + [[2], [3, 3], [], []]]


def test_a_plain_pass_takes_each_sample_once():
    order = Order(LABELS, False, 0)
    first, second = ([order[position].sample for position in range(start, start + 99)] for start in (0, 99))
    assert sorted(first) == sorted(second) == list(range(99))
    assert first != second


@pytest.mark.parametrize("size", [28, 56, 112])
def test_every_balanced_batch_has_every_class_about_equally(size):
    order = Order(LABELS, True, 1)
    for batch in range(20):
        picks = [order[batch * size + place] for place in range(size)]
        assert all(pick.label in LABELS[pick.sample] or not len(LABELS[pick.sample]) for pick in picks)
        counts = [Counter(pick.label for pick in picks)[label] for label in range(4)]
        assert size // 5 <= min(counts) >= max(counts) - 1


@pytest.mark.parametrize(("balance", "shares"), [(1, [1, 1, 1]), (0.5, [9, 3, 1]), (0.75, [3, 2, 1])])
def test_a_balance_gives_classes_turns_by_a_power_of_their_samples(balance, shares):
    labels = [np.array(held, int) for held in [[0]] * 81 + [[1]] * 9 + [[2], [], []]]
    order, count = Order(labels, balance, 0), 8 * 81 * sum(shares)
    picks = [order[position] for position in range(count)]
    counts = Counter(pick.label for pick in picks)
    assert [counts[label] for label in range(3)] == [7 * 81 * share for share in shares]
    assert sum(not len(labels[pick.sample]) for pick in picks) == count / 8
    # Within a class, every sample gets as many turns.
    assert set(Counter(pick.sample for pick in picks if pick.label == 0).values()) == {7 * shares[0]}


@pytest.mark.parametrize("cover", [0, 0.3, 0.8, 1])
def test_clouds_cover_what_they_are_asked_to(cover):
    opacity = cloud_opacity(tf.constant([300, 500]), cover, tf.constant([3, 0])).numpy()
    assert (opacity > THICKEST_CLOUD / 2).mean() == pytest.approx(cover, abs=0.02)


def test_haze_mixes_in_the_airlight_and_clear_sky_changes_nothing():
    image = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    np.testing.assert_array_equal(overcast(image, 0.0, 0.0, tf.constant([1, 0])), image)
    np.testing.assert_allclose(
        overcast(image, 0.0, 0.5, tf.constant([1, 0])), (image + np.array(AIRLIGHT)) / 2, atol=0.6
    )


def test_anchors_find_planted_sizes():
    planted = np.array([[12, 12], [20, 70], [90, 25], [150, 160]])
    sizes = planted.repeat(40, 0) * np.random.default_rng(0).lognormal(0, 0.05, (160, 2))
    clusters = cluster(sizes, 4)
    np.testing.assert_allclose(clusters.anchors, planted, rtol=0.04)
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    best = [max(plain_iou(square * size, square * anchor) for anchor in clusters.anchors) for size in sizes]
    assert clusters.mean_iou == pytest.approx(np.mean(best))
    with pytest.raises(
        InputError, match="5 anchors need as many boxes of different sizes, but the training data has 4"
    ):
        cluster(planted.repeat(3, 0), 5)
