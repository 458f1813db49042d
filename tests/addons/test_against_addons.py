import os

import numpy as np
import pytest
import tensorflow as tf

from tfrsdet.models.rotated.losses import focal_loss
from tfrsdet.training.augment import CropTransform, warp


@pytest.fixture
def reference():
    if "ADDONS_REFERENCE" not in os.environ:
        pytest.skip("run by make test-addons")
    return np.load(os.environ["ADDONS_REFERENCE"])


def test_focal_loss(reference):
    ours = focal_loss(tf.constant(reference["labels"]), tf.constant(reference["logits"]))
    np.testing.assert_allclose(ours[:, 0], reference["focal"], rtol=1e-4, atol=1e-6)


def test_image_rotation(reference):
    for degrees, expected in zip(reference["degrees"], reference["rotated"], strict=True):
        view = CropTransform(tf.constant([32.0, 32.0]), tf.constant(1.0), tf.constant(degrees), tf.constant(1.0))
        np.testing.assert_allclose(np.stack(warp(reference["image"], view, 64), -1), expected, atol=0.02)
