"""Depthwise convolution whose gradients stay on oneDNN's fast kernels.

Left to itself, oneDNN takes generic paths, 10 to 40 times slower, for the kernel gradient of a 5 x 5 and for the
input gradient of a strided bfloat16 convolution. Together they were a third of the light network's step on a CPU.
"""

from collections.abc import Callable

import tensorflow as tf


# TensorFlow never frees a graph that has a custom gradient. As a function of its own, that is only this small one.
@tf.function(autograph=False)
def depthwise_conv(features: tf.Tensor, kernel: tf.Tensor, strides: list[int]) -> tf.Tensor:
    """``tf.nn.depthwise_conv2d`` without padding, for a 3 x 3 or 5 x 5 kernel."""

    @tf.custom_gradient
    def convolve(features: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tuple[tf.Tensor, ...]]]:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            dtype = tf.float32 if strides[1] > 1 else upstream.dtype
            to_input = tf.nn.depthwise_conv2d_backprop_input(
                tf.shape(features), tf.cast(kernel, dtype), tf.cast(upstream, dtype), strides, "VALID"
            )
            return tf.cast(to_input, upstream.dtype), _kernel_gradient(features, upstream, kernel.shape[0], strides)

        return tf.nn.depthwise_conv2d(features, kernel, strides, "VALID"), gradients

    return convolve(features, kernel)


def _kernel_gradient(features: tf.Tensor, upstream: tf.Tensor, size: int, strides: list[int]) -> tf.Tensor:
    def of_3x3(window: tf.Tensor) -> tf.Tensor:
        return tf.nn.depthwise_conv2d_backprop_filter(window, [3, 3, features.shape[-1], 1], upstream, strides, "VALID")

    def of_3x5(rows: tf.Tensor) -> tf.Tensor:
        return tf.concat([of_3x3(rows[:, :, :-2]), of_3x3(rows[:, :, 2:])[:, 1:]], 1)

    if size == 3:
        return of_3x3(features)
    return tf.concat([of_3x5(features[:, :-2]), of_3x5(features[:, 2:])[1:]], 0)
