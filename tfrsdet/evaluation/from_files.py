"""Gathers what a folder of Task 1 files says was found in labelled scenes."""

import logging
from pathlib import Path

from data_tools.dataset import Dataset, class_key, some_of
from data_tools.errors import InputError
from data_tools.files.names import locate_tile
from data_tools.results.tasks import read_task1
from tfrsdet.evaluation.results import Results

logger = logging.getLogger(__name__)


def file_results(source: Dataset, folder: Path) -> Results:
    """For every class of the labels: one without a file has found nothing."""
    rows = read_task1(folder)
    classes, by_scene = rows.found.classes, rows.by_scene()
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
    return Results(
        source.scenes, {indices[name]: by_scene[name] for name in by_scene if name in indices}, source.classes
    )
