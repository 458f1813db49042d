"""AdamW and Muon, with their learning rate, on all of a network's weights as one vector.

TensorFlow takes about a millisecond to trace and optimise each operation of a step. Updating a few hundred weights one
by one, as Keras's optimizers do, would need ten thousand operations.
"""

import itertools
import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from tfrsdet.config.settings import TrainSettings

ADAM_BETAS, EPSILON = (0.9, 0.999), 1e-7
MUON_MOMENTUM = 0.95
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 5
# The root mean square of a typical AdamW update. Muon's is scaled to it, so that one rate serves both.
ADAM_RMS = 0.2
_NARROWEST_MATRIX = 16

Weights = Sequence[keras.Variable]


def learning_rate(step: tf.Tensor, settings: TrainSettings) -> tf.Tensor:
    """A linear warm-up, then a cosine down to ``final_rate`` of the peak. Steps count from 0."""
    step = tf.cast(step, tf.float32)
    warmup = min(settings.warmup, settings.steps // 4)
    progress = tf.clip_by_value((step - warmup) / (settings.steps - warmup), 0.0, 1.0)
    cosine = settings.final_rate + (1 - settings.final_rate) * (1 + tf.cos(math.pi * progress)) / 2
    return settings.rate * tf.minimum((step + 1) / (warmup + 1), 1.0) * cosine


def in_vector_order(weights: Weights) -> list[keras.Variable]:
    """The order of weights in the vector: the matrices, grouped by shape; other kernels; then biases and scales."""
    return sorted(weights, key=lambda weight: (not _is_matrix(weight), weight.ndim <= 1, tuple(weight.shape)))


def to_vector(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    """The tensors' values, end to end, in float32."""
    flat = tf.constant([-1])
    return tf.concat([tf.cast(tf.reshape(tensor, flat), tf.float32) for tensor in tensors] or [tf.zeros(0)], 0)


def from_vector(vector: tf.Tensor, weights: Weights) -> list[tf.Tensor]:
    """The inverse of ``to_vector``, for tensors that have the shapes of the weights."""
    parts = tf.split(vector, [math.prod(weight.shape) for weight in weights]) if weights else []
    return [part if each.ndim == 1 else tf.reshape(part, each.shape) for part, each in zip(parts, weights, strict=True)]


class Optimizer:
    """AdamW or, for the kernels of convolutions, Muon (Jordan et al., 2024). Only kernels decay.

    To Muon, a kernel is a matrix from its inputs to its filters. Depthwise kernels, output layers and vectors always
    get AdamW's update.

    Args:
        weights: As ``in_vector_order`` sorts them.
    """

    def __init__(self, settings: TrainSettings, weights: Weights) -> None:
        self.settings = settings
        self.muon_weights = [weight for weight in weights if settings.optimizer == "muon" and _is_matrix(weight)]
        self.adam_weights = weights[len(self.muon_weights) :]
        self.undecayed = _size([weight for weight in weights if weight.ndim <= 1])
        self.iterations = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.muon_momentum, self.momentum, self.velocity = (
            tf.Variable(tf.zeros(_size(group)), trainable=False)
            for group in (self.muon_weights, self.adam_weights, self.adam_weights)
        )

    def updated(self, values: tf.Tensor, gradient: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        """Takes the [n] values of the weights and their [n] gradient, and returns the values after one step."""
        self.iterations.assign_add(1)
        kernels, vectors = tf.split(values, [-1, self.undecayed])
        decayed = tf.concat([kernels * (1 - self.settings.weight_decay * rate), vectors], 0)
        for_muon, for_adam = tf.split(gradient, [_size(self.muon_weights), -1])
        return decayed - rate * tf.concat([*self._muon_updates(for_muon), self._adam_update(for_adam)], 0)

    def slots(self) -> list[tuple[tf.Variable, Weights, list[str]]]:
        """Each vector of its state, the weights that it runs over, and the name of each one's part in a checkpoint."""
        groups = [
            (self.muon_momentum, self.muon_weights, "momentum"),
            (self.momentum, self.adam_weights, "momentum"),
            (self.velocity, self.adam_weights, "velocity"),
        ]
        prefix = f"optimizer/{self.settings.optimizer}"
        return [
            (vector, weights, [f"{prefix}/{weight.path.replace('/', '_')}_{kind}" for weight in weights])
            for vector, weights, kind in groups
        ]

    def _adam_update(self, gradient: tf.Tensor) -> tf.Tensor:
        first, second = ADAM_BETAS
        step = tf.cast(self.iterations, tf.float32)
        self.momentum.assign_add((gradient - self.momentum) * (1 - first))
        self.velocity.assign_add((tf.square(gradient) - self.velocity) * (1 - second))
        unbiasing = tf.sqrt(1 - tf.pow(second, step)) / (1 - tf.pow(first, step))
        return self.momentum * unbiasing / (tf.sqrt(self.velocity) + EPSILON)

    def _muon_updates(self, gradient: tf.Tensor) -> list[tf.Tensor]:
        """One flat update for each shape of kernel."""
        if not self.muon_weights:
            return []
        self.muon_momentum.assign(gradient + MUON_MOMENTUM * self.muon_momentum)
        nesterov = gradient + MUON_MOMENTUM * self.muon_momentum
        groups = [list(group) for _, group in itertools.groupby(self.muon_weights, lambda weight: weight.shape)]
        updates = []
        for group, part in zip(groups, tf.split(nesterov, [_size(group) for group in groups]), strict=True):
            matrices = tf.reshape(part, [len(group), -1, group[0].shape[-1]])
            updates.append(tf.reshape(orthogonalised(matrices), [-1]) * (ADAM_RMS * max(matrices.shape[1:]) ** 0.5))
        return updates


def orthogonalised(matrices: tf.Tensor) -> tf.Tensor:
    """[n, rows, columns] matrices with their singular values brought near 1, by the Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    linear, cubic, quintic = map(tf.constant, NEWTON_SCHULZ)
    matrices /= tf.sqrt(tf.reduce_sum(tf.square(matrices), [1, 2], keepdims=True)) + EPSILON
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = tf.matmul(matrices, matrices, transpose_a=tall, transpose_b=not tall)  # The smaller of the two.
        polynomial = cubic * gram + quintic * (gram @ gram)
        matrices = linear * matrices + (matrices @ polynomial if tall else polynomial @ matrices)
    return matrices


def _is_matrix(weight: keras.Variable) -> bool:
    return weight.ndim == 4 and min(weight.shape[2:]) >= _NARROWEST_MATRIX and "_output/" not in weight.path


def _size(weights: Weights) -> int:
    return sum(math.prod(weight.shape) for weight in weights)
