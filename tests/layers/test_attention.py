import numpy as np
import pytest
import tensorflow as tf

from tests.support import tiny_experiment
from tfrsdet.layers.attention import CBAM, SqueezeExcitation
from tfrsdet.models.building import new_network
from tfrsdet.studies.ablation import RETINANET, rows

FEATURES = np.random.default_rng(0).normal(size=(2, 9, 8, 32)).astype(np.float32)


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def perceptron(layer, values):
    first, second = (link.kernel.numpy()[0, 0] for link in layer.bottleneck.links)
    return (np.maximum(values @ first, 0) @ second)[:, None, None]


def test_se():
    layer = SqueezeExcitation()
    answer = layer(FEATURES)
    np.testing.assert_allclose(answer, FEATURES * sigmoid(perceptron(layer, FEATURES.mean((1, 2)))), atol=1e-5)


def test_cbam():
    layer = CBAM()
    answer = layer(FEATURES)
    refined = FEATURES * sigmoid(perceptron(layer, FEATURES.mean((1, 2))) + perceptron(layer, FEATURES.max((1, 2))))
    pooled = np.pad(np.stack([refined.mean(3), refined.max(3)], 3), [(0, 0), (3, 3), (3, 3), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(pooled, (7, 7), (1, 2))
    expected = refined * sigmoid(np.einsum("bhwcyx,yxco->bhwo", windows, layer.spatial.kernel.numpy()))
    np.testing.assert_allclose(answer, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "parts"),
    [("retinanet", set()), ("bidirectional", {"down"}), ("se", {"attention"}), ("mfsm", {"selection"}), ("csl", set())],
)
def test_a_row_adds_only_its_own_part(name, parts):
    changes = RETINANET | next(row.changes for row in rows("mfsm") if row.name == name)
    network = new_network(tiny_experiment(*(f"network.{key}={value}" for key, value in changes.items())).network, 1)
    paths = " ".join(weight.path for weight in network.weights)
    assert {part for part in ("down", "attention", "selection") if f"/{part}" in paths} == parts
    assert network.angle_output.filters == 21 * (180 if name == "csl" else 1)


def test_a_stride_4_level_and_given_anchors():
    settings = "network.first_level=2", "network.objective=paper", "network.anchors=[[64, 16], [20, 20]]"
    priors = new_network(tiny_experiment(*settings).network, 1).forward(tf.zeros([1, 64, 64, 3], tf.uint8)).priors
    assert len(priors.centres) == 2 * (16**2 + 8**2 + 4**2 + 2**2)
    np.testing.assert_allclose(priors.centres[2], [6, 2])
    assert {(64, 16), (20, 20)} <= set(map(tuple, priors.units.numpy().round(3).tolist()))
