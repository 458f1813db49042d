import cv2
import numpy as np
import pytest

from data_tools.boxes import to_polygons
from data_tools.raster import pieces
from data_tools.raster.reading import Raster
from data_tools.raster.tiles import Grid, ObjectCutter, Tile
from data_tools.synthetic import draw_scene


def test_the_grid_is_the_devkits():
    assert Grid((1500, 600), 600, 150).starts(0) == [0, 450, 900]
    assert Grid((1501, 601), 600, 150).starts(0) == [0, 450, 900, 901]
    assert Grid((1500, 300), 600, 150).starts(1) == [0]
    assert len(Grid((6000, 4000), 832, 208)) == 70


@pytest.mark.parametrize("seed", range(12))
def test_tiles_are_slices_that_cover_the_scene(monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(pieces, "STRIP_PIXELS", random.integers(100, 9000))
    pixels = random.integers(0, 256, (*random.integers(20, 200, 2), 3), np.uint8)
    covered = np.zeros(pixels.shape, bool)
    with Raster(pixels) as raster:
        for x, y, tile in Grid.over(raster, 1, 48, int(random.integers(0, 40))).cut(raster):
            np.testing.assert_array_equal(tile, pixels[y : y + 48, x : x + 48])
            covered[y : y + 48, x : x + 48] = True
    assert covered.all()


def test_one_odd_pixel_is_not_blank():
    pixels = np.full((40, 40, 3), [1, 2, 3], np.uint8)
    assert Tile(0, 0, pixels).is_blank()
    pixels[7, 9, 1] = 0
    assert not Tile(0, 0, pixels).is_blank()


def test_objects_are_whole_above_70_percent_and_trimmed_otherwise():
    boxes = [[179, 20, 100, 10, 0], [180, 40, 100, 10, 0], [240, 60, 100, 10, 0], [250, 80, 100, 10, 0]]
    pieces = ObjectCutter(to_polygons(boxes), (400, 100)).within(np.array([100.0, 0, 200, 100]))
    assert pieces.indices.tolist() == [0, 1, 2]
    np.testing.assert_allclose(pieces.visible, [0.71, 0.7, 0.1])
    np.testing.assert_allclose(pieces.boxes, [[79, 20, 100, 10, 0], [65, 40, 70, 10, 0], [95, 60, 10, 10, 0]])


def test_overhang_of_the_image_itself_is_kept():
    pieces = ObjectCutter(to_polygons([5, 50, 40, 10, 30]), (100, 100)).within(np.array([0.0, 0, 100, 100]))
    np.testing.assert_allclose(pieces.boxes, [[5, 50, 40, 10, 30]])
    assert pieces.visible.tolist() == [1]


def test_even_tiles_cover_the_scene_with_at_least_the_overlap():
    grids = [Grid((width, 100), 1024, 128, even=True) for width in (1536, 2048, 2560, 20_000)]
    assert [(grid.side(0), len(grid)) for grid in grids] == [(1536, 1), (1088, 2), (960, 3), (1024, 23)]
    rng = np.random.default_rng(0)
    for length, tile in rng.integers((1, 64), (5000, 1200), (500, 2)).tolist():
        grid = Grid((length, 1), tile, int(rng.integers(tile)), even=True)
        starts, side = grid.starts(0), grid.side(0)
        assert (starts[0], starts[-1] + side) == (0, length)
        assert (side - np.diff(starts) >= grid.overlap).all() and side < 1.6 * tile + 32


def test_even_tiles_hold_the_pixels_of_their_windows():
    pixels = np.random.default_rng(0).integers(0, 256, (150, 330, 3), np.uint8)
    grid = Grid((330, 150), 128, 16, even=True)
    with Raster(pixels) as raster:
        tiles = list(grid.cut(raster))
    assert [tile.pixels.shape for tile in tiles] == [(150, 128, 3)] * 3
    for tile in tiles:
        left, top, right, bottom = grid.window(tile.x, tile.y).astype(int)
        np.testing.assert_array_equal(tile.pixels, pixels[top:bottom, left:right])


def test_a_reduced_photograph_is_close_to_its_average_by_area(tmp_path):
    cv2.imwrite(tmp_path / "a.jpg", draw_scene(0, 501, 333)[0])
    with Raster(tmp_path / "a.jpg") as raster:
        (reduced,) = raster.strips((200, 133))
        errors = np.abs(reduced - cv2.resize(raster.read(), (200, 133), interpolation=cv2.INTER_AREA).astype(int))
    assert errors.mean() < 0.7 and errors.max() < 16
