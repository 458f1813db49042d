"""Augmentation: one pure tensor function of a sample and some random numbers, for ``tf.data`` or an XLA step."""

import math
from typing import NamedTuple

import tensorflow as tf

from data_tools.raster.input_spec import PAD_VALUE, WHOLE_ABOVE
from tfrsdet.config.settings import AugmentSettings
from tfrsdet.models.targets import IGNORED, PADDING, Targets
from tfrsdet.ops.frames import from_frame, long_side_first
from tfrsdet.training.order import ANY_CLASS
from tfrsdet.training.sensors import LUMA

# A piece of an object is learnt if it is this share of the object, or if it spans half the crop.
LEARNT_FROM = 0.35

_FOCUS_REACH = 0.35
# The first so many of the random numbers place a crop, and the rest colour it.
_GEOMETRY_DRAWS = 8
_PROBES_ALONG, _PROBES_ACROSS = 48, 8


class CropTransform(NamedTuple):
    """The image is mirrored (if ``mirror`` is -1), scaled and rotated about ``centre``, which becomes its middle."""

    centre: tf.Tensor
    scale: tf.Tensor
    degrees: tf.Tensor
    mirror: tf.Tensor

    def matrix(self) -> tf.Tensor:
        """The [2, 2] linear part, for row vectors."""
        cos, sin = tf.cos(self.degrees * (math.pi / 180)), tf.sin(self.degrees * (math.pi / 180))
        return self.scale * tf.stack([[cos * self.mirror, sin * self.mirror], [-sin, cos]])

    def backward(self, step: tf.Tensor) -> tf.Tensor:
        """The step in the image that an (x, y) step in the crop stands for."""
        return tf.reduce_sum(self.matrix() * step, -1) / self.scale**2


class Picture(NamedTuple):
    """A sample to take crops of.

    Attributes:
        image: [height, width, 3] uint8, or with a mask as a fourth channel. It may be padded below and to the right.
        extent: The (width, height) of the part that is not padding.
        visible: [objects], the share of each object that the image itself holds.
        scale: Brings the image to the scale that the model works at.
    """

    image: tf.Tensor
    extent: tf.Tensor
    targets: Targets
    visible: tf.Tensor
    scale: tf.Tensor


def draw_crop(
    picture: Picture, draws: tf.Tensor, settings: AugmentSettings, size: int, window: tf.Tensor, label: tf.Tensor
) -> CropTransform:
    """A random crop whose window lies anywhere within the image or, if it is focused, over one of the objects.

    Args:
        draws: [HALF_DRAWS] random numbers from 0 to 1.
        window: The (left, top, right, bottom) of the [size, size] crop that the picture is to fill.
        label: The class of the object to focus on, or ``ANY_CLASS``.
    """
    low, high = settings.scale
    zoom, rotation, rotates, flips, x, y, which_object, focuses = tf.unstack(draws[:_GEOMETRY_DRAWS])
    right_angle = 90 * tf.floor(4 * rotation) * float(settings.quarter_turns)
    degrees = tf.where(rotates < settings.rotate, 360 * rotation, right_angle)
    mirror = tf.where(flips < 0.5 * settings.flip, -1.0, 1.0)
    transform = CropTransform(tf.zeros(2), picture.scale * low * (high / low) ** zoom, degrees, mirror)

    sides, middle = window[2:] - window[:2], picture.extent / 2
    side, offset = tf.reduce_min(sides) / transform.scale, 2 * tf.stack([x, y]) - 1
    reach = tf.maximum(picture.extent - side, 0.0) / 2 + settings.shift * side
    labels = picture.targets.labels
    ranks = tf.cumsum(tf.cast((labels >= 0) & ((labels == label) | (label == ANY_CLASS)), tf.float32))
    count = ranks[-1]  # Of the objects that could be focused on.
    chosen = tf.gather(picture.targets.boxes[:, :2], tf.argmax(tf.cast(ranks > which_object * count, tf.int32)))
    near = tf.clip_by_value(chosen + transform.backward(_FOCUS_REACH * sides * offset), middle - reach, middle + reach)
    point = tf.where((focuses < settings.focus) & (count > 0), near, middle + reach * offset)
    return transform._replace(centre=point - transform.backward((window[:2] + window[2:] - size) / 2))


def augment(
    picture: Picture,
    transform: CropTransform,
    draws: tf.Tensor,
    settings: AugmentSettings,
    size: int,
    window: tf.Tensor,
) -> tuple[tf.Tensor, Targets]:
    """A [size, size, channels] crop in random colours, black outside its window, and the objects in sight."""
    red, green, blue, *mask = warp(picture.image, transform, size)
    planes = [*_jitter_colour([red, green, blue], draws[_GEOMETRY_DRAWS:], settings.colour), *mask]
    steps = tf.range(size, dtype=tf.float32)
    shown = ((steps >= window[0]) & (steps < window[2]))[None] & ((steps >= window[1]) & (steps < window[3]))[:, None]
    planes = [tf.where(shown, tf.clip_by_value(plane + 0.5, 0, 255), 0.0) for plane in planes]
    return tf.stack([tf.cast(plane, tf.uint8) for plane in planes], -1), _follow(picture, transform, size, window)


