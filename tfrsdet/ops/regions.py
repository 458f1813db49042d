"""The connected regions of a class map as rotated boxes, in TensorFlow ops so that the SavedModel has them too."""

import tensorflow as tf

from tfrsdet.ops.frames import from_frame, long_side_first, to_frame

FEWEST_PIXELS = 12


def regions(classes: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """The fields of ``Candidates``: each region's smallest rectangle, to a degree, and its mean score.

    Args:
        classes: [batch, height, width]: 0 for background, or one more than a class's index.
        scores: Of each pixel's class.
    """
    height, width = tf.shape(classes)[1] + 2, tf.shape(classes)[2] + 2
    classes, scores = (tf.reshape(tf.pad(field, [[0, 0], [1, 1], [1, 1]]), [-1]) for field in (classes, scores))
    places = tf.cast(tf.where(classes > 0)[:, 0], tf.int32)
    own, indices = tf.gather(classes, places), tf.range(tf.size(places))
    numbers = tf.scatter_nd(places[:, None], indices, tf.shape(classes))
    around = places[:, None] + tf.stack([y * width + x for y in (-1, 0, 1) for x in (-1, 0, 1)])
    alike = tf.gather(classes, around) == own[:, None]
    firsts, owners, areas = tf.unique_with_counts(
        _connect(tf.where(alike, tf.gather(numbers, around), indices[:, None]))
    )

    outline = tf.where(~tf.reduce_all(alike, 1))[:, 0]
    pixels = tf.cast(tf.gather(tf.stack([places % width, places // width % height], -1), outline), tf.float32) - 0.5
    boxes = _smallest_rectangles(pixels, tf.gather(owners, outline), tf.size(firsts))
    means = tf.math.unsorted_segment_mean(tf.gather(scores, places), owners, tf.size(firsts))
    labels = tf.cast(tf.gather(own, firsts), tf.int32) - 1
    kept = tf.where(areas >= FEWEST_PIXELS)[:, 0]
    return tuple(
        tf.gather(field, kept)
        for field in (boxes, means, labels, boxes[:, 4], tf.gather(places, firsts) // (width * height))
    )


def _connect(neighbours: tf.Tensor) -> tf.Tensor:
    """For [n, k] links, the lowest index that each of the n can reach. Hooking and jumping take few rounds."""

    def merge(roots: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        lowest = tf.reduce_min(tf.gather(roots, neighbours), 1)
        hooked = tf.tensor_scatter_nd_min(lowest, roots[:, None], lowest)
        jumped = tf.gather(hooked, hooked)
        return jumped, tf.reduce_any(jumped != roots)

    start = tf.range(tf.shape(neighbours)[0]), tf.size(neighbours) > 0
    shapes = tf.TensorShape([None]), tf.TensorShape([])
    return tf.while_loop(lambda _, changed: changed, merge, start, shape_invariants=shapes)[0]


def _smallest_rectangles(pixels: tf.Tensor, owners: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """[count, 5] boxes around the [n, 2] centres of pixels."""

    def span(positions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        low = tf.math.unsorted_segment_min(positions, owners, count)
        high = tf.math.unsorted_segment_max(positions, owners, count)
        return (low + high) / 2, high - low + 1

    def smaller(best: tf.Tensor, angle: tf.Tensor) -> tf.Tensor:
        frame = tf.one_hot(4, 5) * angle
        (along, w), (across, h) = map(span, to_frame(pixels, frame))
        boxes = tf.concat([from_frame(along, across, frame), tf.stack([w, h, tf.zeros_like(w) + angle], -1)], -1)
        return tf.where((w * h < best[:, 2] * best[:, 3])[:, None], boxes, best)

    return long_side_first(tf.foldl(smaller, tf.range(90.0), tf.fill([count, 5], 1e9), parallel_iterations=1))
