"""YOLOv2 (Redmon and Farhadi, 2017): a backbone, the passthrough layer, and upright boxes from anchors at stride 32."""

import math
from typing import NamedTuple

import keras
import tensorflow as tf

from tfrsdet.config.settings import YoloSettings
from tfrsdet.layers.backbones import DARKNET_LEAK, Backbone
from tfrsdet.layers.blocks import Chain, Conv
from tfrsdet.layers.heads import flatten_levels
from tfrsdet.models.network import INITIAL_SCORE, Candidates, Network
from tfrsdet.ops.coding import Priors, PriorShape, decode_boxes, make_priors
from tfrsdet.ops.frames import long_side_first

STRIDE = 32
_BEFORE_CLASSES = 5


class RegionOutputs(NamedTuple):
    """The network's answer, in float32, for each [batch, priors] prior: by row, column and anchor.

    Attributes:
        offsets: [..., 4]: the centre within its cell, from -0.5 to 0.5, and the log of the sides over the anchor's.
        object_logits: Of the box's IoU with an object.
        class_logits: [..., classes].
        grid: The number of rows and columns.
    """

    offsets: tf.Tensor
    object_logits: tf.Tensor
    class_logits: tf.Tensor
    priors: Priors
    grid: tf.Tensor

    def boxes(self) -> tf.Tensor:
        """[batch, priors, 5] as (cx, cy, width, height, 0)."""
        return decode_boxes(self.offsets, tf.zeros_like(self.object_logits), self.priors)


class Yolo(Network):
    """Answers with ``RegionOutputs``."""

    def __init__(self, settings: YoloSettings, classes: int, name: str) -> None:
        super().__init__(settings, classes, name)
        width, depth = settings.width, _BEFORE_CLASSES + classes
        self.backbone = Backbone(settings.backbone, name="backbone")
        self.neck = Chain([Conv(width, 3, leak=DARKNET_LEAK, name=f"conv{index}") for index in (0, 1)], name="neck")
        self.passthrough = Conv(max(width // 16, 16), leak=DARKNET_LEAK, name="passthrough")
        self.joint = Conv(width, 3, leak=DARKNET_LEAK, name="joint")
        channels = len(settings.anchors) * depth
        self.region_output = Conv(channels, norm=False, relu=False, deviation=0.003, name="region_output")
        self(tf.zeros([1, STRIDE, STRIDE, 3], tf.uint8))
        bias = tf.one_hot(4, depth) * math.log(INITIAL_SCORE / (1 - INITIAL_SCORE))
        self.region_output.bias.assign(tf.tile(bias, [len(settings.anchors)]))

    def call(self, images: tf.Tensor, training: bool = False) -> RegionOutputs:
        *_, fine, coarse = self.backbone(images, training=training)
        fine, grid = self.passthrough(fine, training=training), tf.shape(coarse)[1:3]
        fine = tf.pad(fine, [[0, 0], [0, 1], [0, 1], [0, 0]])[:, : 2 * grid[0], : 2 * grid[1]]
        features = tf.concat([tf.nn.space_to_depth(fine, 2), self.neck(coarse, training=training)], -1)
        raw = self.region_output(self.joint(features, training=training))
        raw = tf.cast(flatten_levels([raw], _BEFORE_CLASSES + self.classes), tf.float32)
        shapes = [PriorShape((1.0, 1.0), (width / STRIDE, height / STRIDE)) for width, height in self.settings.anchors]
        offsets = tf.concat([tf.sigmoid(raw[..., :2]) - 0.5, raw[..., 2:4]], -1)
        priors = make_priors([grid], [STRIDE], shapes)
        return RegionOutputs(offsets, raw[..., 4], raw[..., _BEFORE_CLASSES:], priors, grid)

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        outputs = self(images)
        scores = tf.sigmoid(outputs.object_logits) * tf.reduce_max(tf.nn.softmax(outputs.class_logits), -1)
        chosen = tf.cast(tf.where(scores >= min_score), tf.int32)
        boxes = long_side_first(tf.gather_nd(outputs.boxes(), chosen))
        labels = tf.argmax(tf.gather_nd(outputs.class_logits, chosen), -1, tf.int32)
        return Candidates(boxes, tf.gather_nd(scores, chosen), labels, boxes[:, 4], chosen[:, 0])

    def class_weights(self) -> list[tuple[keras.Variable, int]]:
        return [(weight, _BEFORE_CLASSES) for weight in self.region_output.weights]
