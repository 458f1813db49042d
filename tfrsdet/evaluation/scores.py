"""Average precision, computed as DOTA's official devkit does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.boxes import Bools, Floats, Ints
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.scenes import Scene, class_key
from tfrsdet.geometry.overlap import nearby_pairs, paired_iou, to_shapes

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10).round(2)
# With its rounding errors, as in the devkit: a recall of exactly 0.3 does not reach the fourth.
VOC07_RECALLS = np.arange(0, 1.1, 0.1)


@dataclass(frozen=True)
class ClassScores:
    """One class: its objects that are not difficult, its detections, AP at IoU 0.5, and VOC12 AP over 0.5 to 0.95."""

    objects: int
    detections: int
    ap_voc07: float
    ap_voc12: float
    ap_50_95: float


@dataclass(frozen=True)
class Scores:
    """The means over the classes that have objects to find, and each of those classes."""

    images: int
    map_voc07: float
    map_voc12: float
    map_50_95: float
    per_class: dict[str, ClassScores]


class _Matches(NamedTuple):
    """For each detection: its class and score, and the index, IoU and difficulty of its best-overlapping object."""

    labels: Ints
    scores: Floats
    objects: Ints
    ious: Floats
    difficult: Bools


def score(scenes: Sequence[Scene], detections: Mapping[int, Detections], classes: Sequence[str]) -> Scores:
    """Scores the detections of each scene, by its index. Other classes than ``classes`` are left out."""
    keys = {class_key(name): index for index, name in enumerate(classes)}
    counts, parts, first_object = np.zeros(len(classes), int), [], 0
    for index, scene in enumerate(scenes):
        labels = _labels(scene.classes, keys)
        counts += np.bincount(labels[~scene.difficult & (labels >= 0)], minlength=len(classes))
        found = detections[index] if index in detections else Detections.joined([], ())
        parts.append(_match(scene, labels, found, keys, first_object))
        first_object += len(labels)
    if not counts.any():
        raise InputError("there is nothing to score: these scenes have no objects that are not difficult")
    matches = _Matches(*map(np.concatenate, zip(*parts, strict=True)))
    per_class = {
        name: _score_class(matches, label, int(counts[label])) for label, name in enumerate(classes) if counts[label]
    }
    means = np.mean([(each.ap_voc07, each.ap_voc12, each.ap_50_95) for each in per_class.values()], 0).tolist()
    return Scores(len(scenes), means[0], means[1], means[2], per_class)


def ap_voc07(recall: Floats, precision: Floats) -> float:
    """The mean of the best precision at or beyond eleven recalls."""
    return float(np.mean([precision[recall >= least].max(initial=0) for least in VOC07_RECALLS]))


def ap_voc12(recall: Floats, precision: Floats) -> float:
    """The area under the precision envelope."""
    return float(np.diff(recall, prepend=0) @ np.maximum.accumulate(precision[::-1])[::-1])


def _labels(names: Sequence[str], keys: Mapping[str, int]) -> Ints:
    indices = {name: keys.get(class_key(name), -1) for name in set(names)}
    return np.array([indices[name] for name in names], np.int64)


def _match(scene: Scene, truth_labels: Ints, found: Detections, keys: Mapping[str, int], first_object: int) -> _Matches:
    shapes, truths = to_shapes(found.polygons), to_shapes(scene.polygons)
    labels = _labels(found.classes, keys)[found.labels]
    rows, columns = nearby_pairs(shapes, labels, shapely.STRtree(truths), truth_labels)
    overlaps = paired_iou(shapes[rows], truths[columns], IOU_THRESHOLDS[0])
    order = np.lexsort((columns, -overlaps, rows))
    best = order[np.unique(rows[order], return_index=True)[1]]
    objects, ious, difficult = np.full(len(found), -1), np.zeros(len(found)), np.zeros(len(found), bool)
    objects[rows[best]], ious[rows[best]] = columns[best] + first_object, overlaps[best]
    difficult[rows[best]] = scene.difficult[columns[best]]
    if scene.area is not None:
        # Where nobody labelled, a detection is no false alarm.
        unlabelled = ~shapely.intersects_xy(scene.area, found.polygons.mean(1)) & (ious <= IOU_THRESHOLDS[0])
        labels = np.where(unlabelled, -1, labels)
    return _Matches(labels, found.scores, objects, ious, difficult)


def _score_class(matches: _Matches, label: int, count: int) -> ClassScores:
    chosen = np.flatnonzero(matches.labels == label)
    ranked = _Matches._make(field[chosen[np.argsort(-matches.scores[chosen], kind="stable")]] for field in matches)
    curves = [_curve(ranked, threshold, count) for threshold in IOU_THRESHOLDS]
    areas = [ap_voc12(*curve) for curve in curves]
    return ClassScores(count, len(chosen), ap_voc07(*curves[0]), areas[0], float(np.mean(areas)))


def _curve(ranked: _Matches, threshold: float, count: int) -> tuple[Floats, Floats]:
    """Recall and precision down the ranking. A detection has no second choice, and difficult objects do not count."""
    hits = ranked.ious > threshold
    claims = np.where(hits, ranked.objects, -1)[~(hits & ranked.difficult)]
    objects, first_claims = np.unique(claims, return_index=True)
    true = np.zeros(len(claims))
    true[first_claims[objects >= 0]] = 1
    return true.cumsum() / count, true.cumsum() / np.arange(1, len(true) + 1)
