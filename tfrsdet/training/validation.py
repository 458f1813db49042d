"""Scores a model in training on the validation records. They choose its threshold, but never its weights."""

import math
from pathlib import Path

from data_tools import records
from data_tools.boxes import to_polygons
from data_tools.framing import Colouring
from data_tools.samples import Manifest
from data_tools.scenes import Scene, labels_among
from tfrsdet.evaluation.results import Results
from tfrsdet.evaluation.scores import Scores
from tfrsdet.inference.scanner import detector_of
from tfrsdet.models.stored import LOWEST_SCORE, Model

SPLIT = "val"


def validate(model: Model, folder: Path, manifest: Manifest, most: int) -> Scores | None:
    """AP on up to ``most`` evenly spread samples, each as a scene of its own; None if they hold nothing to find."""
    shards = manifest.shards_of(SPLIT)
    if not shards:
        return None
    every = math.ceil(sum(shard.samples for shard in shards) / most)
    # A sample's colours and scale are final: it is one tile, or one image to resize.
    framing = model.info.framing.model_copy(update={"colouring": Colouring()})
    scale = 1.0 if framing.mode == "tile" else framing.size / manifest.longest_side
    detector = detector_of(
        Model(model.info.model_copy(update={"scale": scale, "framing": framing}), model.weights), "tensorflow"
    )
    scenes, found = [], []
    for record in records.read_shards([folder / shard.file for shard in shards], every).as_numpy_iterator():
        classes = tuple(manifest.classes[label] for label in record.labels)
        scenes.append(Scene(record.scene.decode(), SPLIT, None, to_polygons(record.boxes), classes, record.difficult))
        found.append(detector.predict(record.image, LOWEST_SCORE))
    if all((scene.difficult | (labels_among(scene.classes, model.info.classes) < 0)).all() for scene in scenes):
        return None
    results = Results(scenes, dict(enumerate(found)), model.info.classes)
    return (results.made_upright() if model.info.upright else results).scores()
