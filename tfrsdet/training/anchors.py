"""The second paper's YOLOAnchors: k-means on the sizes of horizontal boxes, with the distance 1 - IoU."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_tools.boxes import Floats, Ints
from data_tools.dataset import Dataset
from data_tools.errors import InputError
from data_tools.raster.reading import Raster
from tfrsdet.config.settings import Experiment

YOLO_ANCHORS = 5
_STARTS, _MOST_ROUNDS, _MOST_SIZES = 8, 100, 20_000


class Clusters(NamedTuple):
    """[k, 2] anchors from small to large, the [n] index of each size's best one, and their mean IoU."""

    anchors: Floats
    nearest: Ints
    mean_iou: float


def horizontal_sizes(polygons: Floats) -> Floats:
    """[n, 4, 2] corners -> [n, 2] widths and heights."""
    return np.asarray(np.ptp(polygons, 1))


def source_sizes(source: Dataset, experiment: Experiment) -> Floats:
    """The horizontal sizes of the training scenes' objects, at the scales that an experiment sees them."""
    sizes, data = [np.empty((0, 2))], experiment.data
    for scene in source.in_split(experiment.train.splits[0]).scenes:
        scales = data.scales
        if data.mode == "resize":
            with Raster(scene.image or Path(scene.name)) as raster:
                scales = (data.size / max(raster.size),)
        sizes += [horizontal_sizes(scene.polygons) * scale for scale in scales]
    return np.concatenate(sizes)


def size_iou(sizes: Floats, anchors: Floats) -> Floats:
    """The [n, k] IoU of boxes that share a centre."""
    shared = np.minimum(sizes[:, None], anchors).prod(2)
    return np.asarray(shared / (sizes.prod(1)[:, None] + anchors.prod(1) - shared))


def cluster(sizes: Floats, count: int, seed: int = 0) -> Clusters:
    """The best of a few runs from k-means++ starts, rounded to a tenth of a pixel."""
    distinct = len(np.unique(sizes, axis=0))
    if distinct < count:
        raise InputError(f"{count} anchors need as many boxes of different sizes, but the training data has {distinct}")
    rng = np.random.default_rng(seed)
    sample = rng.permutation(sizes)[:_MOST_SIZES]
    runs = [_k_means(sample, count, rng) for _ in range(_STARTS)]
    best = max(runs, key=lambda anchors: size_iou(sample, anchors).max(1).mean())
    anchors = np.maximum(best[np.argsort(best.prod(1))].round(1), 0.1)
    ious = size_iou(sizes, anchors)
    return Clusters(anchors, ious.argmax(1), float(ious.max(1).mean()))


def _k_means(sizes: Floats, count: int, rng: np.random.Generator) -> Floats:
    anchors = rng.choice(sizes, 1)
    while len(anchors) < count:
        weights = (1 - size_iou(sizes, anchors).max(1)) ** 2 + 1e-30
        anchors = np.vstack([anchors, rng.choice(sizes, p=weights / weights.sum())])
    for _ in range(_MOST_ROUNDS):
        nearest = size_iou(sizes, anchors).argmax(1)
        moved = np.array([sizes[nearest == k].mean(0) if k in nearest else anchors[k] for k in range(count)])
        if np.allclose(moved, anchors):
            break
        anchors = moved
    return anchors
