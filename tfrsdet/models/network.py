"""What the training loop, the runtimes and the export need of any network."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, Self

import keras
import pydantic
import tensorflow as tf

from data_tools.startup import asked_for_onednn
from tfrsdet.config.own_parts import OwnPart, own_parts_of
from tfrsdet.config.settings import Architecture
from tfrsdet.layers.backbones import Backbone
from tfrsdet.layers.own import OwnBackbone, OwnLayer
from tfrsdet.model_file import StoredSettings
from tfrsdet.models.targets import Losses, Truth

# Below the lowest score that is kept, so that an untrained network finds nothing rather than everything.
INITIAL_SCORE = 0.004
# The side of the image that layers are built on: the coarsest stride, so that every level has its exact size.
_BUILD_SIDE = 128


class Candidates(NamedTuple):
    """Boxes before NMS, for a whole batch: [n, 5] boxes, and each one's score, class, heading and place in the batch.

    A heading means nothing unless the model was taught headings for that class.
    """

    boxes: tf.Tensor
    scores: tf.Tensor
    labels: tf.Tensor
    headings: tf.Tensor
    images: tf.Tensor


class Network(keras.Model):
    """A Keras model from [batch, height, width, 3] uint8 RGB images, of any size, to a dictionary of float32 tensors.

    Training and prediction use ``forward`` instead, which leaves out what only a few priors need. Each family of
    models adds its layers, its loss and its decoding, and ends its constructor with ``build``.

    Attributes:
        classes: How many there are.
        class_names: Their names, if the network comes from a trained model.
    """

    def __init__(self, settings: Any, classes: int, name: str, class_names: Sequence[str] = ()) -> None:
        super().__init__(name=name, autocast=False)
        self.settings, self.classes, self.class_names = settings, classes, tuple(class_names)

    def apply_layers(self, images: tf.Tensor, training: bool = False) -> Any:
        """Calls every layer and nothing else, so it also takes Keras's symbolic tensors."""
        raise NotImplementedError

    def forward(self, images: tf.Tensor, training: bool = False) -> Any:
        """The raw outputs that ``objective`` takes."""
        raise NotImplementedError

    def objective(self, outputs: Any, truth: Truth) -> Losses:
        """The losses of a batch."""
        raise NotImplementedError

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        """The network-and-decode graph: every box whose best class reaches ``min_score``, however many there are."""
        raise NotImplementedError

    def class_weights(self) -> list[tuple[keras.Variable, int]]:
        """The weights whose last axis runs over the classes, once or repeatedly, and the entries before each run."""
        return []

    def backbones(self) -> list[Backbone]:
        """Its backbone, if it has one of ours: those can take ImageNet weights and be frozen by stage."""
        return [layer for layer in self.layers if isinstance(layer, Backbone)]

    def compile_with_xla(self) -> None:
        """From now on the layers run as one program for each shape. Decoding, whose shapes vary, stays outside it."""
        self.forward = tf.function(self.forward, jit_compile=True, autograph=False)  # type: ignore[method-assign]

    def build(self, input_shape: Any = None) -> None:
        with tf.__internal__.FuncGraph("never_run").as_default() if asked_for_onednn() else nullcontext():
            self.apply_layers(tf.zeros([1, _BUILD_SIDE, _BUILD_SIDE, 3], tf.uint8))
        for layer in self.layers:
            if isinstance(layer, OwnLayer):
                layer.number_weights()

    def summary(self, *args: Any, **kwargs: Any) -> None:
        self.apply_layers(keras.Input((None, None, 3), dtype="uint8"))  # From this call, Keras knows their shapes.
        super().summary(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        settings = self.settings.model_dump(mode="json")
        return {"settings": settings, "classes": self.classes, "name": self.name, "class_names": list(self.class_names)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        settings = pydantic.TypeAdapter(StoredSettings).validate_python(config["settings"])
        parts = {}
        for role, part in own_parts_of(settings).items():
            if (code := keras.saving.get_registered_object(part.name)) is None:
                raise ValueError(f'This network has its own {role}: pass custom_objects={{"{part.name}": {part.name}}}')
            parts[role] = OwnPart(name=part.name, code=code)
        return cls(**{**config, "settings": settings.model_copy(update=parts)})


def new_backbone(choice: Architecture | OwnPart, first_level: int) -> keras.layers.Layer:
    """It gives a list of maps that ends with those from stride 2^``first_level`` to stride 32."""
    if isinstance(choice, OwnPart):
        return OwnBackbone(choice, first_level, "backbone")
    return Backbone(choice, name="backbone")
