"""Several devices or hosts share the batches of each step.

Only the gradients are computed under the strategy. Their sum goes to the same update as on one device, because Keras's
own loss scaling looks at the first replica alone, and its clipping at each replica apart.
"""

import math
import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from data_tools.errors import InputError
from tfrsdet.config.settings import TrainSettings
from tfrsdet.models.network import Network
from tfrsdet.models.targets import Losses
from tfrsdet.training.gradients import accumulate


def choose_strategy(settings: TrainSettings) -> tf.distribute.Strategy | None:
    """The cluster that ``TF_CONFIG`` describes, or as many local devices as can share a step evenly; None for one."""
    crops = settings.batch * settings.accumulate
    if os.environ.get("TF_CONFIG"):
        try:
            strategy = tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, AttributeError, TypeError, tf.errors.OpError) as error:
            raise InputError(f"TF_CONFIG: cannot start this worker ({error})") from None
        if crops % (count := strategy.num_replicas_in_sync):
            raise InputError(f"{count} devices cannot share {crops} crops a step evenly; change train.batch")
        return strategy
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    count = max(count for count in range(1, len(devices) + 1) if crops % count == 0)
    return tf.distribute.MirroredStrategy([device.name for device in devices[:count]]) if count > 1 else None


def per_replica(settings: TrainSettings, devices: int) -> TrainSettings:
    """The same crops a step, in batches that are split no further than it takes for every device to get as many."""
    pieces = devices // math.gcd(settings.accumulate, devices)
    return settings.model_copy(update={"batch": settings.batch // pieces, "accumulate": settings.accumulate * pieces})


def is_chief(strategy: tf.distribute.Strategy | None) -> bool:
    """Whether this is the process that writes the run folder."""
    return strategy is None or bool(strategy.extended.should_checkpoint)


class Replicas:
    """A copy of the network on each device of a strategy.

    Attributes:
        share: Which of the batches of each step this process is to feed.
    """

    def __init__(
        self, strategy: tf.distribute.Strategy, build: Callable[[], Network], settings: TrainSettings, xla: bool
    ) -> None:
        self.strategy, self.batches = strategy, settings.accumulate
        self.each = self.batches // strategy.num_replicas_in_sync
        numbers = self._on_each(lambda number: tf.constant(number))
        local = [int(number) for number in strategy.experimental_local_results(numbers)]
        self.share = range(local[0] * self.each, (local[-1] + 1) * self.each)
        with strategy.scope():
            self.network = build()
        self._accumulate = tf.function(
            lambda *inputs: accumulate(self.network, settings, *inputs), jit_compile=xla, autograph=False
        )

    def agree(self, text: str) -> bool:
        """Whether every process has this same text, of the same length."""
        codes = self._on_each(lambda _: tf.constant([list(text.encode())], tf.int64))
        everyone = self.strategy.gather(codes, 0)
        return bool(tf.reduce_all(everyone == everyone[0]))

    def accumulate(
        self, master: Network, images: tf.Tensor, truth: Any, loss_scale: tf.Variable
    ) -> tuple[Losses, tf.Tensor, int]:
        """The sums over all devices at the master's weights, and the number of batches. Batch norm's means go back."""
        pairs = list(zip(self.network.weights, master.weights, strict=True))
        for copy, weight in pairs:
            copy.value.assign(weight.value)

        def batches_of(number: int) -> Any:
            start = number * self.each - self.share.start
            return tf.nest.map_structure(lambda field: field[start : start + self.each], (images, truth))

        def on_device(images: tf.Tensor, truth: Any, loss_scale: tf.Tensor) -> Any:
            sums = self._accumulate(images, truth, loss_scale)
            statistics = [tf.identity(weight.value) for weight in self.network.non_trainable_weights if _moves(weight)]
            return tf.distribute.get_replica_context().all_reduce("sum", (sums, statistics))

        totals = self.strategy.run(on_device, (*self._on_each(batches_of), tf.identity(loss_scale)))
        (losses, gradient), statistics = self.strategy.experimental_local_results(totals)[0]
        for weight, total in zip(filter(_moves, master.non_trainable_weights), statistics, strict=True):
            weight.value.assign(total / self.strategy.num_replicas_in_sync)
        return losses, gradient, self.batches

    def _on_each(self, value_of: Callable[[int], Any]) -> Any:
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: value_of(context.replica_id_in_sync_group)
        )


def _moves(weight: Any) -> bool:
    """Whether it is a statistic of our batch norm, or of Keras's in a user's own part."""
    return bool(weight.synchronization == "on_read" or weight.name.startswith("moving_"))
