"""The rotated detector (Figure 1): backbone, bidirectional fusion, two MFSMs and two subnets."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from tfrsdet.geometry.coding import PRIOR_SHAPES, Priors, decode_boxes, make_priors
from tfrsdet.geometry.csl import BINS, decode_angles
from tfrsdet.geometry.frames import long_side_first
from tfrsdet.layers.backbones import Backbone
from tfrsdet.layers.blocks import Block, Conv
from tfrsdet.layers.fusion import FIRST_LEVEL, BidirectionalFusion
from tfrsdet.layers.heads import AngleLayer, Subnet, flatten_levels
from tfrsdet.settings import NetworkSettings

# Below the lowest score that is kept, so that an untrained network finds nothing rather than everything.
INITIAL_SCORE = 0.004


class Outputs(NamedTuple):
    """The network's raw answer.

    Attributes:
        class_logits: [batch, priors, classes], float32.
        offsets: [batch, priors, 4], float32.
        angles: Gives the CSL logits of chosen priors.
        priors: What ``offsets`` are relative to.
    """

    class_logits: tf.Tensor
    offsets: tf.Tensor
    angles: AngleLayer
    priors: Priors


class Candidates(NamedTuple):
    """Boxes before NMS, for a whole batch: [n, 5] boxes, and each one's score, class and place in the batch."""

    boxes: tf.Tensor
    scores: tf.Tensor
    labels: tf.Tensor
    images: tf.Tensor


class RotatedDetector(Block):
    """[batch, height, width, 3] RGB from 0 to 255, of any size -> ``Outputs``. It is built on construction."""

    def __init__(self, settings: NetworkSettings, classes: int, **kwargs: Any) -> None:
        super().__init__(name="detector", autocast=False, **kwargs)
        self.settings, self.classes = settings, classes
        anchors = len(PRIOR_SHAPES[settings.objective])

        def output(name: str, depth: int, probability: float = 0.5) -> Conv:
            bias = math.log(probability / (1 - probability))
            size = settings.output_kernel
            return Conv(anchors * depth, size, norm=False, relu=False, deviation=0.003, initial_bias=bias, name=name)

        self.backbone = Backbone(settings.backbone, name="backbone")
        self.fusion = BidirectionalFusion(settings.width, settings.top_level, settings.batch_norm, name="fusion")
        self.class_subnet = Subnet(settings, name="class_subnet")
        self.box_subnet = Subnet(settings, name="box_subnet")
        self.class_output = output("class_output", classes, INITIAL_SCORE)
        self.angle_output = output("angle_output", BINS, 0.06)
        self.box_output = output("box_output", 4)
        self(tf.zeros([1, 32, 32, 3], tf.uint8))

    def build(self, input_shape: Any) -> None:
        self.angle_output(tf.zeros([1, 1, 1, self.settings.width]))

    def call(self, images: tf.Tensor, training: bool = False) -> Outputs:
        levels = self.fusion(self.backbone(images, training=training), training=training)
        class_features = self.class_subnet(levels, training=training)
        box_features = self.box_subnet(levels, training=training)
        class_logits = flatten_levels([self.class_output(level) for level in class_features], self.classes)
        offsets = flatten_levels([self.box_output(level) for level in box_features], 4)
        strides = [2**level for level in range(FIRST_LEVEL, self.settings.top_level + 1)]
        grids = [tf.shape(level)[1:3] for level in levels]
        return Outputs(
            tf.cast(class_logits, tf.float32),
            tf.cast(offsets, tf.float32),
            AngleLayer.over(class_features, self.angle_output),
            make_priors(grids, strides, PRIOR_SHAPES[self.settings.objective]),
        )

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        """The network-and-decode graph: every prior whose best class reaches ``min_score``, however many there are."""
        outputs = self(images)
        scores = tf.sigmoid(tf.reduce_max(outputs.class_logits, -1))
        chosen = tf.cast(tf.where(scores >= min_score), tf.int32)
        batch, priors = chosen[:, 0], chosen[:, 1]
        angles = decode_angles(outputs.angles.at(batch, priors))
        boxes = decode_boxes(tf.gather_nd(outputs.offsets, chosen), angles, outputs.priors.take(priors))
        labels = tf.argmax(tf.gather_nd(outputs.class_logits, chosen), -1, tf.int32)
        return Candidates(long_side_first(boxes), tf.gather_nd(scores, chosen), labels, batch)
