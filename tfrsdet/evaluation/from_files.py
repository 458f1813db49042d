"""Sets the detections that were read from files beside the labels."""

import logging
from collections.abc import Collection
from pathlib import Path

from data_tools.dataset import Dataset, class_key, some_of
from data_tools.errors import InputError
from data_tools.files.names import locate_tile
from data_tools.results.readers.gathering import HORIZONTAL_ONLY, Gathering
from tfrsdet.evaluation.renaming import renamed
from tfrsdet.evaluation.results import Results

# Files whose lowest score is above this were cut off at a threshold, which shortens their precision-recall curves.
_CUT_OFF_ABOVE = 0.15

logger = logging.getLogger(__name__)


def file_results(source: Dataset, path: Path, read: Gathering, ignore: Collection[str], upright: bool) -> Results:
    """For every class of the labels: one that the files lack has found nothing.

    Args:
        ignore: Classes that the files may have although the labels do not.
        upright: Whether horizontal boxes are to be scored, so that files of those are not suspect.
    """
    found, strays = read.found(), list(read.strays)
    if strays and not found:
        advice = "they are tiles: run tfrsdet merge first" if locate_tile(strays[0]) else "check --split"
        raise InputError(f"{path}: none of its scenes ({some_of(strays[:3])}) is among the labelled ones; {advice}")
    classes = list(dict.fromkeys(map(source.renaming.of_detected, read.classes)))
    found_keys, labelled_keys = ({class_key(name) for name in names} for names in (classes, source.classes))
    if classes and not found_keys & labelled_keys:
        raise InputError(
            f"{path}: unknown classes {some_of(classes)}; the labels have {some_of(source.classes)}; "
            "match them with --rename"
        )
    expected = labelled_keys | set(map(class_key, ignore))
    notes = read.notes
    notes["scenes that are not among the labelled ones are ignored"] += strays
    notes["classes that the labels lack are ignored"] += [name for name in classes if class_key(name) not in expected]
    notes["classes with no detection score 0"] += [name for name in source.classes if class_key(name) not in found_keys]
    if upright:
        notes.pop(HORIZONTAL_ONLY, None)
    for line in notes.lines():
        logger.warning(f"{path}: {line}")
    if (lowest := min((each.scores.min() for each in found.values() if len(each)), default=0)) > _CUT_OFF_ABOVE:
        logger.info(f"No detection scores under {lowest:.2g}. AP is usually given down to 0.01, and is then higher.")
    return Results(source.scenes, {n: renamed(each, source.renaming) for n, each in found.items()}, source.classes)
