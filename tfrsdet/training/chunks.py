"""Loops over however many objects or priors a batch has, in pieces of fixed size.

XLA needs fixed shapes but allows a varying number of turns, so nothing is capped and memory does not grow with a crowd.
"""

from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from tfrsdet.training.targets import PADDING, Targets

OBJECTS_AT_ONCE = 8
PRIORS_AT_ONCE = 2048

State = TypeVar("State")


def fold_objects(targets: Targets, state: State, update: Callable[[State, Targets, tf.Tensor], State]) -> State:
    """Calls ``update(state, objects, their indices)`` up to the last object that is not padding.

    The objects have shapes [batch, n, 1, 5] and [batch, n, 1], to broadcast against priors.
    """
    count = tf.shape(targets.labels)[1]
    used = tf.reduce_max(tf.where(targets.labels != PADDING, tf.range(count) + 1, 0))
    boxes = tf.pad(targets.boxes, [[0, 0], [0, OBJECTS_AT_ONCE], [0, 0]])
    labels = tf.pad(targets.labels, [[0, 0], [0, OBJECTS_AT_ONCE]], constant_values=PADDING)

    def turn(start: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        indices = start + tf.range(OBJECTS_AT_ONCE)
        objects = Targets(*(tf.gather(field, indices, axis=1)[:, :, None] for field in (boxes, labels)))
        return start + OBJECTS_AT_ONCE, update(state, objects, indices)

    result: State = tf.while_loop(lambda start, _: start < used, turn, (0, state), parallel_iterations=1)[1]
    return result


def fold_priors(mask: tf.Tensor, state: State, update: Callable[[State, tf.Tensor, tf.Tensor], State]) -> State:
    """Calls ``update(state, places, real)`` for the priors marked in a [batch, priors] mask.

    ``places`` is [n, 2], each an (image, prior). The last piece is filled up with places whose ``real`` is 0, not 1.
    """
    batch, priors = mask.shape
    flat = tf.cast(tf.reshape(mask, [-1]), tf.int32)
    ranks, count = tf.cumsum(flat), tf.reduce_sum(flat)

    def turn(start: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        wanted = start + tf.range(PRIORS_AT_ONCE)
        indices = tf.gather(marked, wanted)
        places = tf.stack([indices // priors, indices % priors], -1)
        return start + PRIORS_AT_ONCE, update(state, places, tf.cast(wanted < count, tf.float32))

    # Unmarked priors get the segment -1, which is dropped.
    marked = tf.math.unsorted_segment_sum(tf.range(batch * priors), ranks * flat - 1, batch * priors + PRIORS_AT_ONCE)
    result: State = tf.while_loop(lambda start, _: start < count, turn, (0, state), parallel_iterations=1)[1]
    return result
