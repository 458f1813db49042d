"""The rotated detector (Figure 1): backbone, bidirectional fusion, two MFSMs and two subnets."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfrsdet.config.own_parts import OwnPart
from tfrsdet.config.settings import RotatedSettings
from tfrsdet.layers.attention import CBAM, SqueezeExcitation
from tfrsdet.layers.blocks import registered
from tfrsdet.layers.fusion import Fusion
from tfrsdet.layers.heads import AngleLayer, CSLHead, OutputConv, Subnet, each_level, flatten_levels
from tfrsdet.layers.own import OwnAttention, OwnFusion
from tfrsdet.models.network import INITIAL_SCORE, Candidates, Network, new_backbone
from tfrsdet.models.rotated.losses import aligned_objective, paper_objective
from tfrsdet.models.rotated.outputs import Outputs
from tfrsdet.models.targets import Losses, Truth
from tfrsdet.ops.coding import Priors, Pyramid, decode_boxes, make_priors, prior_shapes, regressed_angles
from tfrsdet.ops.csl import BINS, decode_angles, is_round
from tfrsdet.ops.frames import long_side_first, steady_squares
from tfrsdet.ops.headings import HARMONICS, decode_headings

# One of these feeds both subnets, whereas each subnet has an MFSM of its own.
_SHARED_ATTENTION = {"se": SqueezeExcitation, "cbam": CBAM}


class _Maps(NamedTuple):
    """For each level, a [batch, height, width, anchors * depth] map; and the features that the angle layer takes."""

    class_logits: list[tf.Tensor]
    offsets: list[tf.Tensor]
    headings: list[tf.Tensor]
    angle_features: list[tf.Tensor]


@registered
class RotatedDetector(Network):
    """The detector of oriented bounding boxes."""

    def __init__(self, settings: RotatedSettings, classes: int, name: str, **kwargs: Any) -> None:
        super().__init__(settings, classes, name, **kwargs)
        anchors, size = len(prior_shapes(settings)), settings.output_kernel
        self.has_csl = settings.angle == "csl"
        self.angle_depth = BINS if self.has_csl else 1
        self.backbone = new_backbone(settings.backbone, settings.first_level)
        self.fusion = _fusion(settings)
        self.attention = _shared_attention(settings)
        self.class_subnet = Subnet(settings, name="class_subnet")
        self.box_subnet = Subnet(settings, name="box_subnet")
        self.class_output = OutputConv(anchors * classes, size, INITIAL_SCORE, name="class_output")
        self.angle_output = (CSLHead if self.has_csl else OutputConv)(anchors, size, name="angle_output")
        self.box_output = OutputConv(anchors * 4, size, name="box_output")
        self.heading_output = (
            OutputConv(anchors * HARMONICS, size, name="heading_output") if settings.headings else None
        )
        self.build()

    def call(self, images: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        """For every prior, before NMS: its decoded box and scores, and the raw outputs that they come from."""
        maps, angle_maps = self.apply_layers(images, training)
        outputs = self._flattened(maps)
        angle_outputs = tf.cast(flatten_levels(angle_maps, self.angle_depth), tf.float32)
        boxes, _ = self._decode(outputs.offsets, angle_outputs, outputs.priors)
        tensors = {
            "boxes": boxes,
            "scores": tf.sigmoid(outputs.class_logits),
            "class_logits": outputs.class_logits,
            "offsets": outputs.offsets,
            "angle_logits" if self.has_csl else "angle_radians": angle_outputs,
        }
        return {**tensors, "headings": decode_headings(outputs.headings, boxes)} if self.settings.headings else tensors

    def apply_layers(self, images: tf.Tensor, training: bool = False) -> tuple[_Maps, list[tf.Tensor]]:
        maps = self._maps(images, training)
        return maps, [self.angle_output(level) for level in maps.angle_features]

    def forward(self, images: tf.Tensor, training: bool = False) -> Outputs:
        return self._flattened(self._maps(images, training))

    def objective(self, outputs: Outputs, truth: Truth) -> Losses:
        objective = paper_objective if self.settings.objective == "paper" else aligned_objective
        return objective(outputs, truth, self.settings)

    def candidates(self, images: tf.Tensor, min_score: tf.Tensor | float) -> Candidates:
        outputs = self.forward(images)
        scores = tf.sigmoid(tf.reduce_max(outputs.class_logits, -1))
        chosen = tf.cast(tf.where(scores >= min_score), tf.int32)
        batch, priors = chosen[:, 0], chosen[:, 1]
        angle_outputs = outputs.angles.at_by_anchor(batch, priors)
        boxes, angles = self._decode(tf.gather_nd(outputs.offsets, chosen), angle_outputs, outputs.priors.take(priors))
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

    def _maps(self, images: tf.Tensor, training: bool) -> _Maps:
        levels = each_level(self.attention, self._fused(images, training), training=training)
        class_features = self.class_subnet(levels, training=training)
        box_features = self.box_subnet(levels, training=training)
        return _Maps(
            [self.class_output(level) for level in class_features],
            [self.box_output(level) for level in box_features],
            [self.heading_output(level) for level in class_features] if self.heading_output else [],
            class_features if self.has_csl else box_features,
        )

    def _flattened(self, maps: _Maps) -> Outputs:
        grids = [tf.shape(level)[1:3] for level in maps.angle_features]
        strides = [2**level for level in self.settings.levels]
        offsets = flatten_levels(maps.offsets, 4)
        headings = flatten_levels(maps.headings, HARMONICS) if maps.headings else offsets[..., :0]
        return Outputs(
            tf.cast(flatten_levels(maps.class_logits, self.classes), tf.float32),
            tf.cast(offsets, tf.float32),
            AngleLayer.over(maps.angle_features, self.angle_output, self.angle_depth),
            make_priors(grids, strides, prior_shapes(self.settings)),
            Pyramid(tf.stack(grids), tf.constant(strides, tf.float32)),
            tf.cast(headings, tf.float32),
        )

    def _decode(self, offsets: tf.Tensor, angle_outputs: tf.Tensor, priors: Priors) -> tuple[tf.Tensor, tf.Tensor]:
        """[..., 4] offsets, and [..., 180] CSL logits or [..., 1] radians -> [..., 5] boxes and [...] raw angles."""
        angles = decode_angles(angle_outputs) if self.has_csl else regressed_angles(angle_outputs)
        boxes = long_side_first(decode_boxes(offsets, angles, priors))
        return steady_squares(boxes, is_round(angle_outputs) if self.has_csl else False), angles


def _fusion(settings: RotatedSettings) -> keras.layers.Layer:
    if isinstance(settings.fusion, OwnPart):
        return OwnFusion(settings.fusion, settings.width, settings.levels, "fusion")
    options = {"bidirectional": settings.fusion == "bidirectional", "separable": settings.separable_fusion}
    return Fusion(settings.width, settings.levels, settings.batch_norm, **options, name="fusion")


def _shared_attention(settings: RotatedSettings) -> list[keras.layers.Layer]:
    """One module for all levels, or one for each; or none."""
    names = [f"attention{level}" for level in (settings.levels[:1] if settings.share_attention else settings.levels)]
    if isinstance(settings.attention, OwnPart):
        return [OwnAttention(settings.attention, name) for name in names]
    if settings.attention in _SHARED_ATTENTION:
        return [_SHARED_ATTENTION[settings.attention](name=name) for name in names]
    return []
