"""Matches detections to labelled objects by the rule of DOTA's devkit. Scores and mistakes both come from here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.boxes import Bools, Floats, Ints
from data_tools.dataset import Scene, labels_among
from data_tools.detections import Detections
from tfrsdet.geometry.overlap import Outlines

# A detection is on an object if their IoU is above this.
MATCH_IOU = 0.5


class Matches(NamedTuple):
    """Ranked detections, each with the object of its class that it overlaps most. Every field is [n].

    Attributes:
        detections: Indices into the scene's detections.
        labels: Indices into the classes that are scored.
        objects: Indices into the scene's objects, or -1 where none is above ``MATCH_IOU``.
        ious: With that object, or 0.
        difficult: Whether that object is marked difficult.
    """

    detections: Ints
    labels: Ints
    scores: Floats
    objects: Ints
    ious: Floats
    difficult: Bools

    def take(self, chosen: Ints | Bools) -> Matches:
        """Some of the detections."""
        return Matches._make(field[chosen] for field in self)

    def outcomes(self, iou_threshold: float) -> tuple[Bools, Bools]:
        """Which detections are true positives, and which false. One on a difficult object is neither.

        A detection whose object was taken by a better one is a false positive, even if it overlaps another object.
        """
        hits = self.ious > iou_threshold
        counted = ~(hits & self.difficult)
        true = first_claims(np.where(hits & counted, self.objects, -1))
        return true, counted & ~true


def match(scene: Scene, found: Detections, classes: Sequence[str]) -> Matches:
    """A scene's detections of ``classes``, best first, but for those that cannot be judged: see ``is_unlabelled``."""
    labels = labels_among(found.classes, classes)[found.labels]
    truths = Outlines(scene.polygons, labels_among(scene.classes, classes))
    objects, ious = best_overlaps(Outlines(found.polygons, labels), truths, MATCH_IOU)
    difficult = np.append(scene.difficult, False)[objects]
    judged = (labels >= 0) & ((objects >= 0) | ~is_unlabelled(scene, found))
    ranking = np.argsort(-found.scores, kind="stable")
    return Matches(np.arange(len(found)), labels, found.scores, objects, ious, difficult).take(ranking[judged[ranking]])


def best_overlaps(outlines: Outlines, others: Outlines, above: float) -> tuple[Ints, Floats]:
    """For each outline, the other of its group with the highest IoU and that IoU; or -1 and 0 if none is ``above``."""
    rows, columns = outlines.near(others, above)
    overlaps = outlines.iou(rows, others, columns, above)
    close = overlaps > above
    rows, columns, overlaps = rows[close], columns[close], overlaps[close]
    order = np.lexsort((columns, -overlaps, rows))
    best = order[first_claims(rows[order])]
    indices, ious = np.full(len(outlines.areas), -1), np.zeros(len(outlines.areas))
    indices[rows[best]], ious[rows[best]] = columns[best], overlaps[best]
    return indices, ious


def first_claims(claimed: Ints) -> Bools:
    """Which of [n] indices is the first of its value. -1 claims nothing."""
    first = np.zeros(len(claimed), bool)
    claims = np.flatnonzero(claimed >= 0)
    first[claims[np.unique(claimed[claims], return_index=True)[1]]] = True
    return first


def is_unlabelled(scene: Scene, found: Detections) -> Bools:
    """Which detections cannot be called false alarms, because nobody labelled their class or their ground."""
    unlabelled: Bools = ~scene.labels_all_of(found.classes)[found.labels]
    if scene.area is not None:
        unlabelled |= ~shapely.intersects_xy(scene.area, found.polygons.mean(1))
    if len(scene.ignored):
        regions = shapely.union_all(shapely.convex_hull(shapely.polygons(scene.ignored)))
        unlabelled |= shapely.intersects_xy(regions, found.polygons.mean(1))
    return unlabelled
