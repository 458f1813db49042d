"""What the training loop, the runtimes and the export need of any network."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfrsdet.layers.blocks import Block

# Below the lowest score that is kept, so that an untrained network finds nothing rather than everything.
INITIAL_SCORE = 0.004


class Candidates(NamedTuple):
    """Boxes before NMS, for a whole batch: [n, 5] boxes, and each one's score, class, heading and place in the batch.

    A heading means nothing unless the model was taught headings for that class.
    """

    boxes: tf.Tensor
    scores: tf.Tensor
    labels: tf.Tensor
    headings: tf.Tensor
    images: tf.Tensor


class Network(Block):
    """Takes [batch, height, width, 3] RGB from 0 to 255, of any size, to what its objective needs.

    Its weights exist from its construction.
    """

    def __init__(self, settings: Any, classes: int, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.settings, self.classes = settings, classes

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        """The network-and-decode graph: every box whose best class reaches ``min_score``, however many there are."""
        raise NotImplementedError

    def compile_with_xla(self) -> None:
        """From now on the layers run as one program for each shape. Decoding, whose shapes vary, stays outside it."""
        self.call = tf.function(self.call, jit_compile=True, autograph=False)  # type: ignore[has-type]

    def class_weights(self) -> list[tuple[keras.Variable, int]]:
        """The weights whose last axis runs over the classes, once or repeatedly, and the entries before each run."""
        return []
