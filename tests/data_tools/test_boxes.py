import cv2
import numpy as np
import pytest
import shapely

from data_tools.boxes import from_polygons, normalise, smallest_rectangle, to_polygons
from tests.support import random_boxes


def test_corners_are_opencvs():
    for box in random_boxes(0, 50):
        expected = cv2.boxPoints((box[:2], box[2:4], box[4]))
        distances = np.linalg.norm(to_polygons(box)[0][:, None] - expected, axis=-1)
        assert distances.min(0).max() < 1e-3


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("start", range(4))
def test_any_corner_order_gives_one_box(start, direction):
    boxes = np.vstack([random_boxes(1, 200), [[5, 5, 8, 2, -90], [5, 5, 8, 2, 0], [5, 5, 4, 4, 30], [5, 5, 4, 4, -45]]])
    corners = np.roll(to_polygons(boxes), start, 1)[:, ::direction]
    np.testing.assert_allclose(from_polygons(corners), boxes, atol=1e-5)


def test_normalise():
    boxes = [[1, 2, 3, 7, 0], [1, 2, 7, 3, 90], [1, 2, 7, 3, 200], [1, 2, 5, 5, 80]]
    assert normalise(boxes).tolist() == [[1, 2, 7, 3, -90], [1, 2, 7, 3, -90], [1, 2, 7, 3, 20], [1, 2, 5, 5, -10]]


def test_rectangles_are_as_small_as_shapelys():
    points = np.random.default_rng(2).uniform(0, 100, (200, 9, 2))
    smallest = [shapely.area(shapely.oriented_envelope(shapely.multipoints(points[:, :count]))) for count in (4, 9)]
    np.testing.assert_allclose(from_polygons(points[:, :4])[:, 2:4].prod(1), smallest[0], rtol=1e-6)
    far_away = [shapely.Polygon(smallest_rectangle(ring + 4e6)).area for ring in points]
    np.testing.assert_allclose(far_away, smallest[1], rtol=1e-4)


def test_no_boxes():
    assert to_polygons([]).shape == (0, 4, 2)
    assert from_polygons([]).shape == (0, 5)
