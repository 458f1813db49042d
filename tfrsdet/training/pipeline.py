"""The input pipeline: TFRecords -> endless augmented batches. Batch ``n`` depends only on the seed and on ``n``."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from data_tools import records
from data_tools.framing import FILL
from data_tools.samples import Manifest
from tfrsdet.settings import Experiment
from tfrsdet.training.augment import DRAWS, augment
from tfrsdet.training.targets import PADDING, Targets

SHUFFLED_SAMPLES = 2048
SHARDS_AT_ONCE = 16

# Object counts are padded to few sizes, because XLA compiles the step once for each. Padding costs almost nothing.
_BUCKETS = tuple(64 * 8**power for power in range(6))


def view_size(experiment: Experiment, manifest: Manifest) -> int:
    """The side of the square images that the network is trained on."""
    whole = manifest.framing.size if manifest.framing.mode == "tile" else experiment.data.size
    return min(experiment.augment.crop or whole, whole)


def batches(folder: Path, manifest: Manifest, experiment: Experiment, first_step: int = 0) -> tf.data.Dataset:
    """(images [accumulate, batch, size, size, 3], ``Targets``) for each step from ``first_step`` on."""
    train, size, side = experiment.train, view_size(experiment, manifest), manifest.longest_side
    shards = manifest.shards_of(*train.splits)
    per_step = train.batch * train.accumulate
    first_epoch, skipped = divmod(first_step * per_step, sum(shard.samples for shard in shards))
    files = tf.constant([str(folder / shard.file) for shard in shards])

    # Compiled, the warp is several times faster on a CPU; hence the padding of images and objects to fixed shapes.
    @tf.function(jit_compile=True)
    def random_view(sample: tuple[tf.Tensor, tf.Tensor, Targets, tf.Tensor, tf.Tensor], seed: tf.Tensor) -> Any:
        return augment(*sample, tf.random.stateless_uniform([DRAWS], seed, alg="philox"), experiment.augment, size)

    def epoch(number: tf.Tensor) -> tf.data.Dataset:
        seed = 1 + number + train.seed * 1_000_003
        order = tf.argsort(tf.random.stateless_uniform([len(shards)], [seed, 0]))
        paths = tf.data.Dataset.from_tensor_slices(tf.gather(files, order))
        examples = paths.interleave(tf.data.TFRecordDataset, SHARDS_AT_ONCE)
        return examples.shuffle(SHUFFLED_SAMPLES, seed, reshuffle_each_iteration=False)

    def prepare(index: tf.Tensor, example: tf.Tensor) -> Any:
        record = records.parse(example)
        height, width = tf.shape(record.image)[0], tf.shape(record.image)[1]
        image = tf.pad(record.image, [[0, side - height], [0, side - width], [0, 0]], constant_values=FILL)
        extent = tf.cast([width, height], tf.float32)
        scale = experiment.data.size / tf.reduce_max(extent) if manifest.framing.mode == "resize" else tf.constant(1.0)
        targets = pad_to_bucket(Targets(record.boxes, record.labels))
        visible = tf.pad(record.visible, [[0, tf.size(targets.labels) - tf.size(record.labels)]])
        return random_view((image, extent, targets, visible, scale), tf.stack([index, train.seed]))

    def stacked(dataset: tf.data.Dataset, count: int) -> tf.data.Dataset:
        padding = (tf.constant(FILL, tf.uint8), Targets(0.0, PADDING))
        return dataset.padded_batch(count, padding_values=padding, drop_remainder=True)

    examples = tf.data.Dataset.counter(first_epoch).flat_map(epoch).skip(skipped).enumerate(first_step * per_step)
    samples = examples.map(prepare, tf.data.AUTOTUNE, deterministic=True)
    return stacked(stacked(samples, train.batch), train.accumulate).prefetch(2)


def pad_to_bucket(targets: Targets) -> Targets:
    """Pads one image's objects to the next bucket size."""
    count = tf.size(targets.labels)
    missing = tf.reduce_min(tf.where(tf.constant(_BUCKETS) >= count, _BUCKETS, _BUCKETS[-1])) - count
    boxes = tf.pad(targets.boxes, [[0, missing], [0, 0]])
    return Targets(boxes, tf.pad(targets.labels, [[0, missing]], constant_values=PADDING))
