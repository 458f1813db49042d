"""The public layers, in models that are not ours."""

import keras
import numpy as np
import pytest

from tfrsdet.layers import CBAM, CSLHead, CSLLoss, FeatureSelection, Fusion, SqueezeExcitation


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (FeatureSelection, {"width": 5, "light": True}),
        (SqueezeExcitation, {"reduction": 2}),
        (CBAM, {"reduction": 2}),
        (Fusion, {"width": 8, "levels": [4, 5, 6], "norm": True, "bidirectional": False, "separable": True}),
        (CSLHead, {"anchors": 2, "kernel_size": 1}),
        (CSLLoss, {"radius": 3, "window": "triangle"}),
    ],
)
def test_a_config_holds_every_argument(kind, options):
    assert options.items() <= kind.from_config(kind(**options).get_config()).get_config().items()


def test_a_layer_keeps_the_precision_that_it_was_given():
    outputs = FeatureSelection(dtype="mixed_bfloat16")(np.ones((1, 4, 4, 8), np.float32))
    assert outputs.dtype == "bfloat16"


def test_they_learn_the_angle_of_stripes_under_fit_and_are_saved(tmp_path):
    keras.utils.set_random_seed(0)
    degrees = np.tile([-60.0, 0.0, 45.0, 89.0], 8)
    y, x = np.indices((16, 16))
    turn = np.radians(degrees)[:, None, None]
    stripes = np.sin(y * np.cos(turn) - x * np.sin(turn))[..., None]

    images = keras.Input((None, None, 1))
    fine = keras.layers.Conv2D(8, 3, 2, "same", activation="relu")(images)
    coarse = keras.layers.Conv2D(16, 3, 2, "same", activation="relu")(fine)
    features = Fusion(16, levels=(4, 5))([fine, coarse])[-1]
    features = CBAM()(SqueezeExcitation()(FeatureSelection(light=True)(features)))
    logits = CSLHead(kernel_size=1)(keras.layers.GlobalAveragePooling2D(keepdims=True)(features))
    model = keras.Model(images, logits)
    model.compile(keras.optimizers.Adam(0.005), CSLLoss())
    model.fit(stripes, degrees, batch_size=4, epochs=50, verbose=0)
    np.testing.assert_allclose(CSLHead.decode(model(stripes))[:, 0, 0], degrees, atol=3)

    model.save(tmp_path / "theirs.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "theirs.keras")(stripes), model(stripes))
