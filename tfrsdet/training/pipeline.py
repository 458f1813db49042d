"""The input pipeline: TFRecords -> endless augmented batches. Batch ``n`` depends only on the seed and on ``n``."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from data_tools.dataset import labels_among
from data_tools.parallel import core_count
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.records import reader as records
from data_tools.records.samples import Manifest
from tfrsdet.config.settings import Experiment
from tfrsdet.models.targets import IGNORED, PADDING, Targets, Truth
from tfrsdet.training.augment import Picture, augment, draw_crop
from tfrsdet.training.data import TrainingData
from tfrsdet.training.order import NO_SAMPLE, Order, Plan, plan_crop
from tfrsdet.training.sensors import resensed
from tfrsdet.training.weather import overcast

CROPS_PLANNED_AT_ONCE = 4096

# Object counts are padded to few sizes, because XLA compiles the step once for each. Padding costs almost nothing.
_BUCKETS = tuple(64 * 8**power for power in range(6))

# [size, size, channels] pixels and their labels: a whole crop, or one half of a mosaic.
Labelled = tuple[tf.Tensor, Truth]


def crop_size(experiment: Experiment, manifest: Manifest) -> int:
    """The side of the square images that the network is trained on."""
    whole = manifest.framing.size if manifest.framing.mode == "tile" else experiment.data.size
    return min(experiment.augment.crop or whole, whole)


def batches(
    data: TrainingData, experiment: Experiment, first_step: int = 0, share: range | None = None
) -> Iterator[tuple[tf.Tensor, Truth]]:
    """For each step from ``first_step`` on, images [accumulate, batch, size, size, 3] and their truth.

    ``share`` picks those of each step's batches that one process of several is to get.
    """
    train, manifest = experiment.train, data.manifest
    size, side, masks = crop_size(experiment, manifest), manifest.longest_side, experiment.network.per_pixel
    share = share or range(train.accumulate)
    order = Order(data.labels(), train.balance, train.seed)

    # Compiled, the warp is several times faster on a CPU; hence the padding of images and objects to fixed shapes.
    # The two stay apart, or XLA works some of the crop out again for every pixel.
    choose, render, resense = (
        tf.function(function, jit_compile=True, autograph=False) for function in (draw_crop, augment, resensed)
    )

    def mosaic_half(plan: Plan, number: int) -> Labelled:
        record = records.parse(data.index.read(plan.samples[number]))
        height, width = tf.shape(record.image)[0], tf.shape(record.image)[1]
        margins = [[0, side - height], [0, side - width], [0, 0]]
        image = tf.pad(record.image, margins, constant_values=PAD_VALUE)
        if masks:
            mask = tf.gather([0, *(data.renumbering + 1).tolist()], tf.cast(tf.io.decode_png(record.mask, 1), tf.int32))
            image = tf.concat([image, tf.pad(tf.cast(mask, tf.uint8), margins)], -1)
        extent = tf.cast([width, height], tf.float32)
        scale = experiment.data.size / tf.reduce_max(extent) if manifest.framing.mode == "resize" else tf.constant(1.0)
        objects, labelled = truth_of(record, data)
        targets = pad_to_bucket(objects)
        visible = tf.pad(record.visible, [[0, tf.size(targets.labels) - tf.size(record.labels)]])
        picture = Picture(image, extent, targets, visible, scale)
        common = plan.draws[number], experiment.augment, size, plan.windows[number]
        pixels, moved = render(picture, choose(picture, *common, plan.labels[number]), *common)
        return pixels, Truth(moved, labelled)

    def under_weather(image: tf.Tensor, plan: Plan) -> tf.Tensor:
        cover, haze = tf.unstack(plan.weather)
        veiled = tf.cond(cover + haze > 0, lambda: overcast(image, cover, haze, plan.seed), lambda: image)
        return tf.ensure_shape(veiled, image.shape)

    def as_other_sensor(image: tf.Tensor, plan: Plan) -> tf.Tensor:
        def rendered() -> tf.Tensor:
            return resense(image, plan.sensor, tf.random.stateless_normal([size, size, 1], plan.seed))

        return tf.cond(tf.reduce_any(plan.sensor > 0), rendered, lambda: image)

    @tf.function(autograph=False)
    def prepare(plan: Plan) -> Any:
        effects = experiment.augment  # One that is off is not even traced.
        crop, (targets, labelled) = first = mosaic_half(plan, 0)
        if effects.mosaic:
            is_mosaic = plan.samples[1] != NO_SAMPLE
            crop, (targets, labelled) = tf.cond(is_mosaic, lambda: joined(first, mosaic_half(plan, 1)), lambda: first)
        image = tf.ensure_shape(crop[..., :3], [size, size, 3])
        image = under_weather(image, plan) if effects.weather else image
        image = as_other_sensor(image, plan) if effects.sensor else image
        present = Targets(*(field[targets.labels != PADDING] for field in targets))
        return image, Truth(crop[..., 3] if masks else pad_to_bucket(present), labelled)

    def stacked(dataset: tf.data.Dataset, count: int) -> tf.data.Dataset:
        if masks:
            return dataset.batch(count, drop_remainder=True)
        padding = (tf.constant(PAD_VALUE, tf.uint8), Truth(Targets(0.0, PADDING, 0.0), False))
        return dataset.padded_batch(count, padding_values=padding, drop_remainder=True)

    options = tf.data.Options()
    options.autotune.enabled = False  # Closing a pipeline can wait a minute for the tuner's thread to wake.

    # Plans are made a stretch at a time, because tf.data can deadlock on closing if it calls back into Python.
    shares = experiment.augment.mosaic, experiment.augment.weather, experiment.augment.sensor
    steps = math.ceil(CROPS_PLANNED_AT_ONCE / (train.batch * len(share)))
    for first in itertools.count(first_step, steps):
        numbers = np.add.outer(np.arange(first, first + steps) * train.accumulate, share)
        positions = np.add.outer(numbers * train.batch, np.arange(train.batch)).ravel().tolist()
        plans = zip(*(plan_crop(position, order, size, *shares) for position in positions), strict=True)
        chosen = tf.data.Dataset.from_tensor_slices(Plan(*map(np.array, plans)))
        crops = chosen.map(prepare, core_count(), deterministic=True)
        yield from stacked(stacked(crops, train.batch), len(share)).prefetch(2).with_options(options)


def pad_to_bucket(targets: Targets) -> Targets:
    """Pads one image's objects to the next bucket size."""
    count = tf.size(targets.labels)
    missing = tf.reduce_min(tf.where(tf.constant(_BUCKETS) >= count, _BUCKETS, _BUCKETS[-1])) - count
    boxes, headings = tf.pad(targets.boxes, [[0, missing], [0, 0]]), tf.pad(targets.headings, [[0, missing]])
    return Targets(boxes, tf.pad(targets.labels, [[0, missing]], constant_values=PADDING), headings)


