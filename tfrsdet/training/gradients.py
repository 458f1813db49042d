"""The gradients of a step's batches on one device."""

import tensorflow as tf

from tfrsdet.models.network import Network
from tfrsdet.models.targets import Losses, Truth

Sums = tuple[Losses, list[tf.Tensor]]


def accumulate(network: Network, images: tf.Tensor, truth: Truth, loss_scale: tf.Tensor) -> Sums:
    """The losses, and the gradients of the scaled loss, summed over [batches, batch, ...] taken one batch at a time."""
    learnt = [weight.value for weight in network.trainable_variables]

    def part(index: tf.Tensor | int) -> Sums:
        with tf.GradientTape() as tape:
            outputs = network.forward(images[index], training=True)
            losses = network.objective(outputs, tf.nest.map_structure(lambda field: field[index], truth))
            losses = Losses(*map(tf.convert_to_tensor, losses))
            scaled = tf.add_n(losses) * loss_scale
        return losses, [tf.convert_to_tensor(gradient) for gradient in tape.gradient(scaled, learnt)]

    if images.shape[0] == 1:
        return part(0)
    sums: Sums = tf.while_loop(
        lambda index, _: index < images.shape[0],
        lambda index, sums: (index + 1, tf.nest.map_structure(tf.add, sums, part(index))),
        (0, (Losses(0.0, 0.0), [tf.zeros(weight.shape) for weight in learnt])),
        parallel_iterations=1,
    )[1]
    return sums
