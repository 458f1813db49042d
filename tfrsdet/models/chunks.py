"""Loops over however many objects or priors a batch has, in pieces of fixed size.

XLA needs fixed shapes but allows a loop of any length, so nothing is capped and memory does not grow with a crowd.
"""

from collections.abc import Callable

import tensorflow as tf

from tfrsdet.models.targets import PADDING, Targets

OBJECTS_AT_ONCE = 8
PRIORS_AT_ONCE, CELLS_PER_PRIOR = 2048, 16


def fold_objects[State](targets: Targets, state: State, update: Callable[[State, Targets, tf.Tensor], State]) -> State:
    """Calls ``update(state, objects, their indices)`` up to the last object that is not padding.

    The objects have shapes [batch, n, 1, 5] and [batch, n, 1], to broadcast against priors.
    """
    count = tf.shape(targets.labels)[1]
    used = tf.reduce_max(tf.where(targets.labels != PADDING, tf.range(count) + 1, 0))

    def iteration(start: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        indices = start + tf.range(OBJECTS_AT_ONCE)
        objects = Targets(*(tf.gather(field, tf.minimum(indices, count - 1), axis=1)[:, :, None] for field in targets))
        objects = objects._replace(labels=tf.where(indices[:, None] < count, objects.labels, PADDING))
        return start + OBJECTS_AT_ONCE, update(state, objects, indices)

    result: State = tf.while_loop(lambda start, _: start < used, iteration, (0, state), parallel_iterations=1)[1]
    return result


def marked_indices(mask: tf.Tensor, spare: int) -> tf.Tensor:
    """The indices at which an [n] mask is set, and then zeros up to the length ``n + spare``."""
    marks = tf.cast(mask, tf.int32)
    # What is not marked gets the segment -1, which is dropped.
    return tf.math.unsorted_segment_sum(tf.range(tf.size(mask)), tf.cumsum(marks) * marks - 1, tf.size(mask) + spare)


def fold_priors[State](
    mask: tf.Tensor, cells: int, state: State, update: Callable[[State, tf.Tensor, tf.Tensor], State]
) -> State:
    """Calls ``update(state, places, real)`` for the priors marked in a [batch, priors] mask.

    ``places`` is [n, 2], each an (image, prior). The last piece is filled up with places whose ``real`` is 0, not 1.
    Pieces grow with the ``cells`` of an image, because each iteration may touch all of the batch's features.
    """
    size = max(PRIORS_AT_ONCE, mask.shape[0] * cells // CELLS_PER_PRIOR)
    priors, flat = mask.shape[1], tf.reshape(mask, [-1])
    marked, count = marked_indices(flat, spare=size), tf.math.count_nonzero(flat, dtype=tf.int32)

    def iteration(start: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        wanted = start + tf.range(size)
        indices = tf.gather(marked, wanted)
        places = tf.stack([indices // priors, indices % priors], -1)
        return start + size, update(state, places, tf.cast(wanted < count, tf.float32))

    result: State = tf.while_loop(lambda start, _: start < count, iteration, (0, state), parallel_iterations=1)[1]
    return result
