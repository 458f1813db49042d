"""The TensorFlow graphs of a trained model: network and decoding, and around that the SavedModel's whole pipeline."""

import tensorflow as tf

from data_tools.framing import FILL
from tfrsdet.geometry.graph_nms import suppress
from tfrsdet.geometry.regions import regions
from tfrsdet.models.building import network_of
from tfrsdet.models.network import Candidates, Network
from tfrsdet.models.stored import LOWEST_SCORE, SCAN_MARGIN, Model, ModelInfo

IMAGES = tf.TensorSpec([None, None, None, 3], tf.uint8, "images")
_COARSEST_BACKBONE_STRIDE = 32


def candidates(network: Network, info: ModelInfo, images: tf.Tensor, min_score: tf.Tensor) -> Candidates:
    """What every runtime runs. Images are padded a little, so that the pyramid's levels line up as in training."""
    margins = (info.framing.size - tf.shape(images)[1:3]) % _COARSEST_BACKBONE_STRIDE
    padded = tf.pad(images, [[0, 0], [0, margins[0]], [0, margins[1]], [0, 0]], constant_values=FILL)
    return network.candidates(padded, min_score)


def candidates_function(model: Model) -> tf.types.experimental.PolymorphicFunction:
    """``candidates`` as a function of (images, min_score) that is traced once, for any shape."""
    network = network_of(model)
    return tf.function(
        lambda images, min_score: candidates(network, model.info, images, min_score),
        input_signature=[IMAGES, tf.TensorSpec([], tf.float32)],
        autograph=False,
    )


def scan_function(model: Model, step: int) -> tf.types.experimental.PolymorphicFunction:
    """The scanning network's scores, as a function of images that is traced once, for any shape."""
    network = network_of(model)
    return tf.function(lambda images: [network.scan(images, step)], input_signature=[IMAGES], autograph=False)


def serve(network: Network, info: ModelInfo, images: tf.Tensor) -> dict[str, tf.Tensor]:
    """uint8 images of any size -> each one's boxes, scores and labels, best first and padded with zeros; and counts."""
    if info.network.kind == "scan":
        return _serve_scan(network, info, images)
    batch, scale = tf.shape(images)[0], tf.constant(1.0)
    if info.framing.mode == "resize":
        images, scale = _resize(images, info.framing.size)
    found = candidates(network, info, images, tf.constant(LOWEST_SCORE))
    kept = suppress(found.boxes, found.scores, found.images * network.classes + found.labels, info.nms_iou)
    return _by_image(found, kept, scale, batch)


def _serve_scan(network: Network, info: ModelInfo, images: tf.Tensor) -> dict[str, tf.Tensor]:
    """Its window has one size, so images are brought to the model's scale. The answer has their ``class_map`` too."""
    size = tf.shape(images)[1:3]
    longest = tf.cast(tf.round(tf.cast(tf.reduce_max(size), tf.float32) * info.scale), tf.int32)
    scaled, scale = _resize(images, tf.maximum(longest, 1))
    margins = [[0, 0], [SCAN_MARGIN] * 2, [SCAN_MARGIN] * 2, [0, 0]]
    scores = network.scan(tf.pad(scaled, margins, constant_values=FILL))
    classes = tf.argmax(scores, -1, tf.int32)
    found = Candidates(*regions(classes, tf.reduce_max(scores, -1)))
    answer = _by_image(found, tf.argsort(-found.scores), scale, tf.shape(images)[0])
    return {**answer, "class_map": tf.image.resize(classes[..., None], size, "nearest")[..., 0]}


def _by_image(found: Candidates, kept: tf.Tensor, scale: tf.Tensor, batch: tf.Tensor) -> dict[str, tf.Tensor]:
    kept = tf.gather(kept, tf.argsort(tf.gather(found.images, kept), stable=True))
    owners = tf.gather(found.images, kept)

    def by_image(values: tf.Tensor) -> tf.Tensor:
        return tf.RaggedTensor.from_value_rowids(tf.gather(values, kept), owners, batch, validate=False).to_tensor()

    return {
        "boxes": by_image(tf.concat([found.boxes[:, :4] / scale, found.boxes[:, 4:]], -1)),
        "scores": by_image(found.scores),
        "labels": by_image(found.labels),
        "count": tf.math.unsorted_segment_sum(tf.ones_like(owners), owners, batch),
    }


def _resize(images: tf.Tensor, longest: tf.Tensor | int) -> tuple[tf.Tensor, tf.Tensor]:
    """As ``rasters.fitted_size`` and ``rasters.resize`` do. Returns the images and the scale of (cx, cy, w, h)."""
    before = tf.shape(images)[1:3]
    side = tf.reduce_max(before)
    after = tf.maximum((2 * before * longest + side) // (2 * side), 1)
    resized = tf.cond(
        side > longest, lambda: tf.image.resize(images, after, "area"), lambda: tf.image.resize(images, after)
    )
    ratios = tf.cast(after / before, tf.float32)
    mean = tf.sqrt(tf.reduce_prod(ratios))
    return tf.cast(resized + 0.5, tf.uint8), tf.stack([ratios[1], ratios[0], mean, mean])
