"""Priors, and the coding of a box's centre and sides relative to one."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfrsdet.config.settings import RotatedSettings

ANCHOR_SCALES = (1.0, 2 ** (1 / 3), 2 ** (2 / 3))
ANCHOR_RATIOS = (1.0, 2.0, 1 / 2, 3.0, 1 / 3, 5.0, 1 / 5)
MAX_LOG_SIZE = 6.0


class PriorShape(NamedTuple):
    """One prior of a cell, in strides: the unit of its (x, y) offsets, and its long and short side."""

    unit: tuple[float, float]
    sides: tuple[float, float]


def prior_shapes(settings: RotatedSettings) -> list[PriorShape]:
    """One prior for the aligned objective, and for Eq. 11 its anchors. Those given in pixels repeat every octave."""
    if settings.objective == "aligned":
        return [PriorShape((2.0, 2.0), (6.0, 1.5))]
    given = [(2 ** (math.log2(w * h) / 2 % 1), w / h) for w, h in settings.anchors]
    return [_anchor(*shape) for shape in given or itertools.product(ANCHOR_SCALES, ANCHOR_RATIOS)]


def _anchor(scale: float, ratio: float) -> PriorShape:
    width, height = 4 * scale * ratio**0.5, 4 * scale / ratio**0.5
    return PriorShape((width, height), (max(width, height), min(width, height)))


class Priors(NamedTuple):
    """Where predictions are made from, in pixels; each field is [..., 2]. An anchor's ``units`` are its extent."""

    centres: tf.Tensor
    units: tf.Tensor
    sides: tf.Tensor

    def take(self, indices: tf.Tensor) -> Priors:
        """The priors at ``indices``."""
        return Priors(*(tf.gather(field, indices) for field in self))


class Pyramid(NamedTuple):
    """The [levels, 2] height and width of each level in cells, and the [levels] strides."""

    grids: tf.Tensor
    strides: tf.Tensor


def make_priors(grids: Sequence[tf.Tensor], strides: Sequence[int], shapes: Sequence[PriorShape]) -> Priors:
    """Priors for each level's (height, width) grid, ordered by level, row, column and shape."""
    table = tf.constant([[0.0, 0.0, *shape.unit, *shape.sides] for shape in shapes])
    levels = []
    for grid, stride in zip(grids, strides, strict=True):
        cells = tf.range(grid[0] * grid[1])
        centres = tf.cast(tf.stack([cells % grid[1], cells // grid[1]], -1), tf.float32) + 0.5
        levels.append(stride * tf.reshape(tf.pad(centres, [[0, 0], [0, 4]])[:, None] + table, [-1, 6]))
    return Priors(*tf.split(tf.concat(levels, 0), 3, -1))


def encode_boxes(boxes: tf.Tensor, priors: Priors) -> tf.Tensor:
    """[..., 5] boxes -> [..., 4] offsets (dx, dy, log w, log h)."""
    sides = tf.maximum(boxes[..., 2:4], 0.1)
    return tf.concat([(boxes[..., :2] - priors.centres) / priors.units, tf.math.log(sides / priors.sides)], -1)


def decode_boxes(offsets: tf.Tensor, angles: tf.Tensor, priors: Priors) -> tf.Tensor:
    """[..., 4] offsets and [...] angles -> [..., 5] boxes, whose first side is not always the longer."""
    centres = priors.centres + offsets[..., :2] * priors.units
    sides = priors.sides * tf.exp(tf.clip_by_value(offsets[..., 2:], -MAX_LOG_SIZE, MAX_LOG_SIZE))
    return tf.concat([centres, sides, angles[..., None]], -1)


def regression_targets(boxes: tf.Tensor) -> tf.Tensor:
    """[..., 5] boxes -> [..., 1] radians. They jump by pi where the angle wraps, which is what CSL avoids."""
    return boxes[..., 4:] * (math.pi / 180)


def regressed_angles(outputs: tf.Tensor) -> tf.Tensor:
    """[..., 1] radians -> [...] degrees."""
    return outputs[..., 0] * (180 / math.pi)
