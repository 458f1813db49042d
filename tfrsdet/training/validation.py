"""Scores a model in training on the validation records. They choose its threshold, but never its weights."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_tools.boxes import to_polygons
from data_tools.dataset import Scene, class_key, labels_among
from data_tools.raster.input_spec import BandSelection
from data_tools.records import reader as records
from data_tools.records.samples import Manifest
from tfrsdet.config.settings import PredictSettings
from tfrsdet.evaluation.results import Results
from tfrsdet.evaluation.scores import Scores
from tfrsdet.inference.scanner import detector_of
from tfrsdet.model_file import LOWEST_SCORE, Model, ModelInfo

SPLIT = "val"
# With fewer objects to choose it on, a class's own threshold would be noise.
OBJECTS_FOR_A_THRESHOLD = 100


def with_thresholds(info: ModelInfo, scores: Scores) -> ModelInfo:
    """The model's description with the thresholds of the best F1: over all objects, and for each common class."""
    own = {
        name: each.best_threshold
        for name, each in scores.per_class.items()
        if each.best_threshold and each.objects >= OBJECTS_FOR_A_THRESHOLD
    }
    return info.model_copy(update={"min_score": scores.best_threshold or info.min_score, "class_min_scores": own})


def validate(model: Model, folder: Path, manifest: Manifest, most: int) -> Scores | None:
    """AP on up to ``most`` evenly spread samples, each as a scene of its own; None if they hold nothing to find."""
    shards = manifest.shards_of(SPLIT)
    if not shards:
        return None
    every = math.ceil(sum(shard.samples for shard in shards) / most)
    # A sample's colours and scale are final: it is one tile, or one image to resize.
    framing = model.info.framing.model_copy(update={"colouring": BandSelection()})
    scale = 1.0 if framing.mode == "tile" else framing.size / manifest.longest_side
    info = model.info.model_copy(update={"scale": scale, "framing": framing, "predict": PredictSettings()})
    detector = detector_of(Model(info, model.weights), "tensorflow")
    scenes, found = [], []
    for record in records.read_shards([folder / shard.file for shard in shards], every).as_numpy_iterator():
        classes = tuple(manifest.classes[label] for label in record.labels)
        scene = Scene(record.scene.decode(), SPLIT, None, to_polygons(record.boxes), classes, record.difficult)
        labelled = frozenset(map(class_key, np.delete(manifest.classes, record.unlabelled)))
        scenes.append(replace(scene, ignored=to_polygons(record.ignored), labelled=labelled))
        found.append(detector.predict(record.image, LOWEST_SCORE))
    if all((scene.difficult | (labels_among(scene.classes, model.info.classes) < 0)).all() for scene in scenes):
        return None
    results = Results(scenes, dict(enumerate(found)), model.info.classes)
    return (results.made_upright() if model.info.upright else results).scores()
