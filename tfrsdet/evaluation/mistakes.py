"""What goes right and wrong at a threshold: the confusion matrix, the second paper's rates, angles and headings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.boxes import Floats, Ints, from_polygons
from data_tools.dataset import labels_among
from data_tools.detections import Detections
from tfrsdet.evaluation.results import Results
from tfrsdet.evaluation.scores import IOU_THRESHOLDS, is_unlabelled
from tfrsdet.geometry.overlap import Outlines

# From this ratio of its sides, a label's turn by 90 degrees is no error.
SQUARE_LABELS_FROM = 0.8
# A heading is right if it is within so many degrees, which is to say on the same edge of the box.
HEADING_TOLERANCE = 45.0


class Case(NamedTuple):
    """A missed object or a false alarm: its scene's index, class and corners.

    ``score`` is the alarm's own, or that of the best detection of the missed object's class that lay on it.
    """

    scene: int
    label: int
    polygon: Floats
    score: float


class Rates(NamedTuple):
    """The second paper's figures for a class.

    Attributes:
        found: The share of its objects that got a box, of whatever class.
        completeness: The share that got a box of their own class.
        accuracy: The precision of its boxes, once every class is weighted as if all had as many objects.
    """

    found: float
    completeness: float
    accuracy: float


@dataclass(frozen=True)
class Mistakes:
    """The outcome of every object and detection.

    Attributes:
        thresholds: The lowest score that counts, for each class.
        confusion: Counts by true and by given class. The last row is false alarms, and the last column misses.
        angle_errors: In degrees, of each object that got a box of its own class.
        headings: For each class that has them, the share of those objects whose heading is right.
        misses: The objects with no such box, those furthest from being found first.
        false_alarms: The boxes with no such object, the most confident first.
    """

    thresholds: dict[str, float]
    classes: tuple[str, ...]
    confusion: Ints
    angle_errors: Floats
    headings: dict[str, float]
    misses: list[Case]
    false_alarms: list[Case]

    def rates(self) -> dict[str, Rates]:
        """Of each class that has objects. A false alarm weighs as much as an object of the class that it was given."""
        counts = self.confusion[:-1].sum(1)
        shares = self.confusion[:-1] / np.maximum(counts, 1)[:, None]
        given = shares[:, :-1].sum(0) + self.confusion[-1, :-1] / np.maximum(counts, 1)
        return {
            name: Rates(float(1 - shares[n, -1]), float(shares[n, n]), float(shares[n, n] / (given[n] or 1)))
            for n, name in enumerate(self.classes)
            if counts[n]
        }


def pixel_rates(pixels: Ints, classes: tuple[str, ...]) -> dict[str, dict[str, float]]:
    """Completeness and class-balanced accuracy, from counts of pixels by true and by given class."""
    shares = pixels / np.maximum(pixels.sum(1, keepdims=True), 1)
    return {
        name: {"completeness": float(shares[n, n]), "accuracy": float(shares[n, n] / (shares[:, n].sum() or 1))}
        for n, name in enumerate(("background", *classes))
    }


def find_mistakes(results: Results, threshold: float | Mapping[str, float]) -> Mistakes:
    """Pairs boxes with objects one to one above IoU 0.5: those of one class first, and the best scores first."""
    classes = tuple(results.classes)
    thresholds = dict.fromkeys(classes, 0.0 if isinstance(threshold, Mapping) else threshold)
    if isinstance(threshold, Mapping):
        own = labels_among(classes, list(threshold))
        thresholds = {name: list(threshold.values())[index] for name, index in zip(classes, own, strict=True)}
    least_scores = np.array(list(thresholds.values()))
    with_heading, right_heading = np.zeros((2, len(classes)), np.int64)
    confusion, errors, misses, alarms = np.zeros((len(classes) + 1,) * 2, np.int64), [], [], []
    for index, scene in enumerate(results.scenes):
        scene = scene.keeping(labels_among(scene.classes, classes) >= 0)
        found = results.found.get(index, Detections.joined([], ()))
        found = found[labels_among(found.names, classes) >= 0]
        truths, labels = labels_among(scene.classes, classes), labels_among(found.names, classes)
        boxes, objects = _overlapping(found.polygons, scene.polygons)
        alike = labels[boxes] == truths[objects]
        kept = found.scores >= least_scores[labels]
        nearest_miss = np.zeros(len(truths))
        np.maximum.at(nearest_miss, objects[alike], found.scores[boxes[alike]])

        box_of, object_of = np.full(len(truths), -1), np.full(len(labels), -1)
        for pair in np.lexsort((-found.scores[boxes], ~alike)):
            box, target = boxes[pair], objects[pair]
            free = box_of[target] < 0 or scene.difficult[target]
            if kept[box] and object_of[box] < 0 and free:
                box_of[target], object_of[box] = box, target

        given, true = np.append(labels, -1)[box_of], np.append(truths, -1)[object_of]
        counted = (
            kept & ~np.append(scene.difficult, False)[object_of] & ((object_of >= 0) | ~is_unlabelled(scene, found))
        )
        np.add.at(confusion, (truths[~scene.difficult], given[~scene.difficult]), 1)
        np.add.at(confusion, (-1, labels[counted & (object_of < 0)]), 1)
        right, missed = (np.flatnonzero(~scene.difficult & mask) for mask in (given == truths, given != truths))
        errors.append(angle_errors(found.boxes[box_of[right]], from_polygons(scene.polygons[right])))
        turns = np.abs((found.headings[box_of[right]] - scene.headings[right] + 180) % 360 - 180)
        np.add.at(with_heading, truths[right], np.isfinite(turns))
        np.add.at(right_heading, truths[right], turns <= HEADING_TOLERANCE)
        misses += [Case(index, truths[n], scene.polygons[n], nearest_miss[n]) for n in missed]
        alarms += [
            Case(index, labels[n], found.polygons[n], found.scores[n])
            for n in np.flatnonzero(counted & (true != labels))
        ]
    misses.sort(key=lambda case: (case.score, -shapely.Polygon(case.polygon).area))
    alarms.sort(key=lambda case: -case.score)
    headings = {name: float(right_heading[n] / with_heading[n]) for n, name in enumerate(classes) if with_heading[n]}
    return Mistakes(thresholds, classes, confusion, np.concatenate(errors), headings, misses, alarms)


def angle_errors(boxes: Floats, truths: Floats) -> Floats:
    """The smallest turn in degrees from each of [n, 5] boxes to its true box."""
    period = np.where(truths[:, 3] >= SQUARE_LABELS_FROM * truths[:, 2], 90, 180)
    return np.asarray(np.abs((boxes[:, 4] - truths[:, 4] + period / 2) % period - period / 2))


def _overlapping(first: Floats, second: Floats) -> tuple[Ints, Ints]:
    """The indices of the pairs of polygons above IoU 0.5, the closest first."""
    outlines, others = Outlines(first), Outlines(second)
    rows, columns = outlines.near(others)
    ious = outlines.iou(rows, others, columns, IOU_THRESHOLDS[0])
    order = np.argsort(-ious)[: (ious > IOU_THRESHOLDS[0]).sum()]
    return rows[order], columns[order]