def joined(first: Labelled, second: Labelled) -> Labelled:
    """Two mosaic halves, each black outside its window, as one. A class counts as labelled only if it is in both."""
    (pixels, (targets, labelled)), (more_pixels, (more_targets, more_labelled)) = first, second
    together = Targets(*(tf.concat(pair, 0) for pair in zip(targets, more_targets, strict=True)))
    return pixels + more_pixels, Truth(together, labelled & more_labelled)


def truth_of(record: records.Record, data: TrainingData) -> Truth:
    """A record's objects in the numbering of the classes to learn, followed by its ignored regions."""
    renumbering, regions = data.renumbering.tolist(), tf.shape(record.ignored)[0]
    has_heading = labels_among(data.manifest.classes, data.headings) >= 0
    headings = tf.where(tf.gather(has_heading, record.labels), record.headings, math.nan)
    targets = Targets(
        tf.concat([record.boxes, record.ignored], 0),
        tf.pad(tf.gather(renumbering, record.labels), [[0, regions]], constant_values=IGNORED),
        tf.pad(headings, [[0, regions]], constant_values=math.nan),
    )
    unlabelled = tf.gather(renumbering, record.unlabelled)
    return Truth(targets, tf.reduce_all(tf.range(len(data.classes))[:, None] != unlabelled, 1))
