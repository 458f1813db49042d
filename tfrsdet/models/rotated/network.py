"""The rotated detector (Figure 1): backbone, bidirectional fusion, two MFSMs and two subnets."""

import math
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfrsdet.config.settings import RotatedSettings
from tfrsdet.layers.attention import SHARED_ATTENTION
from tfrsdet.layers.backbones import Backbone
from tfrsdet.layers.blocks import Conv
from tfrsdet.layers.fusion import Fusion
from tfrsdet.layers.heads import AngleLayer, Subnet, each_level, flatten_levels
from tfrsdet.models.network import INITIAL_SCORE, Candidates, Network
from tfrsdet.ops.coding import Priors, Pyramid, decode_boxes, make_priors, prior_shapes, regressed_angles
from tfrsdet.ops.csl import BINS, decode_angles, is_round
from tfrsdet.ops.frames import long_side_first, steady_squares
from tfrsdet.ops.headings import HARMONICS, decode_headings


class Outputs(NamedTuple):
    """The network's raw answer.

    Attributes:
        class_logits: [batch, priors, classes], float32.
        offsets: [batch, priors, 4], float32.
        angles: Gives the CSL logits, or the regressed angle, of chosen priors.
        priors: What ``offsets`` are relative to.
        pyramid: The levels that the priors lie on.
        headings: [batch, priors, 4] harmonics in float32, or [batch, priors, 0] if the network gives no headings.
    """

    class_logits: tf.Tensor
    offsets: tf.Tensor
    angles: AngleLayer
    priors: Priors
    pyramid: Pyramid
    headings: tf.Tensor


class RotatedDetector(Network):
    """Answers with ``Outputs``."""

    def __init__(self, settings: RotatedSettings, classes: int, name: str) -> None:
        super().__init__(settings, classes, name)
        anchors = len(prior_shapes(settings))

        def output(name: str, depth: int, probability: float = 0.5) -> Conv:
            bias = math.log(probability / (1 - probability))
            size = settings.output_kernel
            return Conv(anchors * depth, size, norm=False, relu=False, deviation=0.003, initial_bias=bias, name=name)

        self.backbone = Backbone(settings.backbone, name="backbone")
        bidirectional = settings.fusion == "bidirectional"
        self.fusion = Fusion(
            settings.width,
            settings.levels,
            settings.batch_norm,
            bidirectional,
            settings.separable_fusion,
            name="fusion",
        )
        self.attention = [
            SHARED_ATTENTION[settings.attention](settings.width, name=f"attention{level}")
            for level in (settings.levels[:1] if settings.share_attention else settings.levels)
            if settings.attention in SHARED_ATTENTION
        ]
        self.class_subnet = Subnet(settings, name="class_subnet")
        self.box_subnet = Subnet(settings, name="box_subnet")
        self.class_output = output("class_output", classes, INITIAL_SCORE)
        self.angle_output = output("angle_output", *((BINS, 0.06) if settings.angle == "csl" else (1,)))
        self.box_output = output("box_output", 4)
        self.heading_output = output("heading_output", HARMONICS) if settings.headings else None
        self(tf.zeros([1, 32, 32, 3], tf.uint8))

    def build(self, input_shape: Any) -> None:
        self.angle_output(tf.zeros([1, 1, 1, self.settings.width]))

    def call(self, images: tf.Tensor, training: bool = False) -> Outputs:
        levels = each_level(self.attention, self._fused(images, training))
        class_features = self.class_subnet(levels, training=training)
        box_features = self.box_subnet(levels, training=training)
        class_logits = flatten_levels([self.class_output(level) for level in class_features], self.classes)
        offsets = flatten_levels([self.box_output(level) for level in box_features], 4)
        angle_features, depth = (class_features, BINS) if self.settings.angle == "csl" else (box_features, 1)
        grids, strides = [tf.shape(level)[1:3] for level in levels], [2**level for level in self.settings.levels]
        headings = offsets[..., :0]
        if self.heading_output is not None:
            headings = flatten_levels([self.heading_output(level) for level in class_features], HARMONICS)
        return Outputs(
            tf.cast(class_logits, tf.float32),
            tf.cast(offsets, tf.float32),
            AngleLayer.over(angle_features, self.angle_output, depth),
            make_priors(grids, strides, prior_shapes(self.settings)),
            Pyramid(tf.stack(grids), tf.constant(strides, tf.float32)),
            tf.cast(headings, tf.float32),
        )

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        outputs = self(images)
        scores = tf.sigmoid(tf.reduce_max(outputs.class_logits, -1))
        chosen = tf.cast(tf.where(scores >= min_score), tf.int32)
        batch, priors = chosen[:, 0], chosen[:, 1]
        answers = outputs.angles.at_by_anchor(batch, priors)
        angles = decode_angles(answers) if self.settings.angle == "csl" else regressed_angles(answers)
        boxes = decode_boxes(tf.gather_nd(outputs.offsets, chosen), angles, outputs.priors.take(priors))
        boxes = steady_squares(long_side_first(boxes), is_round(answers) if self.settings.angle == "csl" else False)
        labels = tf.argmax(tf.gather_nd(outputs.class_logits, chosen), -1, tf.int32)
        headings = decode_headings(tf.gather_nd(outputs.headings, chosen), boxes) if self.settings.headings else angles
        return Candidates(boxes, tf.gather_nd(scores, chosen), labels, headings, batch)

    def class_weights(self) -> list[tuple[keras.Variable, int]]:
        return [(weight, 0) for weight in self.class_output.weights]

    def feature_maps(self, images: tf.Tensor) -> dict[str, list[tf.Tensor]]:
        """The rows of Figure 6: each level as it is fused, and as attention hands it to each subnet."""
        fused = self._fused(images, training=False)
        levels = each_level(self.attention, fused)
        return {"P\N{PRIME}": fused, "CLS": self.class_subnet.select(levels), "REG": self.box_subnet.select(levels)}

    def _fused(self, images: tf.Tensor, training: bool) -> list[tf.Tensor]:
        levels: list[tf.Tensor] = self.fusion(self.backbone(images, training=training), training=training)
        return levels
