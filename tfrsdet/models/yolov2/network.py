"""YOLOv2 (Redmon and Farhadi, 2017): a backbone, the passthrough layer, and horizontal boxes at stride 32."""

import math
from typing import Any

import keras
import tensorflow as tf

from tfrsdet.config.settings import YoloSettings
from tfrsdet.layers.backbones import DARKNET_LEAK
from tfrsdet.layers.blocks import Chain, Conv, registered
from tfrsdet.layers.heads import flatten_levels
from tfrsdet.models.network import INITIAL_SCORE, Candidates, Network, new_backbone
from tfrsdet.models.targets import Losses, Truth
from tfrsdet.models.yolov2.loss import region_objective
from tfrsdet.models.yolov2.outputs import STRIDE, RegionOutputs
from tfrsdet.ops.coding import PriorShape, make_priors
from tfrsdet.ops.frames import long_side_first

_BEFORE_CLASSES = 5


class Passthrough(keras.layers.Layer):
    """Stacks each 2 x 2 block of a map at stride 16 into channels, and joins it to one at stride 32."""

    def call(self, fine: tf.Tensor, coarse: tf.Tensor) -> tf.Tensor:
        rows, columns = tf.shape(coarse)[1], tf.shape(coarse)[2]
        fine = tf.pad(fine, [[0, 0], [0, 1], [0, 1], [0, 0]])[:, : 2 * rows, : 2 * columns]
        return tf.concat([tf.nn.space_to_depth(fine, 2), coarse], -1)


@registered
class Yolo(Network):
    """The detector of horizontal boxes."""

    def __init__(self, settings: YoloSettings, classes: int, name: str, **kwargs: Any) -> None:
        super().__init__(settings, classes, name, **kwargs)
        width, depth = settings.width, _BEFORE_CLASSES + classes
        self.backbone = new_backbone(settings.backbone, first_level=4)
        self.neck = Chain([Conv(width, 3, leak=DARKNET_LEAK, name=f"conv{index}") for index in (0, 1)], name="neck")
        self.passthrough = Conv(max(width // 16, 16), leak=DARKNET_LEAK, name="passthrough")
        self.stack = Passthrough(name="stack")
        self.joint = Conv(width, 3, leak=DARKNET_LEAK, name="joint")
        channels = len(settings.anchors) * depth
        self.region_output = Conv(channels, norm=False, relu=False, deviation=0.003, name="region_output")
        self.build()
        bias = tf.one_hot(4, depth) * math.log(INITIAL_SCORE / (1 - INITIAL_SCORE))
        self.region_output.bias.assign(tf.tile(bias, [len(settings.anchors)]))

    def call(self, images: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        """For every prior, before NMS: its decoded box and scores, and the raw outputs that they come from."""
        outputs = self.forward(images, training)
        return {
            "boxes": long_side_first(outputs.boxes()),
            "scores": tf.sigmoid(outputs.object_logits)[..., None] * tf.nn.softmax(outputs.class_logits),
            "class_logits": outputs.class_logits,
            "object_logits": outputs.object_logits,
            "offsets": outputs.offsets,
        }

    def apply_layers(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        *_, fine, coarse = self.backbone(images, training=training)
        features = self.stack(self.passthrough(fine, training=training), self.neck(coarse, training=training))
        return self.region_output(self.joint(features, training=training))

    def forward(self, images: tf.Tensor, training: bool = False) -> RegionOutputs:
        raw = self.apply_layers(images, training)
        grid = tf.shape(raw)[1:3]
        raw = tf.cast(flatten_levels([raw], _BEFORE_CLASSES + self.classes), tf.float32)
        shapes = [PriorShape((1.0, 1.0), (width / STRIDE, height / STRIDE)) for width, height in self.settings.anchors]
        offsets = tf.concat([tf.sigmoid(raw[..., :2]) - 0.5, raw[..., 2:4]], -1)
        priors = make_priors([grid], [STRIDE], shapes)
        return RegionOutputs(offsets, raw[..., 4], raw[..., _BEFORE_CLASSES:], priors, grid)

    def objective(self, outputs: RegionOutputs, truth: Truth) -> Losses:
        return region_objective(outputs, truth, self.settings)

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        outputs = self.forward(images)
        scores = tf.sigmoid(outputs.object_logits) * tf.reduce_max(tf.nn.softmax(outputs.class_logits), -1)
        chosen = tf.cast(tf.where(scores >= min_score), tf.int32)
        boxes = long_side_first(tf.gather_nd(outputs.boxes(), chosen))
        labels = tf.argmax(tf.gather_nd(outputs.class_logits, chosen), -1, tf.int32)
        return Candidates(boxes, tf.gather_nd(scores, chosen), labels, boxes[:, 4], chosen[:, 0])

    def class_weights(self) -> list[tuple[keras.Variable, int]]:
        return [(weight, _BEFORE_CLASSES) for weight in self.region_output.weights]
