"""Builders of the boxes, rasters and networks that several test modules use."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
import shapely
import tensorflow as tf
from rasterio.transform import from_origin

from data_tools.boxes import from_polygons, to_polygons
from data_tools.dataset import Scene
from data_tools.detections import Detections
from data_tools.synthetic import CLASSES, draw_scene
from tfrsdet.config.experiment_files import load_experiment, parse_overrides
from tfrsdet.models.targets import Targets, Truth
from tfrsdet.training.pipeline import pad_to_bucket

UTM = {"crs": "EPSG:32631", "transform": from_origin(500_000, 5_700_000, 0.5, 0.5)}

# For a model whose network is never run. Older releases of safetensors cannot store no array at all.
NO_WEIGHTS = {"unused": np.zeros(1)}
# As a full GPU reports itself.
OUT_OF_MEMORY = [
    tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"),
    tf.errors.InternalError(None, None, "Failed copying input tensor: Dst tensor is not initialized."),
    tf.errors.NotFoundError(None, None, "No algorithm worked!  Error messages:"),
    tf.errors.InternalError(None, None, "Autotuning failed for HLO: %custom-call"),
]


def random_boxes(seed, count, extent=200.0, longest=80.0):
    random = np.random.default_rng(seed)
    lengths = random.uniform(4, longest, count)
    widths = lengths * random.uniform(0.1, 0.95, count)
    return np.column_stack([random.uniform(0, extent, (count, 2)), lengths, widths, random.uniform(-90, 90, count)])


def pointing(rows):
    """The corners of (cx, cy, length along the heading, breadth, heading) rows, clockwise from the front's left end."""
    x, y, length, breadth, heading = np.array(rows, float).T[..., None]
    corners = length * [1, 1, -1, -1] / 2 + 1j * breadth * [-1, 1, 1, -1] / 2
    points = x + 1j * y + corners * np.exp(1j * np.radians(heading))
    return np.stack([points.real, points.imag], -1)


def turn_between(first, second):
    """In degrees, from 0 to 180."""
    return np.abs((np.subtract(first, second) + 180) % 360 - 180)


def plain_iou(first, second):
    """Of two corner arrays, with nothing but Shapely."""
    first, second = shapely.Polygon(first), shapely.Polygon(second)
    return first.intersection(second).area / first.union(second).area


def detections(boxes, scores, labels=None, classes=("a", "b", "c")):
    labels = np.zeros(len(scores), int) if labels is None else np.array(labels)
    return Detections(to_polygons(boxes), np.array(scores, float), labels, classes)


def scene_of(boxes, difficult=None, classes=None, **fields):
    polygons = to_polygons(boxes)
    difficult = np.zeros(len(polygons), bool) if difficult is None else np.array(difficult, bool)
    return Scene("scene", "val", None, polygons, tuple(classes or "a" * len(polygons)), difficult, **fields)


def labelled_picture(image, boxes, classes=None, **fields):
    """A training scene."""
    return replace(scene_of(boxes, None, classes, **fields), name=image.stem, split="train", image=image)


def write_raster(path, pixels, driver="GTiff", **profile):
    """Writes [height, width] or [height, width, bands] pixels."""
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", driver, *bands.shape[:0:-1], len(bands), dtype=bands.dtype, **profile) as file:
        file.write(bands)
    return path


def write_picture(path, width=100, height=100):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    return write_raster(path, pixels, {".png": "PNG", ".jpg": "JPEG", ".bmp": "BMP"}.get(path.suffix.lower(), "GTiff"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def tiny_experiment(*overrides):
    narrow = ["network.width=16", "network.subnet_depth=1", "train.batch=2", "augment.crop=64"]
    return load_experiment("demo", parse_overrides([*narrow, *overrides]))


def drawn_batch(count, side):
    images, scenes = zip(*(draw_scene(seed, side, side) for seed in range(count)), strict=True)
    labels = [tf.constant([CLASSES.index(name) for name in scene.classes]) for scene in scenes]
    boxes = [tf.constant(from_polygons(scene.polygons), tf.float32) for scene in scenes]
    targets = [pad_to_bucket(Targets(*pair, pair[0][:, 4] * np.nan)) for pair in zip(boxes, labels, strict=True)]
    batch = Targets(*(tf.stack(field)[None] for field in zip(*targets, strict=True)))
    return tf.stack(images)[None], Truth(batch, tf.ones([1, count, len(CLASSES)], tf.bool)), scenes


def truth_of(boxes, labels, headings=None, labelled=(True, True)):
    """Of a batch of one image."""
    headings = np.full(len(labels), np.nan) if headings is None else headings
    boxes, headings = (tf.constant(values, tf.float32) for values in (np.reshape(boxes, (-1, 5)), headings))
    padded = pad_to_bucket(Targets(boxes, tf.constant(labels, tf.int32), headings))
    return Truth(Targets(*(field[None] for field in padded)), tf.constant([labelled]))
