"""The optimizers that an experiment can choose."""

import keras
import tensorflow as tf

from tfrsdet.settings import TrainSettings

_NARROWEST_MATRIX = 16


class KernelMuon(keras.optimizers.Muon):
    """Muon (Jordan et al., 2024) for convolutions: a kernel is a matrix from its inputs to its filters.

    Keras's own takes only dense layers. Depthwise kernels, output layers and vectors are left to its AdamW.
    """

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        return len(variable.shape) != 4 or min(variable.shape[2:]) < _NARROWEST_MATRIX or "_output/" in variable.path

    def zeropower_via_newtonschulz5(self, x: tf.Tensor, steps: int) -> tf.Tensor:
        matrix = super().zeropower_via_newtonschulz5(tf.reshape(x, [-1, x.shape[-1]]), steps)
        # The update then has the size of a typical AdamW update, so one rate serves both.
        return tf.reshape(matrix * (self.rms_rate * max(matrix.shape) ** 0.5), x.shape)

    def lr_adjust(self, x: tf.Tensor) -> tf.Tensor:
        return x


def new_optimizer(settings: TrainSettings, weights: list[keras.Variable]) -> keras.optimizers.Optimizer:
    """A built optimizer. Only kernels decay."""
    decay = settings.weight_decay
    if settings.optimizer == "muon":
        optimizer = KernelMuon(settings.rate, weight_decay=decay, adam_weight_decay=decay, name="muon")
    else:
        optimizer = keras.optimizers.AdamW(settings.rate, decay, name="adamw")
    optimizer.exclude_from_weight_decay([weight for weight in weights if len(weight.shape) == 1])
    optimizer.build(weights)
    return optimizer
