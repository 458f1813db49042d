"""The TensorFlow graphs of a trained model: its network and decoding, as every runtime runs them."""

import keras
import tensorflow as tf

from data_tools.raster.input_spec import PAD_VALUE
from tfrsdet.model_file import Model, ModelInfo
from tfrsdet.models.building import network_of
from tfrsdet.models.network import Candidates, Network

IMAGES = tf.TensorSpec([None, None, None, 3], tf.uint8, "images")
MIN_SCORE = tf.TensorSpec([], tf.float32, "min_score")


def candidates(network: Network, info: ModelInfo, images: tf.Tensor, min_score: tf.Tensor) -> Candidates:
    """What every runtime runs."""
    margins = info.margins(tf.shape(images)[1:3])
    padded = tf.pad(images, [[0, 0], [0, margins[0]], [0, margins[1]], [0, 0]], constant_values=PAD_VALUE)
    return network.candidates(padded, min_score)


def answer(network: Network, info: ModelInfo, step: int, images: tf.Tensor, min_score: tf.Tensor) -> list[tf.Tensor]:
    """The fields of ``Candidates``, or the scanning network's scores at every ``step``-th pixel."""
    if info.network.per_pixel:
        return [network.scan(images, step)]
    return list(candidates(network, info, images, min_score))


def without_weights(model: Model, step: int) -> tf.types.experimental.ConcreteFunction:
    """``answer`` as a function of the images, the lowest score, and then the weights in the order of their paths."""
    network = network_of(model)
    weights = sorted(network.weights, key=lambda weight: weight.path)

    def function(images: tf.Tensor, min_score: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
        with keras.StatelessScope(list(zip(weights, values, strict=True))):
            return answer(network, model.info, step, images, min_score)

    shapes = (tf.TensorSpec(weight.shape) for weight in weights)
    return tf.function(function, autograph=False).get_concrete_function(IMAGES, MIN_SCORE, *shapes)
