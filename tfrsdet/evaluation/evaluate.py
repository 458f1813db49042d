"""Scores a model, or a folder of Task 1 files, on labelled scenes."""

import logging
from pathlib import Path

from data_tools.detections import Detections
from data_tools.errors import InputError, raise_all
from data_tools.formats.tasks import read_task1
from data_tools.inspection import check_stated_size
from data_tools.scenes import Source, class_key, some_of
from data_tools.workers import Workers
from tfrsdet.evaluation.scores import Scores, score
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.scaling import Search
from tfrsdet.inference.tile_results import locate_tile
from tfrsdet.models.stored import LOWEST_SCORE

logger = logging.getLogger(__name__)


def evaluate_model(source: Source, detector: Detector, search: Search) -> Scores:
    """Scores the classes that both the model and the labels have, on every scene."""
    known = {class_key(name) for name in detector.classes}
    classes = [name for name in source.classes if class_key(name) in known]
    if not classes:
        raise InputError(f"the model finds {some_of(detector.classes)}, but the labels have {some_of(source.classes)}")
    if unknown := [name for name in source.classes if name not in classes]:
        logger.warning(f"not scored, because the model does not have these classes: {some_of(unknown)}")
    if missing := [scene.name for scene in source.scenes if scene.image is None]:
        raise InputError(f"the images of {len(missing)} scenes are missing: {some_of(missing)}; see --images")
    search.tiling(detector.info)

    def detect(index: int) -> Detections:
        scene = source.scenes[index]
        with detector.open(scene.image or Path(), search) as raster:
            check_stated_size(scene, raster)
            return detector.search(raster, search, LOWEST_SCORE, show_progress=True)

    results = dict(Workers().run(detect, range(len(source.scenes))))
    raise_all([result for result in results.values() if isinstance(result, InputError)], "Nothing was scored.")
    return score(source.scenes, {i: found for i, found in results.items() if isinstance(found, Detections)}, classes)


def evaluate_files(source: Source, folder: Path) -> Scores:
    """Scores every class of the labels: one without a file has found nothing."""
    classes, by_scene = read_task1(folder)
    indices = {scene.name: index for index, scene in enumerate(source.scenes)}
    strays = [name for name in by_scene if name not in indices]
    if strays and len(strays) == len(by_scene):
        advice = "they are tiles: run tfrsdet merge first" if locate_tile(strays[0]) else "check --split"
        raise InputError(f"{folder}: none of its scenes ({some_of(strays[:3])}) is among the labelled ones; {advice}")
    found_keys, labelled_keys = ({class_key(name) for name in names} for names in (classes, source.classes))
    if not found_keys & labelled_keys:
        raise InputError(f"{folder}: unknown classes {some_of(classes)}; the labels have {some_of(source.classes)}")
    notes = {
        "scenes that are not among the labelled ones are ignored": strays,
        "classes that the labels lack are ignored": [name for name in classes if class_key(name) not in labelled_keys],
        "classes with no file score 0": [name for name in source.classes if class_key(name) not in found_keys],
    }
    for kind, names in notes.items():
        if names:
            logger.warning(f"{folder}: {kind}: {some_of(names)}")
    return score(source.scenes, {indices[name]: by_scene[name] for name in by_scene if name in indices}, source.classes)
