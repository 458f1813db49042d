"""Renames and merges the classes of detections, as was done to the labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from data_tools.dataset import Renaming
from data_tools.detections import Detections
from tfrsdet.evaluation.matching import MATCH_IOU
from tfrsdet.geometry.nms import leaders_of
from tfrsdet.geometry.overlap import Outlines


def renamed(found: Detections, renaming: Renaming) -> Detections:
    """Where classes are merged, an object that had a box of each keeps only the better one."""
    names = [renaming.of_detected(name) for name in found.classes]
    if tuple(names) == found.classes:
        return found
    classes = tuple(dict.fromkeys(names))
    labels = np.array([classes.index(name) for name in names])[found.labels]
    without_heading = {new for old, new in zip(found.classes, names, strict=True) if old not in found.heading_classes}
    with_heading = tuple(name for name in classes if name not in without_heading)
    result = replace(found, labels=labels, classes=classes, heading_classes=with_heading)
    if len(classes) == len(names):
        return result
    # Two boxes that were of one class before stay, and the worse is a false positive, as it would have been.
    leaders = leaders_of(Outlines(found.polygons, labels), found.scores, MATCH_IOU)
    return result[found.labels[leaders] == found.labels]


def renamed_thresholds(thresholds: Mapping[str, float], renaming: Renaming) -> dict[str, float]:
    """A merged class has the lowest threshold of its parts."""
    highest_first = sorted(thresholds.items(), key=lambda item: -item[1])
    return {renaming.of_detected(name): threshold for name, threshold in highest_first}
