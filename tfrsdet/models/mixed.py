"""Mixed mode: several networks as one, of which each detects the classes that it is best at."""

from typing import Any

import tensorflow as tf

from tfrsdet.layers.blocks import registered
from tfrsdet.model_file import MixedSettings
from tfrsdet.models.network import Candidates, Network
from tfrsdet.models.rotated.network import RotatedDetector
from tfrsdet.models.yolov2.network import Yolo

BOX_DETECTORS: dict[str, type[Network]] = {"rotated": RotatedDetector, "yolov2": Yolo}


@registered
class Mixed(Network):
    """It only predicts. Its members were trained apart."""

    def __init__(self, settings: MixedSettings, classes: int, name: str, **kwargs: Any) -> None:
        super().__init__(settings, classes, name, **kwargs)
        self.members = [
            BOX_DETECTORS[member.network.kind](member.network, len(member.answers), f"member{number}")
            for number, member in enumerate(settings.members)
        ]
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        """The boxes and scores of each member's priors, end to end."""
        boxes, scores = [], []
        for outputs, member in zip(self.apply_layers(images, training), self.settings.members, strict=True):
            boxes.append(outputs["boxes"])
            scores.append(outputs["scores"] @ tf.one_hot(member.answers, self.classes))
        return {"boxes": tf.concat(boxes, 1), "scores": tf.concat(scores, 1)}

    def apply_layers(self, images: tf.Tensor, training: bool = False) -> list[dict[str, tf.Tensor]]:
        return [member(images, training=training) for member in self.members]

    def compile_with_xla(self) -> None:
        for member in self.members:
            member.compile_with_xla()

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        parts = []
        for network, member in zip(self.members, self.settings.members, strict=True):
            found = network.candidates(images, min_score)
            parts.append(found._replace(labels=tf.gather(member.answers, found.labels)))
        joined = Candidates(*(tf.concat(fields, 0) for fields in zip(*parts, strict=True)))
        kept = tf.where(joined.labels >= 0)[:, 0]
        return Candidates(*(tf.gather(field, kept) for field in joined))
