"""Average precision, computed as DOTA's official devkit does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from data_tools.boxes import Bools, Floats
from data_tools.dataset import Scene, labels_among
from data_tools.detections import Detections
from data_tools.errors import InputError
from tfrsdet.evaluation.matching import MATCH_IOU, Matches, match

IOU_THRESHOLDS = np.linspace(MATCH_IOU, 0.95, 10).round(2)
# With its rounding errors, as in the devkit: a recall of exactly 0.3 does not reach the fourth.
VOC07_RECALLS = np.arange(0, 1.1, 0.1)


@dataclass(frozen=True)
class ClassScores:
    """One class: its objects that are not difficult, its detections, AP at IoU 0.5, and VOC12 AP over 0.5 to 0.95.

    Attributes:
        best_threshold: The lowest score to keep for the class's best F1; None if nothing was found.
    """

    objects: int
    detections: int
    ap_voc07: float
    ap_voc12: float
    ap_50_95: float
    best_threshold: float | None


@dataclass(frozen=True)
class Scores:
    """The means over the classes that have objects to find, and each of those classes.

    Attributes:
        best_threshold: The lowest score to keep for the best F1 over all objects; None if nothing was found.
    """

    images: int
    map_voc07: float
    map_voc12: float
    map_50_95: float
    per_class: dict[str, ClassScores]
    best_f1: float
    best_threshold: float | None


class Curve(NamedTuple):
    """Down a class's ranked detections: the score, whether it is right, and the recall and precision so far."""

    scores: Floats
    right: Bools
    recall: Floats
    precision: Floats


def score(scenes: Sequence[Scene], detections: Mapping[int, Detections], classes: Sequence[str]) -> Scores:
    """Scores the detections of each scene, by its index. Other classes than ``classes`` are left out."""
    per_class, at_half = {}, []
    for name, (count, ranked) in _rank(scenes, detections, classes).items():
        curves = [_curve(ranked, threshold, count) for threshold in IOU_THRESHOLDS]
        areas = [ap_voc12(*curve[2:]) for curve in curves]
        _, threshold = best_f1(curves[:1], count)
        per_class[name] = ClassScores(
            count, len(ranked.scores), ap_voc07(*curves[0][2:]), areas[0], float(np.mean(areas)), threshold
        )
        at_half.append(curves[0])
    means = np.mean([(each.ap_voc07, each.ap_voc12, each.ap_50_95) for each in per_class.values()], 0).tolist()
    best = best_f1(at_half, sum(each.objects for each in per_class.values()))
    return Scores(len(scenes), means[0], means[1], means[2], per_class, *best)


def curves(scenes: Sequence[Scene], detections: Mapping[int, Detections], classes: Sequence[str]) -> dict[str, Curve]:
    """Each class's curve at IoU 0.5."""
    ranking = _rank(scenes, detections, classes)
    return {name: _curve(ranked, MATCH_IOU, count) for name, (count, ranked) in ranking.items()}


def best_f1(each_class: Sequence[Curve], objects: int) -> tuple[float, float | None]:
    """The best F1 that one threshold gives over all classes, and that threshold, midway to the next lower score."""
    scores = np.concatenate([curve.scores for curve in each_class])
    right = np.concatenate([curve.right for curve in each_class])
    if not right.any():
        return 0.0, None
    levels, level_of = np.unique(-scores, return_inverse=True)
    f1 = 2 * np.bincount(level_of, right).cumsum() / (objects + np.bincount(level_of).cumsum())
    best = int(f1.argmax())
    return float(f1[best]), math.floor(-1e4 * levels[best : best + 2].mean()) / 1e4


def ap_voc07(recall: Floats, precision: Floats) -> float:
    """The mean of the best precision at or beyond eleven recalls."""
    return float(np.mean([precision[recall >= least].max(initial=0) for least in VOC07_RECALLS]))


def ap_voc12(recall: Floats, precision: Floats) -> float:
    """The area under the precision envelope."""
    return float(np.diff(recall, prepend=0) @ np.maximum.accumulate(precision[::-1])[::-1])


def _rank(
    scenes: Sequence[Scene], detections: Mapping[int, Detections], classes: Sequence[str]
) -> dict[str, tuple[int, Matches]]:
    """For each class that has objects to find: their number, and all scenes' detections from best to worst."""
    counts, parts, first_object = np.zeros(len(classes), int), [], 0
    for index, scene in enumerate(scenes):
        labels = labels_among(scene.classes, classes)
        counts += np.bincount(labels[~scene.difficult & (labels >= 0)], minlength=len(classes))
        own = match(scene, detections.get(index, Detections.joined([], ())), classes)
        parts.append(own._replace(objects=np.where(own.objects < 0, -1, own.objects + first_object)))
        first_object += len(labels)
    if not counts.any():
        raise InputError("there is nothing to score: these scenes have no objects that are not difficult")
    matches = Matches(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(-matches.scores, kind="stable")
    return {
        name: (int(counts[label]), matches.take(order[matches.labels[order] == label]))
        for label, name in enumerate(classes)
        if counts[label]
    }


def _curve(ranked: Matches, iou_threshold: float, count: int) -> Curve:
    true, false = ranked.outcomes(iou_threshold)
    right = true[true | false]
    found = right.cumsum()
    return Curve(ranked.scores[true | false], right, found / count, found / np.arange(1, len(right) + 1))
