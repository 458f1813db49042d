"""One optimizer step, as a single ``tf.function`` that XLA can compile, and the state that it changes."""

from functools import cache

import tensorflow as tf

from tfrsdet.config.settings import TrainSettings
from tfrsdet.models.network import Network
from tfrsdet.models.targets import Losses, Targets, Truth
from tfrsdet.training.gradients import accumulate
from tfrsdet.training.optimizers import new_optimizer
from tfrsdet.training.replicas import Replicas
from tfrsdet.training.schedule import learning_rate

INITIAL_LOSS_SCALE = 2.0**12
STEPS_TO_DOUBLE_LOSS_SCALE = 2000


class Trainer:
    """An optimizer with gradient accumulation, clipping, loss scaling for float16, and a moving average of the weights.

    Attributes:
        function: What ``step`` runs.
        averages: The moving average of each of the network's weights, by path. These are the trained model.
    """

    def __init__(self, network: Network, settings: TrainSettings, xla: bool, replicas: Replicas | None = None) -> None:
        self.network, self.settings = network, settings
        self.learnt = network.trainable_variables
        self.optimizer = new_optimizer(settings, self.learnt)
        self.averages = {weight.path: tf.Variable(weight.value, trainable=False) for weight in network.weights}
        self.steps_done = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.scales_loss = network.compute_dtype == "float16"
        self.loss_scale = tf.Variable(INITIAL_LOSS_SCALE if self.scales_loss else 1.0, trainable=False)
        self.finite_streak = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.skipped_in_a_row = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.function = tf.function(self._step, jit_compile=xla, autograph=False)
        if replicas:
            update = tf.function(self._update, jit_compile=xla, autograph=False)
            self.function = tf.function(
                lambda images, truth: update(*replicas.accumulate(network, images, truth, self.loss_scale))
            )
        self._traced = cache(self.function.get_concrete_function)

    def step(self, images: tf.Tensor, truth: Truth) -> Losses:
        """Takes images [accumulate, batch, size, size, 3] and their truth, and returns the mean losses."""
        image_spec, truth_spec = tf.nest.map_structure(tf.TensorSpec.from_tensor, (images, truth))
        if isinstance(truth.targets, Targets):  # A trace takes many seconds, so one serves for any number of objects.
            fields = (tf.TensorSpec([*field.shape[:2], None, *field.shape[3:]], field.dtype) for field in truth.targets)
            truth_spec = truth_spec._replace(targets=Targets(*fields))
        losses: Losses = self._traced(image_spec, truth_spec)(images, truth)
        return losses

    def state(self) -> dict[str, tf.Variable]:
        """Every variable that a resumed run needs, by name."""
        return {
            **{f"network/{weight.path}": weight.value for weight in self.network.weights},
            **{f"optimizer/{slot.path}": slot.value for slot in self.optimizer.variables},
            **{f"average/{path}": average for path, average in self.averages.items()},
            "steps_done": self.steps_done,
            "loss_scale": self.loss_scale,
            "finite_streak": self.finite_streak,
        }

    def _step(self, images: tf.Tensor, truth: Truth) -> Losses:
        return self._update(*accumulate(self.network, images, truth, self.loss_scale), images.shape[0])

    def _update(self, losses: Losses, gradients: list[tf.Tensor], batches: int) -> Losses:
        """Takes the sums over all of a step's batches, so that one check and one clipping cover every device."""
        gradients = [gradient / (self.loss_scale * batches) for gradient in gradients]
        norm = tf.linalg.global_norm(gradients)
        finite = tf.math.is_finite(norm)
        tf.cond(finite, lambda: self._apply(gradients, norm), lambda: None)
        self.skipped_in_a_row.assign((self.skipped_in_a_row + 1) * tf.cast(~finite, tf.int64))
        if self.scales_loss:
            self._adapt_loss_scale(finite)
        self.steps_done.assign_add(1)
        return Losses(*(loss / batches for loss in losses))

    def _apply(self, gradients: list[tf.Tensor], norm: tf.Tensor) -> None:
        self.optimizer.learning_rate = learning_rate(self.steps_done, self.settings)
        self.optimizer.apply(tf.clip_by_global_norm(gradients, self.settings.clip_norm, norm)[0], self.learnt)
        # A young average forgets fast, so that a short run is not held back by its initial weights.
        age = tf.cast(self.steps_done, tf.float32)
        kept = tf.minimum(self.settings.average, age / (age + 20))
        for weight in self.network.weights:
            average = self.averages[weight.path]
            average.assign_add((1 - kept) * (weight.value - average))

    def _adapt_loss_scale(self, finite: tf.Tensor) -> None:
        streak = tf.where(finite, self.finite_streak + 1, tf.zeros_like(self.finite_streak))
        grow = streak >= STEPS_TO_DOUBLE_LOSS_SCALE
        self.loss_scale.assign(self.loss_scale * tf.where(finite, tf.where(grow, 2.0, 1.0), 0.5))
        self.finite_streak.assign(streak % STEPS_TO_DOUBLE_LOSS_SCALE)
