"""What goes right and wrong at a threshold: the confusion matrix, the second paper's rates, angles and headings."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from data_tools.boxes import Floats, Ints, areas, from_polygons
from data_tools.dataset import Scene, labels_among
from data_tools.detections import Detections
from tfrsdet.evaluation.matching import MATCH_IOU, Matches, best_overlaps, first_claims, match
from tfrsdet.evaluation.results import Results
from tfrsdet.geometry.overlap import Outlines

# From this ratio of its sides, a label's turn by 90 degrees is no error.
SQUARE_LABELS_FROM = 0.8
# A heading is right if it is within so many degrees, which is to say on the same edge of the box.
HEADING_TOLERANCE = 45.0
# A false alarm above this IoU with a missed object of its class was meant for that object.
LOOSE_IOU = 0.1


class Cause(StrEnum):
    """Why an object was missed. The first that holds is given."""

    OTHER_CLASS = "another_class"  # A box of another class is on it.
    LOW_OVERLAP = "low_overlap"  # A box of its class overlaps it, but too little.
    LOW_SCORE = "low_score"  # A box of its class is on it, but scores under the threshold.
    NO_BOX = "no_box"


class Miss(NamedTuple):
    """An object that got no box of its class: its scene's index, its class and its [4, 2] corners.

    Attributes:
        given: The class of the box that explains the miss, or -1 if there is none.
        score: Of that box, or 0.
        iou: With that box, or 0.
    """

    scene: int
    label: int
    polygon: Floats
    cause: Cause
    given: int
    score: float
    iou: float


class FalseAlarm(NamedTuple):
    """A false positive: its scene's index, its class, its [4, 2] corners and its score."""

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
        misses: The objects with no such box, the largest first.
        false_alarms: The boxes with no such object, the most confident first.
    """

    thresholds: dict[str, float]
    classes: tuple[str, ...]
    confusion: Ints
    angle_errors: Floats
    headings: dict[str, float]
    misses: list[Miss]
    false_alarms: list[FalseAlarm]

    def causes(self) -> dict[str, dict[str, int]]:
        """For each class, how many of its objects were missed for each cause."""
        counts = {name: {cause.value: 0 for cause in Cause} for name in self.classes}
        for miss in self.misses:
            counts[self.classes[miss.label]][miss.cause] += 1
        return counts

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
    """At a lowest score, for all classes or for each. A box is right exactly if average precision counts it so."""
    classes = tuple(results.classes)
    if isinstance(threshold, Mapping):
        least_scores = np.array(list(threshold.values()))[labels_among(classes, list(threshold))]
    else:
        least_scores = np.full(len(classes), threshold)
    with_heading, right_heading = np.zeros((2, len(classes)), np.int64)
    confusion, errors, misses, alarms = np.zeros((len(classes) + 1,) * 2, np.int64), [], [], []
    for index, scene in enumerate(results.scenes):
        found = results.found.get(index, Detections.joined([], ()))
        truths, matches = labels_among(scene.classes, classes), match(scene, found, classes)
        true, false = matches.outcomes(MATCH_IOU)
        kept = matches.scores >= least_scores[matches.labels]
        right, wrong, weak = matches.take(true & kept), matches.take(false & kept), matches.take(true & ~kept)

        np.add.at(confusion, (right.labels, right.labels), 1)
        boxes = found[right.detections]
        errors.append(angle_errors(boxes.boxes, from_polygons(scene.polygons[right.objects])))
        turns = np.abs((boxes.headings - scene.headings[right.objects] + 180) % 360 - 180)
        np.add.at(with_heading, right.labels, np.isfinite(turns))
        np.add.at(right_heading, right.labels, turns <= HEADING_TOLERANCE)

        missed = np.setdiff1d(np.flatnonzero((truths >= 0) & ~scene.difficult), right.objects)
        np.add.at(confusion[-1], wrong.labels, 1)
        for miss in _explain(index, scene, truths, missed, found, wrong, weak):
            misses.append(miss)
            if miss.cause is Cause.OTHER_CLASS:
                confusion[miss.label, miss.given] += 1
                confusion[-1, miss.given] -= 1
            else:
                confusion[miss.label, -1] += 1
        each_wrong = zip(wrong.labels.tolist(), found.polygons[wrong.detections], wrong.scores.tolist(), strict=True)
        alarms += [FalseAlarm(index, *fields) for fields in each_wrong]
    sizes = areas(np.reshape([miss.polygon for miss in misses], (-1, 4, 2)))
    misses = [misses[n] for n in np.argsort(-sizes, kind="stable")]
    alarms.sort(key=lambda alarm: -alarm.score)
    headings = {name: float(right_heading[n] / with_heading[n]) for n, name in enumerate(classes) if with_heading[n]}
    thresholds = dict(zip(classes, least_scores.tolist(), strict=True))
    return Mistakes(thresholds, classes, confusion, np.concatenate(errors), headings, misses, alarms)


def _explain(
    index: int, scene: Scene, truths: Ints, missed: Ints, found: Detections, wrong: Matches, weak: Matches
) -> list[Miss]:
    """Why each of a scene's ``missed`` objects was missed.

    Args:
        truths: The label of each of the scene's objects.
        wrong: The false positives that reach the threshold.
        weak: The true positives that do not.
    """
    objects, strays = scene.polygons[missed], wrong.take(wrong.objects < 0)
    polygons = found.polygons[strays.detections]
    # Boxes that are on no object of their own class are matched again, to the missed objects of any class.
    claimed, ious = best_overlaps(Outlines(polygons), Outlines(objects), MATCH_IOU)
    first = first_claims(claimed)
    confused = strays.take(first)._replace(objects=missed[claimed[first]], ious=ious[first])
    nearest, ious = best_overlaps(Outlines(objects, truths[missed]), Outlines(polygons, strays.labels), LOOSE_IOU)
    near = nearest >= 0
    loose = strays.take(nearest[near])._replace(objects=missed[near], ious=ious[near])

    reasons: dict[int, tuple[Cause, int, float, float]] = {}
    for cause, boxes in ((Cause.OTHER_CLASS, confused), (Cause.LOW_OVERLAP, loose), (Cause.LOW_SCORE, weak)):
        columns = (field.tolist() for field in (boxes.objects, boxes.labels, boxes.scores, boxes.ious))
        for target, label, score, iou in zip(*columns, strict=True):
            reasons.setdefault(target, (cause, label, score, iou))
    no_box = Cause.NO_BOX, -1, 0.0, 0.0
    return [Miss(index, int(truths[n]), scene.polygons[n], *reasons.get(n, no_box)) for n in missed.tolist()]


def angle_errors(boxes: Floats, truths: Floats) -> Floats:
    """The smallest turn in degrees from each of [n, 5] boxes to its true box."""
    period = np.where(truths[:, 3] >= SQUARE_LABELS_FROM * truths[:, 2], 90, 180)
    return np.asarray(np.abs((boxes[:, 4] - truths[:, 4] + period / 2) % period - period / 2))
