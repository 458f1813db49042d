import keras
import numpy as np
import pytest
import tensorflow as tf

from tfrsdet.layers.attention import FeatureSelection
from tfrsdet.layers.backbones import Backbone
from tfrsdet.layers.blocks import NORM_EPSILON, NORM_MOMENTUM, Conv
from tfrsdet.layers.depthwise import depthwise_conv
from tfrsdet.layers.fusion import Fusion
from tfrsdet.layers.heads import AngleLayer, flatten_levels


def noise(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


@pytest.mark.parametrize("filters", [None, 6])
@pytest.mark.parametrize(("size", "stride"), [(1, 2), (3, 1), (3, 2), (5, 1), (5, 2)])
def test_conv_equals_keras_own_layers(filters, size, stride):
    features, ours = noise(2, 10, 9, 4), Conv(filters, size, stride)
    ours(features)
    options = {"kernel_size": size, "strides": stride, "use_bias": False}
    convolution = keras.layers.Conv2D(filters, **options) if filters else keras.layers.DepthwiseConv2D(**options)
    norm = keras.layers.BatchNormalization(momentum=NORM_MOMENTUM, epsilon=NORM_EPSILON)
    plain = keras.Sequential([keras.layers.ZeroPadding2D(size // 2), convolution, norm, keras.layers.ReLU()])
    plain(features)
    for seed, weight in enumerate((ours.gamma, ours.bias, ours.mean, ours.variance)):
        weight.assign(tf.exp(noise(*weight.shape, seed=seed)))
    plain.set_weights([ours.kernel, ours.gamma, ours.bias, ours.mean, ours.variance])
    for training in (False, True):
        np.testing.assert_allclose(ours(features, training=training), plain(features, training=training), atol=1e-4)
    np.testing.assert_allclose(ours.mean.numpy(), norm.moving_mean.numpy(), atol=1e-5)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [3, 5])
def test_depthwise_gradients_equal_tensorflows(size, stride):
    inputs, strides = [noise(2, 12, 11, 8), noise(size, size, 8, 1, seed=1)], [1, stride, stride, 1]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        losses = depthwise_conv(*inputs, strides) ** 2, tf.nn.depthwise_conv2d(*inputs, strides, "VALID") ** 2
    for ours, plain in zip(*(tape.gradient(loss, inputs) for loss in losses), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-3)


def test_mfsm_is_equations_1_and_2():
    features, layer = noise(1, 6, 6, 8), FeatureSelection(8, light=False)
    layer(features)
    kernels = [link.kernel for link in layer.phi.links]
    assert [tuple(kernel.shape) for kernel in kernels] == [(3, 3, 8, 8)] * 4
    logits = tf.nn.conv2d(features, kernels[0], 1, "SAME")
    for kernel in kernels[1:]:
        logits = tf.nn.conv2d(tf.nn.relu(logits), kernel, 1, "SAME")
    np.testing.assert_allclose(layer(features), features * (1 + 1 / (1 + np.exp(-logits))), atol=1e-5)


def test_fusion_takes_odd_sizes_and_carries_c3_up_to_p7():
    stages = [noise(1, side, side, 8) for side in (75, 38, 19)]
    with tf.GradientTape() as tape:
        tape.watch(stages)
        levels = Fusion(8, range(3, 8), norm=False, bidirectional=True, separable=False)(stages)
    assert [level.shape[1] for level in levels] == [75, 38, 19, 10, 5]
    assert np.abs(tape.gradient(levels[-1], stages[0])).max() > 0


@pytest.mark.parametrize(("size", "anchors"), [(3, 21), (3, 1), (1, 1)])
def test_the_sparse_angle_layer_equals_the_dense_one(size, anchors):
    levels = [noise(2, 5, 4, 8), noise(2, 3, 2, 8, seed=1), noise(2, 1, 1, 8, seed=2)]
    convolution = Conv(anchors * 180, size, norm=False, relu=False, initial_bias=0.3)
    dense = flatten_levels([convolution(level) for level in levels], 180).numpy()
    images, priors = np.indices(dense.shape[:2], np.int32).reshape(2, -1)
    sparse = AngleLayer.over(levels, convolution, 180).at(tf.constant(images), tf.constant(priors))
    np.testing.assert_allclose(sparse, dense[images, priors], atol=1e-5)


# torchvision's counts without the classifier; timm's without the last 960-wide layer and the head.
@pytest.mark.parametrize(
    ("name", "parameters", "widths"),
    [
        ("resnet50", 23_508_032, [256, 512, 1024, 2048]),
        ("resnet18", 11_176_512, [64, 128, 256, 512]),
        ("mobilenetv4_small", 1_136_864, [32, 64, 96, 128]),
    ],
)
def test_backbones_have_their_published_shapes(name, parameters, widths):
    backbone = Backbone(name)
    stages = backbone(tf.zeros([1, 40, 40, 3], tf.uint8))
    assert [tuple(stage.shape[2:]) for stage in stages] == list(zip([10, 5, 3, 2], widths, strict=True))
    assert sum(np.prod(weight.shape) for weight in backbone.trainable_weights) == parameters
