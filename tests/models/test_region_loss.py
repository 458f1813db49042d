import numpy as np
import pytest
import tensorflow as tf

from tests.support import truth_of
from tfrsdet.config.settings import YoloSettings
from tfrsdet.models.building import new_network
from tfrsdet.models.yolov2.loss import region_objective
from tfrsdet.models.yolov2.outputs import RegionOutputs
from tfrsdet.ops.coding import PriorShape, make_priors

SETTINGS = YoloSettings(kind="yolov2", anchors=((16, 16), (64, 32)))


def test_darknet19_has_its_layers_and_26_cells_in_832_pixels():
    network = new_network(SETTINGS, 4)
    widths = [32, 64, 128, 64, 128, 256, 128, 256, 512, 256, 512, 256, 512, 1024, 512, 1024, 512, 1024]
    assert [weight.shape[-1] for weight in network.backbone.weights if weight.name == "kernel"] == widths
    assert tuple(network.joint.kernel.shape) == (3, 3, 1280, 1024)
    logits = tf.function(lambda images: network.forward(images).class_logits)
    assert logits(tf.zeros([1, 832, 70, 3], tf.uint8)).shape == (1, 26 * 3 * 2, 4)


def test_the_region_loss_by_hand():
    grid = tf.constant([1, 3])
    priors = make_priors([grid], [32], [PriorShape((1.0, 1.0), (w / 32, h / 32)) for w, h in SETTINGS.anchors])
    outputs = RegionOutputs(tf.zeros([1, 6, 4]), tf.ones([1, 6]), tf.zeros([1, 6, 2]), priors, grid)
    # Upright, this is 80 x 32 from x 0 to 80. The wide anchor of the middle cell spans 16 to 80: IoU 0.8.
    targets = truth_of([40, 16, 32, 80, -90], [1])
    losses = region_objective(outputs, targets, SETTINGS)
    assert float(losses.classes) == pytest.approx(5 * (np.log1p(np.e) - 0.8) + np.log(2) + 5 * np.log1p(np.e), rel=1e-4)
    assert float(losses.boxes) == pytest.approx((2 - 80 / 96) * (0.25**2 + np.log(80 / 64) ** 2) / 2, rel=1e-4)
    # Each of the five empty priors claims the unlabelled class with half its belief.
    partial = region_objective(outputs, truth_of([40, 16, 32, 80, -90], [1], labelled=(False, True)), SETTINGS)
    assert float(losses.classes - partial.classes) == pytest.approx(2.5 * np.log1p(np.e), rel=1e-4)
