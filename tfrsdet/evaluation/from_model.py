"""Gathers what a model finds in labelled scenes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_tools.boxes import Ints, Pixels
from data_tools.dataset import Dataset, Scene, class_key, labels_among, some_of
from data_tools.detections import Detections
from data_tools.errors import InputError, raise_all
from data_tools.inspection import check_stated_size
from data_tools.parallel import Workers
from data_tools.raster.reading import Raster
from data_tools.raster.similarity import KnownImages
from data_tools.records.labelling import class_mask
from tfrsdet.evaluation.renaming import renamed
from tfrsdet.evaluation.results import Results
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.scaling import PredictOptions
from tfrsdet.model_file import LOWEST_SCORE

logger = logging.getLogger(__name__)


def model_results(
    source: Dataset,
    detector: Detector,
    search: PredictOptions,
    alter: Callable[[Raster, int], Raster] | None = None,
    floor: float = LOWEST_SCORE,
) -> Results:
    """For the classes that both the model and the labels have. A model of upright boxes gets upright labels.

    Args:
        alter: Changes the image of the scene with an index before it is searched. Scenes then come one at a time.
        floor: The lowest score to keep.
    """
    detected = [source.renaming.of_detected(name) for name in detector.classes]
    known = set(map(class_key, detected))
    classes = [name for name in source.classes if class_key(name) in known]
    if not classes:
        raise InputError(
            f"the model finds {some_of(detector.classes)}, but the labels have {some_of(source.classes)}; "
            "match them with --rename"
        )
    if unknown := [name for name in source.classes if name not in classes]:
        logger.warning(f"not scored, because the model does not have these classes: {some_of(unknown)}")
    if missing := [scene.name for scene in source.scenes if scene.image is None]:
        raise InputError(f"the images of {len(missing)} scenes are missing: {some_of(missing)}; see --images")
    search.tiling(detector.info)

    trained_on, seen = KnownImages(detector.info.trained_on), []
    pixels = np.zeros((len(classes) + 1,) * 2, np.int64)

    def detect(index: int) -> Detections:
        scene = source.scenes[index]
        with detector.open(scene.image or Path(), search, scene.cutout) as raster:
            check_stated_size(scene, raster)
            if not scene.held_out and (match := trained_on.nearest(raster)):
                name = detector.info.scene_names.get(match)
                seen.append(f"{scene.name} (like {name})" if name else scene.name)
            found = detector.search(alter(raster, index) if alter else raster, search, floor, show_progress=True)
        if found.class_map is not None:
            pixels[:] += _count_pixels(scene, found.class_map, labels_among(detected, classes), classes)
        return renamed(replace(found, class_map=None), source.renaming)

    indices = range(len(source.scenes))
    if alter:
        outcomes = dict(Workers().run(detect, indices))
    else:
        outcomes = dict(sorted(detector.each_scene(detect, indices, lambda index: source.scenes[index].image)))
    raise_all([outcome for outcome in outcomes.values() if isinstance(outcome, InputError)], "Nothing was scored.")
    if seen:
        logger.warning(
            f"{len(seen)} of these {len(source.scenes)} images look like ones that the model was trained on, "
            f"so its scores may be too good: {some_of(sorted(seen))}"
        )
    found = {index: outcome for index, outcome in outcomes.items() if isinstance(outcome, Detections)}
    results = Results(source.scenes, found, classes, pixels if pixels.any() else None, len(seen))
    return results.made_upright() if detector.info.upright else results


def _count_pixels(scene: Scene, class_map: Pixels, labels: Ints, classes: list[str]) -> Ints:
    """By true and by given class. ``labels`` are those of the model's classes; any other class is background."""
    truth = class_mask(scene.shapes, labels_among(scene.classes, classes), class_map.shape)
    given = np.append(0, labels + 1).astype(np.uint8)[class_map]
    if scene.area is not None:
        labelled = class_mask(np.array([scene.area]), np.zeros(1, np.int64), class_map.shape) > 0
        truth, given = truth[labelled], given[labelled]
    side = len(classes) + 1
    return np.array([np.bincount(given[truth == value], minlength=side) for value in range(side)])
