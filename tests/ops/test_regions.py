import cv2
import numpy as np
import pytest

from data_tools.boxes import to_polygons
from data_tools.records.labelling import class_mask
from tests.support import scene_of
from tfrsdet.ops.regions import FEWEST_PIXELS, regions


@pytest.mark.parametrize("seed", range(4))
def test_regions_are_opencvs_components(seed):
    random = np.random.default_rng(seed)
    classes = np.array(
        [cv2.GaussianBlur(random.random((50, 70, 3)), (0, 0), 1.5).argmax(2) for _ in range(2)], np.uint8
    )
    scores = random.random(classes.shape, np.float32)
    expected = []
    for image, label in np.ndindex(2, 2):
        count, owners = cv2.connectedComponents((classes[image] == label + 1).view(np.uint8))
        for pixels in (owners == owner for owner in range(1, count)):
            if pixels.sum() >= FEWEST_PIXELS:
                expected.append((image, label, scores[image][pixels].mean()))
    _, means, labels, _, images = regions(classes, scores)
    np.testing.assert_allclose(sorted(zip(images, labels, means, strict=True)), sorted(expected), rtol=1e-5)


def test_a_rectangle_comes_back_and_nothing_gives_nothing():
    boxes = [[60, 40, 70, 20, 30], [10, 95, 20, 10, 0]]
    mask = class_mask(scene_of(boxes).shapes, np.array([0, 1]), (100, 120))[None]
    found = regions(mask, np.ones(mask.shape, np.float32))[0]
    np.testing.assert_allclose(to_polygons(found), to_polygons(boxes), atol=1)
    assert regions(0 * mask, np.ones(mask.shape, np.float32))[0].shape == (0, 5)
