"""The best mAP that tiling allows: true boxes through tiling, box and CSL coding, NMS, merging and scoring.

python -m benchmarks.ceiling DOTA/val
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf

from data_tools.boxes import Floats, to_polygons
from data_tools.dataset import Dataset, Scene
from data_tools.detections import Detections
from data_tools.formats.sources import read_sources
from data_tools.raster.tiles import Grid, ObjectCutter
from tfrsdet.config.experiment_files import load_experiment
from tfrsdet.config.settings import Experiment, RotatedSettings
from tfrsdet.evaluation.scores import Scores, score
from tfrsdet.geometry.nms import suppress
from tfrsdet.inference.seams import TileDetections, merge_tiles
from tfrsdet.ops import csl
from tfrsdet.ops.coding import Priors, decode_boxes, encode_boxes, prior_shapes

STRIDE = 8


def through_coding(boxes: Floats, experiment: Experiment) -> Floats:
    """Boxes as a perfect network would give them, from the cell under each centre."""
    truths, shape = tf.constant(boxes, tf.float32), prior_shapes(RotatedSettings())[0]
    centres = (tf.floor(truths[:, :2] / STRIDE) + 0.5) * STRIDE
    priors = Priors(centres, STRIDE * tf.constant(shape.unit), STRIDE * tf.constant(shape.sides))
    labels = csl.square_aware_labels(truths, experiment.network.csl_radius, experiment.network.csl_window)
    angles = csl.decode_angles(tf.math.log(labels + 1e-6) - tf.math.log(1 - labels + 1e-6))
    return np.asarray(decode_boxes(encode_boxes(truths, priors), angles, priors), np.float64)


def through_tiles(scene: Scene, classes: tuple[str, ...], experiment: Experiment, seed: int) -> Detections:
    """A scene's objects, each piece with a random score, so that a cut piece often outranks the whole."""
    width, height = np.ceil(scene.polygons.max((0, 1), initial=1)).astype(int).tolist()
    grid = Grid((width, height), experiment.data.size, experiment.data.overlap)
    cutter, random = ObjectCutter(scene.polygons, grid.size), np.random.default_rng(seed)
    labels = np.array([classes.index(name) for name in scene.classes], np.int64)
    windows = [grid.window(x, y) for y in grid.starts(1) for x in grid.starts(0)]
    pieces = [cutter.within(window) for window in windows]
    coded = through_coding(np.concatenate([each.boxes for each in pieces]), experiment)
    tiles = []
    for window, each, boxes in zip(
        windows, pieces, np.split(coded, np.cumsum([len(p.boxes) for p in pieces])), strict=False
    ):
        found = Detections(to_polygons(boxes), random.uniform(0.5, 1, len(boxes)), labels[each.indices], classes)
        tiles.append(TileDetections(window, suppress(found, experiment.network.nms_iou).moved(offset=window[:2])))
    return merge_tiles(tiles, grid.size, classes, experiment.network.nms_iou)


def ceiling(source: Dataset, experiment: Experiment) -> Scores:
    """The scores of a perfect network. Images are not needed: a scene ends where its last object does."""
    found = {
        index: through_tiles(scene, source.classes, experiment, index) for index, scene in enumerate(source.scenes)
    }
    return score(source.scenes, found, source.classes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    scores = ceiling(read_sources([parser.parse_args().labels]), load_experiment("dota"))
    for name, each in scores.per_class.items():
        print(f"{name:20} {100 * each.ap_voc12:6.2f}")
    print(f"mAP50 (VOC12) {100 * scores.map_voc12:.2f}, mAP50:95 {100 * scores.map_50_95:.2f}")
