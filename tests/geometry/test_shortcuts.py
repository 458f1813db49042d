"""Ruling pairs out before clipping them changes no answer: each shortcut against Shapely on all pairs."""

import numpy as np
import pytest
import shapely

from data_tools.boxes import to_polygons
from data_tools.detections import Detections
from tests.support import random_boxes
from tfrsdet.geometry import nms
from tfrsdet.geometry.overlap import Outlines
from tfrsdet.geometry.sweep import Sweep

COUNT = 400


def drawn(kind):
    """[COUNT, 4, 2] simple quadrilaterals that overlap in every degree."""
    random = np.random.default_rng(0)
    if kind == "anchors":  # As from a barely trained model: a few shapes, from small to larger than the image.
        sides = 2.0 ** random.integers(3, 8, (COUNT, 1)) * np.array([[1, 1], [2, 0.5], [3, 0.3]])[np.arange(COUNT) % 3]
        return to_polygons(
            np.hstack([random.integers(0, 8, (COUNT, 2)) * 8, sides, random.uniform(-90, 90, (COUNT, 1))])
        )
    boxes = random_boxes(0, COUNT // 8, extent=150).repeat(8, 0) + random.normal(0, 1, (COUNT, 5)) * [4, 4, 0, 0, 8]
    if kind == "crowd":
        return to_polygons(boxes)
    corners = to_polygons(boxes) + random.normal(0, 4, (COUNT, 4, 2))  # Some are concave.
    return np.where(shapely.is_valid(shapely.polygons(corners))[:, None, None], corners, to_polygons(boxes))


@pytest.fixture(scope="module", params=["anchors", "crowd", "crooked"])
def polygons_and_ious(request):
    polygons = drawn(request.param)
    shapes, ious = shapely.polygons(polygons), np.zeros((COUNT, COUNT))
    rows, columns = shapely.STRtree(shapes).query(shapes)
    rows, columns = rows[rows <= columns], columns[rows <= columns]
    shared = shapely.area(shapely.intersection(shapes[rows], shapes[columns]))
    ious[rows, columns] = shared / (shapely.area(shapes[rows]) + shapely.area(shapes[columns]) - shared)
    return polygons, np.maximum(ious, ious.T)


@pytest.mark.parametrize("origin", [0, 4e6])
@pytest.mark.parametrize("floor", [0, 0.11, 0.31, 0.51, 0.9])
def test_no_pair_above_the_floor_is_lost(polygons_and_ious, floor, origin):
    polygons, expected = polygons_and_ious
    outlines, ious = Outlines(polygons + origin), np.zeros_like(expected)
    rows, columns = outlines.near(outlines, floor)
    ious[rows, columns] = outlines.iou(rows, outlines, columns, floor)
    np.testing.assert_allclose(ious * (ious > floor), expected * (expected > floor), atol=1e-7)


@pytest.mark.parametrize("threshold", [0.11, 0.31, 0.7])
def test_nms_equals_the_one_by_one_loop(polygons_and_ious, monkeypatch, threshold):
    monkeypatch.setattr(nms, "BLOCK", 32)
    (polygons, ious), random = polygons_and_ious, np.random.default_rng(1)
    scores, labels = random.integers(1, 100, COUNT) / 100, random.integers(0, 2, COUNT)
    conflicts, expected = (ious > threshold) & (labels[:, None] == labels), []
    for index in np.argsort(-scores, kind="stable"):
        if not conflicts[index, expected].any():
            expected.append(index)
    kept = nms.suppress(Detections(polygons, scores, labels, ("a", "b")), threshold)
    np.testing.assert_array_equal(kept.polygons, polygons[expected])


def test_a_pair_just_above_the_floor_is_kept():
    """Two horizontal boxes in a row are the worst case for both shortcuts, and meet their bounds exactly."""
    boxes = [[x + 100 * n, 0, 30, 10, 0] for n in range(300) for x in (0, 10 - 1e-9)]
    outlines = Outlines(to_polygons(boxes))
    rows, columns = outlines.near(outlines, 0.5)
    assert (outlines.iou(rows, outlines, columns, 0.5) > 0.5).sum() == 4 * 300


def test_boxes_without_area_overlap_nothing():
    polygons = np.concatenate([np.zeros((150, 4, 2)), to_polygons([[0, 0, 9, 0, 30]] * 150), drawn("crowd")[:1]])
    with np.errstate(all="raise", under="ignore"):
        assert len(nms.suppress(Detections(polygons, np.ones(301), np.zeros(301, int), ("a",)), 0.3)) == 301


@pytest.mark.parametrize("width", [100, 3e6], ids=["narrow", "wider than the groups are apart"])
def test_the_sweep_finds_exactly_the_boxes_that_meet(width):
    random = np.random.default_rng(0)
    corners = random.integers(0, 100, (2, 500)) * [[width / 100], [1]]
    bounds = np.vstack([corners, corners + random.geometric(0.2, (2, 500)) * [[width / 100], [1]]])
    groups = random.integers(0, 3, 500)
    first, second = Sweep.of(bounds[:, :200], groups[:200]), Sweep.of(bounds[:, 200:], groups[200:])
    meet = (bounds[:2, :200, None] <= bounds[2:, None, 200:]) & (bounds[2:, :200, None] >= bounds[:2, None, 200:])
    expected = np.argwhere(meet.all(0) & (groups[:200, None] == groups[200:]))
    assert sorted(np.transpose(first.pairs(second)).tolist()) == expected.tolist()
