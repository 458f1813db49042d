"""Run by test_replicas in a process of its own, because devices can only be set up before TensorFlow starts."""

import numpy as np
import tensorflow as tf

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

from tests.support import drawn_batch, tiny_experiment  # noqa: E402
from tfrsdet.models.building import new_network  # noqa: E402
from tfrsdet.training.replicas import Replicas, choose_strategy, per_replica  # noqa: E402
from tfrsdet.training.step import Trainer  # noqa: E402

experiment = tiny_experiment("train.optimizer=adamw", "train.warmup=0", "train.clip_norm=0.5")
settings = per_replica(experiment.train, 2)


def build():
    tf.keras.utils.set_random_seed(0)
    tf.random.set_seed(None)
    network = new_network(experiment.network, 3, "mixed_float16")
    network.backbone.freeze(4, False)  # The gradients of float16 convolutions are slow on a CPU.
    return network


def moments(trainer):
    return trainer.optimizer.momentum.numpy()


images, targets = tf.nest.map_structure(lambda field: field[0][:, None], drawn_batch(2, 96)[:2])
one = Trainer(build(), settings, False)
two = Trainer(build(), settings, False, Replicas(choose_strategy(settings), build, settings, False))
for trainer in (one, two):
    trainer.loss_scale.assign(8.0)
np.testing.assert_allclose(two.step(images, targets), one.step(images, targets), rtol=1e-5)
np.testing.assert_allclose(np.linalg.norm(moments(one)), 0.1 * 0.5, rtol=1e-3, err_msg="not clipped once, as a whole")
np.testing.assert_allclose(moments(two), moments(one), atol=1e-6)

# The second device's batch alone gets boxes whose gradient is not finite.
before = [weight.numpy() for weight in two.learnt]
boxes = targets.targets.boxes * tf.constant([1, np.nan])[:, None, None, None]
two.step(images, targets._replace(targets=targets.targets._replace(boxes=boxes)))
assert (int(two.optimizer.iterations), float(two.loss_scale), int(two.skipped_in_a_row)) == (1, 4.0, 1)
assert all(np.array_equal(weight.numpy(), old) for weight, old in zip(two.learnt, before, strict=True))
print("the same update")
