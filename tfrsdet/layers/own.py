"""Puts a user's own layer into a network, and checks that it fits its place."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from data_tools.errors import InputError
from tfrsdet.config.own_parts import OwnPart
from tfrsdet.layers.fusion import LAST_STAGE


class OwnLayer(keras.layers.Layer):
    """The user's layer, made by calling the part with ``options``."""

    role: str

    def __init__(self, part: OwnPart, name: str, **options: Any) -> None:
        super().__init__(name=name, autocast=False)
        self.title, make = f"the {self.role} {part.name}", part.code_for(self.role)
        if isinstance(make, keras.layers.Layer):
            raise InputError(f"{self.title}: pass its class, or a function that makes it, and not a layer")
        self.layer = make(**options)
        if not isinstance(self.layer, keras.layers.Layer):
            raise InputError(f"{self.title}: must make a Keras layer, but made a {type(self.layer).__name__}")

    def build(self, input_shape: Any) -> None:
        """The user's layer builds on its first call."""

    def number_weights(self) -> None:
        """Gives the weights paths by their order. Keras's own, such as ``conv1d_3``, differ from process to process."""
        for index, weight in enumerate(self.weights):
            weight._path = f"{self.path}/{index}_{weight.name}"

    def _checked(self, maps: Any, side: int | None, levels: Sequence[int]) -> list[tf.Tensor]:
        """The maps, if they end with those of the levels, for an image whose height is ``side``."""
        if not isinstance(maps, list | tuple):
            raise InputError(f"{self.title}: must return a list of maps, but returned a {type(maps).__name__}")
        if side and side % 2 ** levels[-1] == 0:
            heights, wanted = [each.shape[1] for each in maps], [side // 2**level for level in levels]
            if heights[-len(levels) :] != wanted:
                raise InputError(f"{self.title}: must return maps {wanted} high for {side} px, but gave {heights}")
        return [tf.cast(each, self.compute_dtype) for each in maps[-len(levels) :]]


class OwnBackbone(OwnLayer):
    """[batch, height, width, 3] float32 RGB from 0 to 255 -> a map for each level from the first, up to stride 32."""

    role = "backbone"

    def __init__(self, part: OwnPart, first_level: int, name: str) -> None:
        super().__init__(part, name)
        self.levels = range(first_level, LAST_STAGE + 1)

    def call(self, images: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        return self._checked(self.layer(tf.cast(images, tf.float32), training=training), images.shape[1], self.levels)


class OwnFusion(OwnLayer):
    """The backbone's maps for the levels up to stride 32 -> a map of ``width`` channels for each of the ``levels``."""

    role = "fusion"

    def __init__(self, part: OwnPart, width: int, levels: range, name: str) -> None:
        super().__init__(part, name, width=width, levels=tuple(levels))
        self.levels = levels

    def call(self, stages: list[tf.Tensor], training: bool = False) -> list[tf.Tensor]:
        stages = stages[self.levels[0] - LAST_STAGE - 1 :]
        side = stages[0].shape[1] and stages[0].shape[1] * 2 ** self.levels[0]
        return self._checked(self.layer(stages, training=training), side, self.levels)


class OwnAttention(OwnLayer):
    """A [batch, height, width, channels] map -> one of the same shape."""

    role = "attention"

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = self.layer(features, training=training)
        if not outputs.shape.is_compatible_with(features.shape):
            raise InputError(f"{self.title}: must keep the shape {features.shape}, but gave {outputs.shape}")
        return outputs
