"""The one graph inside a SavedModel, an ONNX file and a LiteRT file: resizing, the network, decoding and NMS."""

import math

import tensorflow as tf

from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import MILD_SHRINKING
from tfrsdet.config.settings import SCAN_MARGIN
from tfrsdet.inference.graph import IMAGES, candidates
from tfrsdet.model_file import LOWEST_SCORE, Model, ModelInfo
from tfrsdet.models.building import network_of
from tfrsdet.models.exported import weights_module
from tfrsdet.models.network import Candidates, Network
from tfrsdet.ops.graph_nms import suppress
from tfrsdet.ops.regions import regions


def serving_module(model: Model, images: tf.TensorSpec = IMAGES, fewest_rows: int = 0) -> tf.Module:
    """The model's weights, and its ``serve`` function for such images."""
    network = network_of(model)
    module = weights_module(network)
    module.serve = tf.function(
        lambda images: serve(network, model.info, images, fewest_rows), input_signature=[images], autograph=False
    )
    return module


def serve(network: Network, info: ModelInfo, images: tf.Tensor, fewest_rows: int = 0) -> dict[str, tf.Tensor]:
    """uint8 images of any size -> each one's boxes, scores, labels and any headings, best first, and their count."""
    if info.network.per_pixel:
        return _serve_scan(network, info, images)
    batch, scale = tf.shape(images)[0], tf.constant(1.0)
    if info.framing.mode == "resize":
        images, scale = _resize(images, info.framing.size, MILD_SHRINKING)
    elif info.scale != 1:
        images, scale = _scaled(images, info.scale)
    found = candidates(network, info, tf.cast(images, tf.float32), tf.constant(LOWEST_SCORE))
    kept = suppress(found.boxes, found.scores, found.images * network.classes + found.labels, info.nms_iou)
    if info.headings:
        has_heading = tf.gather([name in info.headings for name in info.classes], found.labels)
        found = found._replace(headings=tf.where(has_heading, found.headings, math.nan))
    return _by_image(found, kept, scale, batch, bool(info.headings), fewest_rows)


def _serve_scan(network: Network, info: ModelInfo, images: tf.Tensor) -> dict[str, tf.Tensor]:
    """Its window has one size, so images are brought to the model's scale. The answer has their ``class_map`` too."""
    size = tf.shape(images)[1:3]
    scaled, scale = _scaled(images, info.scale)
    margins = [[0, 0], [SCAN_MARGIN] * 2, [SCAN_MARGIN] * 2, [0, 0]]
    scores = network.scan(tf.pad(scaled, margins, constant_values=PAD_VALUE))
    classes = tf.argmax(scores, -1, tf.int32)
    found = Candidates(*regions(classes, tf.reduce_max(scores, -1)))
    boxes = _by_image(found, tf.argsort(-found.scores), scale, tf.shape(images)[0], False)
    return {**boxes, "class_map": tf.image.resize(classes[..., None], size, "nearest")[..., 0]}


def _by_image(
    found: Candidates, kept: tf.Tensor, scale: tf.Tensor, batch: tf.Tensor, headings: bool, fewest_rows: int = 0
) -> dict[str, tf.Tensor]:
    owners = tf.gather(found.images, kept)
    owned = tf.cast(tf.range(batch)[:, None] == owners, tf.int32)
    count = tf.reduce_sum(owned, 1)
    places = tf.stack([owners, tf.reduce_sum(tf.cumsum(owned, 1) * owned, 0) - 1], -1)
    rows = tf.maximum(tf.reduce_max(count), fewest_rows)

    def by_image(values: tf.Tensor) -> tf.Tensor:
        return tf.scatter_nd(places, tf.gather(values, kept), [batch, rows, *values.shape[1:]])

    return {
        "boxes": by_image(tf.concat([found.boxes[:, :4] / scale, found.boxes[:, 4:]], -1)),
        "scores": by_image(found.scores),
        "labels": by_image(found.labels),
        "count": count,
        **({"headings": by_image(found.headings)} if headings else {}),
    }


def _scaled(images: tf.Tensor, factor: float) -> tuple[tf.Tensor, tf.Tensor]:
    longest = tf.cast(tf.round(tf.cast(tf.reduce_max(tf.shape(images)[1:3]), tf.float32) * factor), tf.int32)
    return _resize(images, tf.maximum(longest, 1), 1)


def _resize(images: tf.Tensor, longest: tf.Tensor | int, bilinear_up_to: float) -> tuple[tf.Tensor, tf.Tensor]:
    """As ``fitted_size`` and ``resize`` do on the host. Returns the images and the scale of (cx, cy, w, h)."""
    before = tf.shape(images)[1:3]
    side = tf.reduce_max(before)
    after = tf.maximum((2 * before * longest + side) // (2 * side), 1)
    resized = tf.cond(
        tf.cast(side, tf.float32) > bilinear_up_to * tf.cast(longest, tf.float32),
        lambda: _shrink_and_transpose(_shrink_and_transpose(images, after[0]), after[1]),
        lambda: tf.image.resize(tf.cast(images, tf.float32), after),
    )
    ratios = tf.cast(after, tf.float32) / tf.cast(before, tf.float32)
    mean = tf.sqrt(ratios[0] * ratios[1])
    return tf.floor(resized + 0.5), tf.stack([ratios[1], ratios[0], mean, mean])


def _shrink_and_transpose(images: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """[batch, height, width, 3] -> [batch, width, rows, 3]: each new row is the mean of the old ones under it.

    Twice over, this is resizing by area, for which neither ONNX nor LiteRT has an op.
    """
    batch, height, width = (tf.shape(images)[axis] for axis in range(3))
    # Places are integers, in which an old row is ``rows`` long and a new one ``height``, so no runtime rounds them.
    starts = tf.range(rows)[:, None] * height
    taps = starts // rows + tf.range((height + 2 * rows - 2) // rows)
    shares = tf.maximum(tf.minimum((taps + 1) * rows, starts + height) - tf.maximum(taps * rows, starts), 0)
    weights = tf.expand_dims(tf.cast(shares, tf.float32) / tf.cast(height, tf.float32), 2)
    under = tf.gather(tf.reshape(images, [batch, height, -1]), tf.minimum(taps, height - 1), axis=1)
    means = tf.reduce_sum(tf.cast(under, tf.float32) * weights, 2)
    return tf.transpose(tf.reshape(means, [batch, rows, width, 3]), [0, 2, 1, 3])
