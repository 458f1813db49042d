"""One optimizer step, as a single ``tf.function`` that XLA can compile, and the state that it changes."""

from functools import cache
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from tfrsdet.config.settings import TrainSettings
from tfrsdet.model_file import Arrays
from tfrsdet.models.network import Network
from tfrsdet.models.targets import Losses, Targets, Truth
from tfrsdet.training.gradients import accumulate
from tfrsdet.training.optimizer import Optimizer, Weights, from_vector, in_vector_order, learning_rate, to_vector
from tfrsdet.training.replicas import Replicas

INITIAL_LOSS_SCALE = 2.0**12
STEPS_TO_DOUBLE_LOSS_SCALE = 2000


class Trainer:
    """An optimizer with gradient accumulation, clipping, loss scaling for float16, and a moving average of the weights.

    Attributes:
        function: What ``step`` runs.
        average: The moving average of the ``learnt`` weights and then of the ``unlearnt`` ones, as one vector.
    """

    def __init__(self, network: Network, settings: TrainSettings, xla: bool, replicas: Replicas | None = None) -> None:
        self.network, self.settings = network, settings
        self.learnt, self.unlearnt = in_vector_order(network.trainable_weights), network.non_trainable_weights
        self.optimizer = Optimizer(settings, self.learnt)
        self.average = tf.Variable(_values(self.learnt + self.unlearnt), trainable=False)
        self.steps_done = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.scales_loss = network.compute_dtype == "float16"
        self.loss_scale = tf.Variable(INITIAL_LOSS_SCALE if self.scales_loss else 1.0, trainable=False)
        self.finite_streak = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.skipped_in_a_row = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.function = tf.function(self._step, jit_compile=xla, autograph=False)
        if replicas:
            update = tf.function(self._update, jit_compile=xla, autograph=False)
            self.function = tf.function(
                lambda images, truth: update(*replicas.accumulate(network, images, truth, self.loss_scale)),
                autograph=False,
            )
        self._traced = cache(self.function.get_concrete_function)

    def step(self, images: tf.Tensor, truth: Truth) -> Losses:
        """Takes images [accumulate, batch, size, size, 3] and their truth, and returns the mean losses."""
        image_spec, truth_spec = tf.nest.map_structure(tf.TensorSpec.from_tensor, (images, truth))
        if isinstance(truth.targets, Targets):  # A trace takes seconds, so one serves for any number of objects.
            fields = (tf.TensorSpec([*field.shape[:2], None, *field.shape[3:]], field.dtype) for field in truth.targets)
            truth_spec = truth_spec._replace(targets=Targets(*fields))
        losses: Losses = self._traced(image_spec, truth_spec)(images, truth)
        return losses

    def averaged_weights(self) -> dict[str, NDArray[Any]]:
        """The trained model's weights, by path."""
        weights = self.learnt + self.unlearnt
        parts = from_vector(self.average, weights)
        return {weight.path: part.numpy() for weight, part in zip(weights, parts, strict=True)}

    def state(self) -> dict[str, NDArray[Any]]:
        """All that a resumed run needs, by name."""
        state = {name: variable.numpy() for name, variable in self._variables().items()}
        for vector, weights, names in self._vectors():
            state |= {name: part.numpy() for name, part in zip(names, from_vector(vector, weights), strict=True)}
        return state

    def restore(self, state: Arrays) -> None:
        """The inverse of ``state``. It raises ``KeyError`` or ``ValueError`` if that was another network's."""
        for name, variable in self._variables().items():
            variable.assign(state[name])
        for vector, _, names in self._vectors():
            vector.assign(to_vector([state[name] for name in names]))

    def _variables(self) -> dict[str, tf.Variable]:
        return {
            **{f"network/{weight.path}": weight.value for weight in self.network.weights},
            f"optimizer/{self.settings.optimizer}/iteration": self.optimizer.iterations,
            "steps_done": self.steps_done,
            "loss_scale": self.loss_scale,
            "finite_streak": self.finite_streak,
        }

    def _vectors(self) -> list[tuple[tf.Variable, Weights, list[str]]]:
        weights = self.learnt + self.unlearnt
        return [*self.optimizer.slots(), (self.average, weights, [f"average/{weight.path}" for weight in weights])]

    def _step(self, images: tf.Tensor, truth: Truth) -> Losses:
        return self._update(*accumulate(self.network, self.settings, images, truth, self.loss_scale), images.shape[0])

    def _update(self, losses: Losses, gradient: tf.Tensor, batches: int) -> Losses:
        """Takes the sums over all of a step's batches, so that one check and one clipping cover every device."""
        gradient /= self.loss_scale * batches
        norm = tf.norm(gradient)
        finite = tf.math.is_finite(norm)
        before, unlearnt = _values(self.learnt), _values(self.unlearnt)

        def learn() -> tf.Tensor:
            clipped = gradient * tf.minimum(self.settings.clip_norm / norm, 1.0)
            after = self.optimizer.updated(before, clipped, learning_rate(self.steps_done, self.settings))
            # A young average forgets fast, so that a short run is not held back by its initial weights.
            age = tf.cast(self.steps_done, tf.float32)
            kept = tf.minimum(self.settings.average, age / (age + 20))
            self.average.assign_add((1 - kept) * (tf.concat([after, unlearnt], 0) - self.average))
            return after

        values = from_vector(tf.cond(finite, learn, lambda: before), self.learnt)
        for weight, value in zip(self.learnt, values, strict=True):
            weight.value.assign(value, read_value=False)
        self.skipped_in_a_row.assign((self.skipped_in_a_row + 1) * tf.cast(~finite, tf.int64))
        if self.scales_loss:
            self._adapt_loss_scale(finite)
        self.steps_done.assign_add(1)
        return Losses(*(loss / batches for loss in losses))

    def _adapt_loss_scale(self, finite: tf.Tensor) -> None:
        streak = tf.where(finite, self.finite_streak + 1, tf.zeros_like(self.finite_streak))
        grow = streak >= STEPS_TO_DOUBLE_LOSS_SCALE
        self.loss_scale.assign(self.loss_scale * tf.where(finite, tf.where(grow, 2.0, 1.0), 0.5))
        self.finite_streak.assign(streak % STEPS_TO_DOUBLE_LOSS_SCALE)


def _values(weights: Weights) -> tf.Tensor:
    return to_vector([weight.value for weight in weights])
