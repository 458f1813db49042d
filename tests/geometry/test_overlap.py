"""The host's IoU and NMS, and their twins in the graph, against plain Shapely and against each other."""

import numpy as np
import pytest
import shapely
import tensorflow as tf

import tfrsdet
from data_tools.boxes import to_polygons
from tests.support import detections, plain_iou, random_boxes
from tfrsdet.geometry import nms
from tfrsdet.geometry.overlap import Outlines
from tfrsdet.ops import graph_nms

HARD_PAIRS = [
    (
        [296.6620178, 458.7388306, 23.5157299, 47.677002, -0.0879517],
        [296.66201, 458.73882, 23.51573, 47.67702, -0.087951],
        1,
    ),
    ([160, 153, 230, 23, 37], [190, 127, 80, 21, 46], 0),
    ([0, 0, 180.6422272, 136.3633728, 54.772752], [0, 0, 180.6422272, 136.3633728, 54.772752], 1),
    ([0, 0, 5, 10, 30], [0, 0, 10, 5, 60], 0.4058274),
    (
        [246805.033, 4002326.94, 26.40587, 6.20026, -62.10156],
        [246805.122, 4002326.59, 27.4821, 8.5361, -56.33761],
        0.6953258,
    ),
    ([2, 2, 0, 0, 0], [50, 50, 4, 4, 0], 0),
    ([2, 2, 0, 0, 0], [2, 2, 0, 0, 0], 0),
    ([4.48589373, 12.5545063, 4, 4, 0.034729], [4.48589373, 12.5545235, 4, 4, 0.034729], 0.9999914),
    (
        [239.7850037, 515.7202148, 70.2342072, 39.7468452, -42.8616257],
        [242.4205322, 510.1195374, 66.8594894, 61.4645538, -9.8409615],
        0.5856927,
    ),
    ([0, 0, 2, 2, 0], [0, 2, 2, 2, 0], 0),
    ([4, 5, 8, 10, 0], [3, 4, 6, 8, 0], 0.6),
    ([0, 0, 2, 2, 45], [0, 0, 2, 2, 45], 1),
    ([50.7325, 50.7325, 100.7325, 300.7325, -3.4], [50.7325, 50.7325, 100.7325, 300.7325, -3.4], 1),
    ([46.83, 44.03, 3.9, 1.63, 0], [46.83, 44.03, 1.63, 3.9, 83.0788803], 0.8548337),
    ([299.5, 417.370422, 600, 364.259186, -27.1828], [299.5, 417.370422, 600, 364.259155, -27.1828], 1),
    ([0, 0, 100, 20, 89], [0, 0, 100, 20, -89], 0.9142),
    ([0, 0, 10, 10, 0], [0, 0, 10, 10, 45], 0.7071),
    ([0, 0, 10, 10, 0], [0, 0, 10, 10, 90], 1),
    ([0, 0, 100, 10, 45], [0, 0, 100, 10, -45], 0.0526),
]


def graph_iou(first, second):
    return graph_nms.paired_iou(tf.constant(first, tf.float32), tf.constant(second, tf.float32)).numpy()


def graph_kept(boxes, scores, labels, threshold):
    tensors = tf.constant(boxes, tf.float32), tf.constant(scores, tf.float32), tf.constant(labels, tf.int32)
    return graph_nms.suppress(*tensors, threshold).numpy().tolist()


@pytest.mark.parametrize(("first", "second", "expected"), HARD_PAIRS)
def test_pairs_that_broke_other_libraries(first, second, expected):
    origin = np.array([*first[:2], 0, 0, 0])
    for a, b in ((first, second), (second, first)):
        for value in (tfrsdet.iou([a], [b]).item(), graph_iou([a - origin], [b - origin]).item()):
            assert value == pytest.approx(expected, abs=1e-4)
            assert 0 <= value <= 1


@pytest.mark.parametrize("on_a_lattice", [False, True])
def test_iou_equals_plain_shapely(on_a_lattice):
    boxes = random_boxes(0, 40, extent=60)
    if on_a_lattice:  # Many shared edges and corners.
        boxes = np.ceil(boxes / [10, 10, 20, 20, 45]) * [10, 10, 20, 20, 45]
    corners = to_polygons(boxes).round(9)
    expected = np.array([[plain_iou(a, b) for b in corners] for a in corners])
    np.testing.assert_allclose(tfrsdet.iou(boxes, boxes), expected, atol=1e-7)
    np.testing.assert_allclose(graph_iou(boxes.repeat(40, 0), np.tile(boxes, (40, 1))), expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("origin", [0, 4e6])
@pytest.mark.parametrize("on_a_lattice", [False, True])
def test_any_quadrilaterals_overlap_as_in_shapely(origin, on_a_lattice):
    corners = np.random.default_rng(0).uniform(0, 6, (3000, 4, 2))
    corners = corners.round() if on_a_lattice else corners
    shapes = shapely.polygons(corners)
    simple, hulls = shapely.is_valid(shapes), shapely.convex_hull(shapes)
    # Concave ones count as they are, and bow ties as their hulls. Those that fold back on themselves are left out.
    usable = simple | (shapely.get_num_coordinates(hulls) == 5)
    shapes, outlines = np.where(simple, shapes, hulls)[usable], Outlines(corners[usable] + origin)
    rows = np.arange(len(shapes))
    expected = shapely.area(shapely.intersection(shapes, shapes[::-1]))
    np.testing.assert_allclose(outlines.areas, shapely.area(shapes), atol=1e-7)
    np.testing.assert_allclose(outlines.shared(rows, outlines, rows[::-1]), expected, atol=1e-7)


def test_iou_of_nothing_and_of_nonsense():
    assert tfrsdet.iou([], random_boxes(0, 3)).shape == (0, 3)
    assert tfrsdet.iou(random_boxes(0, 3), np.empty((0, 5))).shape == (3, 0)
    with pytest.raises(ValueError, match="shape"):
        tfrsdet.iou(np.ones((5, 4)), np.ones((1, 5)))


@pytest.mark.parametrize("seed", range(6))
def test_both_nms_equal_the_one_by_one_loop(monkeypatch, seed):
    monkeypatch.setattr(nms, "BLOCK", 50)
    monkeypatch.setattr(graph_nms, "BLOCK", 64)
    random = np.random.default_rng(seed)
    boxes, scores, labels = random_boxes(seed, 300), random.integers(1, 128, 300) / 128, random.integers(0, 2, 300)
    threshold = [0.1, 0.3, 0.5][seed % 3]
    conflicts = (tfrsdet.iou(boxes, boxes) > threshold) & (labels[:, None] == labels)
    expected = []
    for index in np.argsort(-scores, kind="stable"):
        if not conflicts[index, expected].any():
            expected.append(index)
    np.testing.assert_allclose(
        nms.suppress(detections(boxes, scores, labels), threshold).boxes, boxes[expected], atol=1e-5
    )
    assert graph_kept(boxes, scores, labels, threshold) == expected


@pytest.mark.parametrize(
    "boxes",
    [
        np.empty((0, 5)),
        [[0, 0, 100, 10, 45], [0, 0, 100, 10, -45]],
        [[20 * (index % 31), 20 * (index // 31), 18, 8, 30] for index in range(713)],
    ],
    ids=["empty", "crossing", "crowd"],
)
def test_all_are_kept(boxes):
    scores = np.linspace(0.9, 0.1, len(boxes))
    assert nms.suppress(detections(boxes, scores), 0.1).boxes.shape == (len(boxes), 5)
    assert len(graph_kept(boxes, scores, np.zeros(len(boxes), int), 0.1)) == len(boxes)
