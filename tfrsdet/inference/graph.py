"""The TensorFlow graphs of a trained model: network and decoding, and around that the SavedModel's whole pipeline."""

import math

import keras
import tensorflow as tf

from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import MILD_SHRINKING
from tfrsdet.model_file import LOWEST_SCORE, SCAN_MARGIN, Model, ModelInfo
from tfrsdet.models.building import network_of
from tfrsdet.models.network import Candidates, Network
from tfrsdet.ops.graph_nms import suppress
from tfrsdet.ops.regions import regions

IMAGES = tf.TensorSpec([None, None, None, 3], tf.uint8, "images")
MIN_SCORE = tf.TensorSpec([], tf.float32, "min_score")


def candidates(network: Network, info: ModelInfo, images: tf.Tensor, min_score: tf.Tensor) -> Candidates:
    """What every runtime runs."""
    margins = info.margins(tf.shape(images)[1:3])
    padded = tf.pad(images, [[0, 0], [0, margins[0]], [0, margins[1]], [0, 0]], constant_values=PAD_VALUE)
    return network.candidates(padded, min_score)


def answer(network: Network, info: ModelInfo, step: int, images: tf.Tensor, min_score: tf.Tensor) -> list[tf.Tensor]:
    """The fields of ``Candidates``, or the scanning network's scores at every ``step``-th pixel."""
    if info.network.kind == "scan":
        return [network.scan(images, step)]
    return list(candidates(network, info, images, min_score))


def without_weights(model: Model, step: int) -> tf.types.experimental.ConcreteFunction:
    """``answer`` as a function of the images, the lowest score, and then the weights in the order of their paths."""
    network = network_of(model)
    weights = sorted(network.weights, key=lambda weight: weight.path)

    def function(images: tf.Tensor, min_score: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
        with keras.StatelessScope(list(zip(weights, values, strict=True))):
            return answer(network, model.info, step, images, min_score)

    shapes = (tf.TensorSpec(weight.shape) for weight in weights)
    return tf.function(function, autograph=False).get_concrete_function(IMAGES, MIN_SCORE, *shapes)


def serve(network: Network, info: ModelInfo, images: tf.Tensor) -> dict[str, tf.Tensor]:
    """uint8 images of any size -> each one's boxes, scores, labels and any headings, best first, and their count."""
    if info.network.kind == "scan":
        return _serve_scan(network, info, images)
    batch, scale = tf.shape(images)[0], tf.constant(1.0)
    if info.framing.mode == "resize":
        images, scale = _resize(images, info.framing.size, MILD_SHRINKING)
    elif info.scale != 1:
        images, scale = _scaled(images, info.scale)
    found = candidates(network, info, images, tf.constant(LOWEST_SCORE))
    kept = suppress(found.boxes, found.scores, found.images * network.classes + found.labels, info.nms_iou)
    if info.headings:
        has_heading = tf.gather([name in info.headings for name in info.classes], found.labels)
        found = found._replace(headings=tf.where(has_heading, found.headings, math.nan))
    return _by_image(found, kept, scale, batch, bool(info.headings))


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
    found: Candidates, kept: tf.Tensor, scale: tf.Tensor, batch: tf.Tensor, headings: bool
) -> dict[str, tf.Tensor]:
    kept = tf.gather(kept, tf.argsort(tf.gather(found.images, kept), stable=True))
    owners = tf.gather(found.images, kept)

    def by_image(values: tf.Tensor) -> tf.Tensor:
        return tf.RaggedTensor.from_value_rowids(tf.gather(values, kept), owners, batch, validate=False).to_tensor()

    return {
        "boxes": by_image(tf.concat([found.boxes[:, :4] / scale, found.boxes[:, 4:]], -1)),
        "scores": by_image(found.scores),
        "labels": by_image(found.labels),
        "count": tf.math.unsorted_segment_sum(tf.ones_like(owners), owners, batch),
        **({"headings": by_image(found.headings)} if headings else {}),
    }


def _scaled(images: tf.Tensor, factor: float) -> tuple[tf.Tensor, tf.Tensor]:
    longest = tf.cast(tf.round(tf.cast(tf.reduce_max(tf.shape(images)[1:3]), tf.float32) * factor), tf.int32)
    return _resize(images, tf.maximum(longest, 1), 1)


def _resize(images: tf.Tensor, longest: tf.Tensor | int, bilinear_up_to: float) -> tuple[tf.Tensor, tf.Tensor]:
    """As ``rasters.fitted_size`` and ``rasters.resize`` do. Returns the images and the scale of (cx, cy, w, h)."""
    before = tf.shape(images)[1:3]
    side = tf.reduce_max(before)
    after = tf.maximum((2 * before * longest + side) // (2 * side), 1)
    resized = tf.cond(
        side / longest > bilinear_up_to,
        lambda: tf.image.resize(images, after, "area"),
        lambda: tf.image.resize(images, after),
    )
    ratios = tf.cast(after / before, tf.float32)
    mean = tf.sqrt(tf.reduce_prod(ratios))
    return tf.cast(resized + 0.5, tf.uint8), tf.stack([ratios[1], ratios[0], mean, mean])
