"""The optimizers that an experiment can choose."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tfrsdet.config.settings import TrainSettings

MOMENTUM = 0.95
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 5
# The root mean square of a typical AdamW update. Muon's is scaled to it, so that one rate serves both.
ADAM_RMS = 0.2
ADAM_BETAS, EPSILON = (0.9, 0.999), 1e-7
_NARROWEST_MATRIX = 16


class KernelMuon(keras.optimizers.Optimizer):
    """Muon (Jordan et al., 2024) for convolutions: a kernel is a matrix from its inputs to its filters.

    Keras's own takes only dense layers. Depthwise kernels, output layers and vectors get AdamW's update.
    """

    def build(self, weights: Sequence[keras.Variable]) -> None:
        super().build(weights)
        self.momentums, self.velocities, self.places = [], [], {}
        for place, weight in enumerate(weights):
            self.momentums.append(self.add_variable_from_reference(weight, "momentum"))
            self.velocities.append(None if _is_matrix(weight) else self.add_variable_from_reference(weight, "velocity"))
            self.places[id(weight.value)] = place

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        place = self.places[id(variable)]
        momentum, velocity = self.momentums[place], self.velocities[place]
        if velocity is None:
            self.assign_add(momentum, gradient + momentum * (MOMENTUM - 1))
            matrix = orthogonalised(tf.reshape(gradient + MOMENTUM * momentum, [-1, gradient.shape[-1]]))
            update = learning_rate * tf.reshape(matrix * (ADAM_RMS * max(matrix.shape) ** 0.5), gradient.shape)
        else:
            first, second = ADAM_BETAS
            step = tf.cast(self.iterations + 1, tf.float32)
            unbiased_rate = learning_rate * tf.sqrt(1 - tf.pow(second, step)) / (1 - tf.pow(first, step))
            self.assign_add(momentum, (gradient - momentum) * (1 - first))
            self.assign_add(velocity, (tf.square(gradient) - velocity) * (1 - second))
            update = momentum * unbiased_rate / (tf.sqrt(velocity) + EPSILON)
        self.assign_sub(variable, update)


def orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """The matrix with its singular values brought near 1, by the Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return tf.transpose(orthogonalised(tf.transpose(matrix)))
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (tf.norm(matrix) + EPSILON)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ tf.transpose(matrix)
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


def _is_matrix(weight: keras.Variable) -> bool:
    return len(weight.shape) == 4 and min(weight.shape[2:]) >= _NARROWEST_MATRIX and "_output/" not in weight.path


def new_optimizer(settings: TrainSettings, weights: list[keras.Variable]) -> keras.optimizers.Optimizer:
    """A built optimizer. Only kernels decay."""
    kind = KernelMuon if settings.optimizer == "muon" else keras.optimizers.AdamW
    optimizer = kind(learning_rate=settings.rate, weight_decay=settings.weight_decay, name=settings.optimizer)
    optimizer.exclude_from_weight_decay([weight for weight in weights if len(weight.shape) == 1])
    optimizer.build(weights)
    return optimizer
