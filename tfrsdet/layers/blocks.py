"""The convolution that every part of the network is made of."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfrsdet.layers.depthwise import depthwise_conv

NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.97

# Lets Keras find a class by name when it loads a model.
registered = keras.saving.register_keras_serializable("tfrsdet")


class Block(keras.layers.Layer):
    """A layer whose weights all belong to its sublayers."""

    def build(self, input_shape: Any) -> None:
        """Hands its precision down. Sublayers build on their first call, so nested blocks are traced only once."""
        for layer in self._layers:
            layer.dtype_policy = self.dtype_policy


class Chain(Block):
    """Layers applied one after another."""

    def __init__(self, links: Sequence[keras.layers.Layer], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.links = list(links)

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        for link in self.links:
            features = link(features, training=training)
        return features


class Conv(keras.layers.Layer):
    """Convolution, then batch norm or a bias, then an optional ReLU.

    It is one layer rather than three so that batch norm can be TensorFlow's fused kernel while it learns, and be
    folded into the convolution at all other times. Padding is symmetric, as ImageNet weights from timm expect.

    Args:
        filters: Output channels, or None for a depthwise convolution.
        leak: The ReLU's slope below zero.
        deviation: Of the initial kernel; by default He's.
    """

    def __init__(
        self,
        filters: int | None,
        size: int = 1,
        stride: int = 1,
        *,
        norm: bool = True,
        relu: bool = True,
        leak: float = 0.0,
        deviation: float | None = None,
        initial_bias: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.size, self.stride = filters, size, stride
        self.norm, self.relu, self.leak = norm, relu, leak
        self.deviation, self.initial_bias = deviation, initial_bias
        self.norm_is_frozen = False

    def build(self, input_shape: Sequence[int]) -> None:
        inputs = input_shape[-1]
        outputs = self.filters or inputs
        fan_in = self.size**2 * (inputs if self.filters else 1)
        deviation = self.deviation or ((2 if self.relu else 1) / fan_in) ** 0.5
        shape = (self.size, self.size, inputs, self.filters or 1)
        self.kernel = self._weight("kernel", shape, keras.initializers.RandomNormal(stddev=deviation))
        self.bias = self._weight("bias", (outputs,), keras.initializers.Constant(self.initial_bias))
        if self.norm:
            self.gamma = self._weight("gamma", (outputs,), "ones")
            self.mean = _statistic("mean", outputs, "zeros")
            self.variance = _statistic("variance", outputs, "ones")

    def freeze_norm(self) -> None:
        """Keeps batch norm's statistics, scale and shift as they are."""
        self.norm_is_frozen = True
        self.gamma.trainable = self.bias.trainable = False

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.norm and training and self.trainable and not self.norm_is_frozen:
            features = self._normalise(self._convolve(features, self.kernel.value, training))
        else:
            kernel, bias = self._folded()
            features = tf.nn.bias_add(self._convolve(features, kernel, training), tf.cast(bias, features.dtype))
        if not self.relu:
            return features
        return tf.nn.leaky_relu(features, self.leak) if self.leak else tf.nn.relu(features)

    def _weight(self, name: str, shape: tuple[int, ...], initializer: Any) -> keras.Variable:
        return self.add_weight(name=name, shape=shape, initializer=initializer, autocast=False)

    def _folded(self) -> tuple[tf.Tensor, tf.Tensor]:
        if not self.norm:
            return self.kernel.value, self.bias.value
        scale = self.gamma.value * tf.math.rsqrt(self.variance.value + NORM_EPSILON)
        kernel = self.kernel.value * (scale if self.filters else scale[:, None])
        return kernel, self.bias.value - self.mean.value * scale

    def _convolve(self, features: tf.Tensor, kernel: tf.Tensor, training: bool) -> tf.Tensor:
        kernel, strides = tf.cast(kernel, features.dtype), [1, self.stride, self.stride, 1]
        if self.stride == 1 and self.size <= 3:
            return (tf.nn.conv2d if self.filters else tf.nn.depthwise_conv2d)(features, kernel, strides, "SAME")
        margin = [self.size // 2] * 2
        padded = tf.pad(features, [[0, 0], margin, margin, [0, 0]])
        if self.filters:
            return tf.nn.conv2d(padded, kernel, strides, "VALID")
        if training and not tf.config.get_visible_devices("GPU"):
            return depthwise_conv(padded, kernel, strides)
        return tf.nn.depthwise_conv2d(padded, kernel, strides, "VALID")

    def _normalise(self, features: tf.Tensor) -> tf.Tensor:
        features, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            features, self.gamma.value, self.bias.value, epsilon=NORM_EPSILON
        )
        self.mean.assign_add((1 - NORM_MOMENTUM) * (mean - self.mean.value))
        self.variance.assign_add((1 - NORM_MOMENTUM) * (variance - self.variance.value))
        return features


def _statistic(name: str, size: int, initializer: str) -> keras.Variable:
    """Under a strategy, each device updates a copy of its own, and reading it from outside gives their mean."""
    options = {"trainable": False, "autocast": False, "aggregation": "mean", "synchronization": "on_read"}
    return keras.Variable(initializer, (size,), "float32", name=name, **options)
