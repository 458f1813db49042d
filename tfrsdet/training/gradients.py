"""The gradient of a step's batches on one device."""

import tensorflow as tf

from tfrsdet.config.settings import TrainSettings
from tfrsdet.models.network import Network
from tfrsdet.models.targets import Losses, Truth
from tfrsdet.training.optimizer import in_vector_order, to_vector

Sums = tuple[Losses, tf.Tensor]


def accumulate(network: Network, settings: TrainSettings, images: tf.Tensor, truth: Truth, scale: tf.Tensor) -> Sums:
    """The losses, and the gradient of the loss times ``scale`` as one vector, summed over [batches, batch, ...]."""
    learnt = [weight.value for weight in in_vector_order(network.trainable_weights)]

    def of_batch(index: tf.Tensor | int) -> Sums:
        batch_truth = tf.nest.map_structure(lambda field: field[index], truth)
        with tf.GradientTape() as tape:
            outputs = network.forward(images[index], training=True)
            if settings.loss:
                terms = settings.loss.code_for("loss")(outputs, batch_truth, network.settings)
            else:
                terms = network.objective(outputs, batch_truth)
            losses = Losses(*map(tf.convert_to_tensor, terms if isinstance(terms, Losses) else Losses(terms)))
            scaled = tf.add_n(losses) * scale
        return losses, to_vector(tape.gradient(scaled, learnt, unconnected_gradients="zero"))

    if images.shape[0] == 1:
        return of_batch(0)
    zeros = Losses(0.0), tf.zeros(sum(weight.shape.num_elements() for weight in learnt))
    sums: Sums = tf.while_loop(
        lambda index, _: index < images.shape[0],
        lambda index, sums: (index + 1, tf.nest.map_structure(tf.add, sums, of_batch(index))),
        (0, zeros),
        parallel_iterations=1,
    )[1]
    return sums
