"""Mixed mode: several networks as one, of which each answers for the classes that it is best at."""

from collections.abc import Sequence

import tensorflow as tf

from tfrsdet.model_file import MixedSettings
from tfrsdet.models.network import Candidates, Network


class Mixed(Network):
    """It only predicts. Its members were trained apart."""

    def __init__(self, settings: MixedSettings, classes: int, members: Sequence[Network]) -> None:
        super().__init__(settings, classes, "mixed")
        self.members = list(members)

    def compile_with_xla(self) -> None:
        for member in self.members:
            member.compile_with_xla()

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        parts = []
        for network, member in zip(self.members, self.settings.members, strict=True):
            found = network.candidates(images, min_score)
            labels = tf.gather(member.answers, found.labels)
            kept = tf.where(labels >= 0)[:, 0]
            parts.append([tf.gather(field, kept) for field in found._replace(labels=labels)])
        return Candidates(*(tf.concat(fields, 0) for fields in zip(*parts, strict=True)))