def warp(image: tf.Tensor, transform: CropTransform, size: int) -> list[tf.Tensor]:
    """A crop's [size, size] planes: bilinear RGB with ``PAD_VALUE`` beyond the image, and any mask, nearest.

    Fetching a pixel as one integer and working plane by plane makes the compiled function six times faster on a CPU.
    """
    inverse = transform.matrix() / transform.scale**2
    steps = tf.range(size, dtype=tf.float32) + (0.5 - size / 2)
    height, width = tf.shape(image)[0], tf.shape(image)[1]
    channels = tf.unstack(tf.cast(image, tf.int32), image.shape[-1], -1)
    packed = sum(channel * (1 << 8 * index) for index, channel in enumerate(channels))
    packed = tf.pad(packed, [[1, 2], [1, 2]], constant_values=PAD_VALUE * 0x10101)

    def source(axis: int, length: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        position = steps[None] * inverse[axis, 0] + steps[:, None] * inverse[axis, 1] + transform.centre[axis] + 0.5
        position = tf.clip_by_value(position, 0.0, tf.cast(length + 1, tf.float32))
        return tf.cast(position, tf.int32), position - tf.floor(position)

    (column, right), (row, down) = source(0, width), source(1, height)
    flat = tf.reshape(packed, [-1])
    corners = [tf.gather(flat, (row + y) * (width + 3) + column + x) for y in (0, 1) for x in (0, 1)]

    def plane(shift: int) -> tf.Tensor:
        a, b, c, d = (tf.cast(tf.bitwise.right_shift(corner, shift) & 0xFF, tf.float32) for corner in corners)
        upper, lower = a + (b - a) * right, c + (d - c) * right
        return upper + (lower - upper) * down

    planes = [plane(shift) for shift in (0, 8, 16)]
    if len(channels) > 3:
        nearest = tf.where(down < 0.5, *(tf.where(right < 0.5, *pair) for pair in (corners[:2], corners[2:])))
        planes.append(tf.cast(tf.bitwise.right_shift(nearest, 24) & 0xFF, tf.float32))
    return planes


def move_boxes(boxes: tf.Tensor, transform: CropTransform, size: int) -> tf.Tensor:
    """Where [n, 5] boxes are in a crop."""
    centres = _from_middle(boxes[:, :2], transform) + size / 2
    angles = boxes[:, 4:] * transform.mirror + transform.degrees
    return tf.concat([centres, boxes[:, 2:4] * transform.scale, angles], -1)


def _jitter_colour(planes: list[tf.Tensor], draws: tf.Tensor, strength: float) -> list[tf.Tensor]:
    saturation, contrast, brightness, *tints = tf.unstack(strength * (2 * draws - 1))
    grey = sum(plane * weight for plane, weight in zip(planes, LUMA, strict=True))
    planes = [plane + (plane - grey) * 2 * saturation for plane in planes]
    planes = [plane + (plane - PAD_VALUE) * contrast for plane in planes]
    return [plane * ((1 + brightness) * (1 + tint / 4)) for plane, tint in zip(planes, tints, strict=True)]


def _follow(picture: Picture, transform: CropTransform, size: int, window: tf.Tensor) -> Targets:
    """Moves the objects. As in tiling, one that the crop cuts badly is trimmed to the part in sight.

    What is in sight is measured on a grid of probes in each box, whose positions are in units of its sides.
    """
    _, extent, targets, visible, _ = picture
    boxes = targets.boxes
    along = tf.repeat((tf.range(_PROBES_ALONG, dtype=tf.float32) + 0.5) / _PROBES_ALONG - 0.5, _PROBES_ACROSS)
    across = tf.tile((tf.range(_PROBES_ACROSS, dtype=tf.float32) + 0.5) / _PROBES_ACROSS - 0.5, [_PROBES_ALONG])
    probes = from_frame(along * boxes[:, 2:3], across * boxes[:, 3:4], boxes[:, None])
    in_image = tf.reduce_all((probes >= 0) & (probes <= extent), -1)
    seen = _from_middle(probes, transform) + size / 2
    in_sight = in_image & tf.reduce_all((seen >= window[:2]) & (seen <= window[2:]), -1)
    share = tf.math.divide_no_nan(*(tf.reduce_sum(tf.cast(mask, tf.float32), -1) for mask in (in_sight, in_image)))

    def span(positions: tf.Tensor, count: int, side: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        low = tf.reduce_min(tf.where(in_sight, positions, 0.5), -1)
        high = tf.reduce_max(tf.where(in_sight, positions, -0.5), -1)
        return (low + high) / 2 * side, (tf.abs(high - low) + 1 / count) * side

    (u, w), (v, h) = span(along, _PROBES_ALONG, boxes[:, 2]), span(across, _PROBES_ACROSS, boxes[:, 3])
    trimmed = tf.concat([from_frame(u, v, boxes), tf.stack([w, h, boxes[:, 4]], -1)], -1)
    moved = long_side_first(move_boxes(tf.where(share[:, None] > WHOLE_ABOVE, boxes, trimmed), transform, size))
    learnt = (share * visible >= LEARNT_FROM) | (moved[:, 2] >= size / 2)
    present = (share > 0) & (targets.labels != PADDING)
    headings = (90 + (targets.headings - 90) * transform.mirror + transform.degrees) % 360
    return Targets(moved, tf.where(present, tf.where(learnt, targets.labels, IGNORED), PADDING), headings)


def _from_middle(points: tf.Tensor, transform: CropTransform) -> tf.Tensor:
    """Where [..., 2] points of the image are, measured from the middle of the crop."""
    offsets, matrix = points - transform.centre, transform.matrix()
    return offsets[..., :1] * matrix[0] + offsets[..., 1:] * matrix[1]
