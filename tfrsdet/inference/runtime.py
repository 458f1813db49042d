"""Runs a model's network-and-decode graph on batches of pixels."""

import tensorflow as tf

from data_tools.boxes import Pixels, to_polygons
from data_tools.detections import Detections
from tfrsdet.inference import graph
from tfrsdet.models.building import network_of
from tfrsdet.models.stored import Model


class TensorFlowRuntime:
    """[batch, height, width, 3] RGB -> each image's candidates, before NMS. It is traced once, for any shape."""

    def __init__(self, model: Model) -> None:
        network, self.classes = network_of(model), model.info.classes
        self._candidates = tf.function(
            lambda images, min_score: graph.candidates(network, model.info, images, min_score),
            input_signature=[graph.IMAGES, tf.TensorSpec([], tf.float32)],
            autograph=False,
        )

    def __call__(self, images: Pixels, min_score: float) -> list[Detections]:
        boxes, scores, labels, owners = (field.numpy() for field in self._candidates(images, min_score))
        found = Detections(to_polygons(boxes), scores.astype(float), labels.astype(int), self.classes)
        return [found[owners == index] for index in range(len(images))]
