import cv2
import numpy as np
import pytest

from data_tools.drawing import fill_polygon
from data_tools.raster.reading import Raster
from data_tools.raster.similarity import KnownImages, perceptual_hash
from data_tools.raster.tiles import Grid
from data_tools.records import fragments as module
from data_tools.records.fragments import fragments
from data_tools.records.labelling import Labeller
from data_tools.synthetic import draw_scene
from tests.support import scene_of, write_raster

BOXES = [[30, 20, 30, 10, 20], [400, 250, 40, 14, -60], [440, 260, 20, 8, 0], [880, 580, 24, 12, 45]]


def cut(seed):
    image, scene = np.zeros((600, 900, 3), np.uint8), scene_of(BOXES, classes="abcd")
    for polygon in scene.polygons:
        fill_polygon(image, polygon, np.full(3, 255.0))
    turns = [Labeller(scene, "abcd", np.ones(2), (900, 600), True, turn) for turn in range(0, 360, 45)]
    with Raster(image) as raster:
        return list(fragments(raster, Grid((900, 600), 96, 0), turns, np.random.default_rng(seed)))


@pytest.mark.parametrize("block", [3, 100])
def test_every_object_is_whole_at_every_turn_and_labels_follow_the_pixels(block, monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_DIAGONALS", block)
    samples = cut(0)
    whole = {(sample.turn, label) for sample in samples for label in sample.labels[sample.visible == 1]}
    assert whole == {(turn, label) for turn in range(0, 360, 45) for label in range(4)}
    for sample in samples:
        pixels, mask = (cv2.imdecode(np.frombuffer(file, np.uint8), 0) for file in (sample.image, sample.mask))
        assert pixels.shape == (96, 96)
        if len(sample.labels) == 1:
            np.testing.assert_allclose(np.argwhere(pixels > 180).mean(0), np.argwhere(mask).mean(0), atol=0.51)
        for box, label in zip(sample.boxes[sample.visible == 1], sample.labels[sample.visible == 1], strict=True):
            assert (box[4] - BOXES[label][4] - sample.turn + 90) % 180 == pytest.approx(90, abs=1e-3)
            np.testing.assert_allclose(np.argwhere(mask == label + 1).mean(0)[::-1] + 0.5, box[:2], atol=0.6)


def test_fragments_follow_the_seed():
    first, again, other = ([sample.image for sample in cut(seed)] for seed in (0, 0, 1))
    assert first == again != other


def test_the_papers_70_tiles():
    assert len(Grid((6000, 4000), 832, 832 // 4)) == 70


def test_an_image_is_known_again_as_a_jpeg_but_others_are_not(tmp_path):
    images = [draw_scene(seed, 400, 300)[0] for seed in range(20)] + [np.zeros((300, 400, 3), np.uint8)]
    known = KnownImages(perceptual_hash(Raster(image)) for image in (images[0], images[-1]))
    assert [bool(known.nearest(Raster(image))) for image in images] == [True] + [False] * 20
    with Raster(write_raster(tmp_path / "renamed.jpg", images[0], "JPEG")) as copy:
        assert known.nearest(copy) == perceptual_hash(Raster(images[0]))
