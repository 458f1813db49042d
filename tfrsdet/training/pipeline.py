"""The input pipeline: TFRecords -> endless augmented batches. Batch ``n`` depends only on the seed and on ``n``."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from data_tools import records
from data_tools.framing import FILL
from data_tools.samples import Manifest
from data_tools.workers import core_count
from tfrsdet.settings import Experiment
from tfrsdet.training.augment import DRAWS, Picture, augment, draw_view
from tfrsdet.training.data import TrainingData
from tfrsdet.training.order import ANY_CLASS, Order, Pick
from tfrsdet.training.targets import PADDING, Targets
from tfrsdet.training.weather import overcast

MOST_CLOUD, MOST_HAZE = 0.7, 0.5
VIEWS_PLANNED_AT_ONCE = 4096
_NO_SAMPLE = -1

# Object counts are padded to few sizes, because XLA compiles the step once for each. Padding costs almost nothing.
_BUCKETS = tuple(64 * 8**power for power in range(6))


class _Plan(NamedTuple):
    """What chance has decided for one view. Fields that start with [2] describe the two panes of a mosaic.

    Attributes:
        samples: [2] indices; the second is ``_NO_SAMPLE`` unless the view is a mosaic.
        labels: [2], the class that each was drawn for.
        windows: [2, 4], the (left, top, right, bottom) of the view that each fills.
        draws: [2, DRAWS].
        weather: (cloud cover, haze).
    """

    samples: Any
    labels: Any
    windows: Any
    draws: Any
    weather: Any
    seed: Any


def view_size(experiment: Experiment, manifest: Manifest) -> int:
    """The side of the square images that the network is trained on."""
    whole = manifest.framing.size if manifest.framing.mode == "tile" else experiment.data.size
    return min(experiment.augment.crop or whole, whole)


def batches(
    data: TrainingData, experiment: Experiment, first_step: int = 0, share: range | None = None
) -> Iterator[tuple[tf.Tensor, Any]]:
    """For each step from ``first_step`` on, images [accumulate, batch, size, size, 3] and their ``Targets`` or masks.

    ``share`` picks those of each step's batches that one process of several is to get.
    """
    train, manifest = experiment.train, data.manifest
    size, side, masks = view_size(experiment, manifest), manifest.longest_side, experiment.network.kind == "scan"
    share = share or range(train.accumulate)
    order = Order(data.labels(), train.balance, train.seed)

    # Compiled, the warp is several times faster on a CPU; hence the padding of images and objects to fixed shapes.
    # The two stay apart, or XLA works some of the view out again for every pixel.
    choose, render = (tf.function(function, jit_compile=True) for function in (draw_view, augment))

    def pane(plan: _Plan, number: int) -> Any:
        record = records.parse(data.index.read(plan.samples[number]))
        height, width = tf.shape(record.image)[0], tf.shape(record.image)[1]
        margins = [[0, side - height], [0, side - width], [0, 0]]
        image = tf.pad(record.image, margins, constant_values=FILL)
        if masks:
            mask = tf.gather([0, *(data.renumbering + 1).tolist()], tf.cast(tf.io.decode_png(record.mask, 1), tf.int32))
            image = tf.concat([image, tf.pad(tf.cast(mask, tf.uint8), margins)], -1)
        extent = tf.cast([width, height], tf.float32)
        scale = experiment.data.size / tf.reduce_max(extent) if manifest.framing.mode == "resize" else tf.constant(1.0)
        targets = pad_to_bucket(Targets(record.boxes, tf.gather(data.renumbering.tolist(), record.labels)))
        visible = tf.pad(record.visible, [[0, tf.size(targets.labels) - tf.size(record.labels)]])
        picture = Picture(image, extent, targets, visible, scale)
        common = plan.draws[number], experiment.augment, size, plan.windows[number]
        return render(picture, choose(picture, *common, plan.labels[number]), *common)

    @tf.function
    def prepare(plan: _Plan) -> Any:
        first = pane(plan, 0)
        view, targets = tf.cond(plan.samples[1] == _NO_SAMPLE, lambda: first, lambda: _joined(first, pane(plan, 1)))
        image, (cover, haze) = view[..., :3], tf.unstack(plan.weather)
        veiled = tf.cond(cover + haze > 0, lambda: overcast(image, cover, haze, plan.seed), lambda: image)
        present = Targets(*(field[targets.labels != PADDING] for field in targets))
        return tf.ensure_shape(veiled, [size, size, 3]), view[..., 3] if masks else pad_to_bucket(present)

    def stacked(dataset: tf.data.Dataset, count: int) -> tf.data.Dataset:
        if masks:
            return dataset.batch(count, drop_remainder=True)
        padding = (tf.constant(FILL, tf.uint8), Targets(0.0, PADDING))
        return dataset.padded_batch(count, padding_values=padding, drop_remainder=True)

    options = tf.data.Options()
    options.autotune.enabled = False  # Closing a pipeline can wait a minute for the tuner's thread to wake.

    # Plans are made a stretch at a time, because tf.data can deadlock on closing if it calls back into Python.
    steps = math.ceil(VIEWS_PLANNED_AT_ONCE / (train.batch * len(share)))
    for first in itertools.count(first_step, steps):
        numbers = np.add.outer(np.arange(first, first + steps) * train.accumulate, share)
        positions = np.add.outer(numbers * train.batch, np.arange(train.batch)).ravel().tolist()
        plans = zip(*(_plan(position, order, experiment, size) for position in positions), strict=True)
        chosen = tf.data.Dataset.from_tensor_slices(_Plan(*map(np.array, plans)))
        views = chosen.map(prepare, core_count(), deterministic=True)
        yield from stacked(stacked(views, train.batch), len(share)).prefetch(2).with_options(options)


def pad_to_bucket(targets: Targets) -> Targets:
    """Pads one image's objects to the next bucket size."""
    count = tf.size(targets.labels)
    missing = tf.reduce_min(tf.where(tf.constant(_BUCKETS) >= count, _BUCKETS, _BUCKETS[-1])) - count
    boxes = tf.pad(targets.boxes, [[0, missing], [0, 0]])
    return Targets(boxes, tf.pad(targets.labels, [[0, missing]], constant_values=PADDING))


def _plan(position: int, order: Order, experiment: Experiment, size: int) -> _Plan:
    settings, seed = experiment.augment, (experiment.train.seed, position)
    chance = np.random.default_rng(seed)
    picks, windows = [order[position], Pick(_NO_SAMPLE, ANY_CLASS)], np.array([[0, 0, size, size]] * 2, np.float32)
    if chance.random() < settings.mosaic:
        axis, picks[1] = chance.integers(2), order[int(chance.integers(2**31))]
        windows[0, 2 + axis] = windows[1, axis] = round(size * chance.uniform(0.3, 0.7))
    weather = chance.random(2) * (MOST_CLOUD, MOST_HAZE) * (chance.random() < settings.weather)
    samples, labels = np.array(picks, np.int32).T
    return _Plan(samples, labels, windows, chance.random((2, DRAWS), np.float32), weather.astype(np.float32), seed)


def _joined(first: tuple[tf.Tensor, Targets], second: tuple[tf.Tensor, Targets]) -> tuple[tf.Tensor, Targets]:
    """Two panes as one view; each is black outside its window."""
    return first[0] + second[0], Targets(*(tf.concat(pair, 0) for pair in zip(first[1], second[1], strict=True)))
