import numpy as np
import pytest
import tensorflow as tf

from data_tools.boxes import from_polygons, to_polygons
from data_tools.drawing import fill_polygon
from data_tools.raster.input_spec import PAD_VALUE
from tests.support import pointing, turn_between
from tfrsdet.config.settings import AugmentSettings
from tfrsdet.models.targets import IGNORED, PADDING, Targets
from tfrsdet.training.augment import CropTransform, Picture, augment, draw_crop
from tfrsdet.training.order import ANY_CLASS, HALF_DRAWS

STILL = AugmentSettings(rotate=0, quarter_turns=False, flip=False, scale=(1, 1), shift=0, colour=0)


def view_of(
    image, boxes, settings, size, seed=0, function=augment, visible=1.0, window=None, label=ANY_CLASS, headings=False
):
    boxes = tf.constant(boxes, tf.float32)
    targets = Targets(boxes, tf.range(len(boxes)) * (label != ANY_CLASS), boxes[:, 4] + 180)
    extent, shares = tf.constant(image.shape[1::-1], tf.float32), tf.fill([len(boxes)], visible)
    draws = tf.constant(np.random.default_rng(seed).random(HALF_DRAWS), tf.float32)
    picture = Picture(tf.constant(image), extent, targets, shares, tf.constant(1.0))
    common = draws, settings, size, tf.constant(window or [0, 0, size, size], tf.float32)
    pixels, moved = function(picture, draw_crop(picture, *common, label), *common)
    return pixels.numpy(), moved.boxes.numpy(), (moved.headings if headings else moved.labels).numpy()


def moments_box(pixels):
    """The box with the same centre and second moments as the pixels brighter than the fill."""
    weights = (pixels[..., 0].astype(float) - PAD_VALUE).ravel()
    points = np.indices(pixels.shape[:2])[::-1].reshape(2, -1) + 0.5
    variances, directions = np.linalg.eigh(np.cov(points, aweights=weights, bias=True))
    angle = np.degrees(np.arctan(directions[1, 1] / (directions[0, 1] or 1e-12)))
    return np.array([*np.average(points, 1, weights), *np.sqrt(12 * variances[::-1]), angle])


@pytest.mark.parametrize("seed", range(12))
def test_boxes_follow_the_pixels(seed):
    image = np.full((120, 150, 3), PAD_VALUE, np.uint8)
    fill_polygon(image, to_polygons([80, 55, 60, 20, 25])[0], np.full(3, 255.0))
    pixels, boxes, _ = view_of(image, [moments_box(image)], AugmentSettings(colour=0), 224, seed)
    error = moments_box(pixels) - boxes[0]
    assert np.abs(error[:2]).max() < 0.05
    assert np.abs(error[2:4]).max() < 0.25
    assert abs((error[4] + 90) % 180 - 90) < 0.1


@pytest.mark.parametrize("seed", range(8))
def test_a_heading_follows_the_front(seed):
    image = np.full((120, 150, 3), PAD_VALUE, np.uint8)
    image[52:58, 50:56] = 255  # The left end of the box, which is its front.
    pixels, boxes, headings = view_of(image, [[80, 55, 60, 20, 0]], AugmentSettings(colour=0), 224, seed, headings=True)
    x, y = moments_box(pixels)[:2] - boxes[0, :2]
    assert headings[0] == pytest.approx(np.degrees(np.arctan2(y, x)) % 360, abs=1)


@pytest.mark.parametrize("seed", range(8))
def test_headings_move_as_their_corners_do(seed):
    random = np.random.default_rng(seed)
    rows = np.column_stack(
        [random.uniform(80, 120, (20, 2)), random.uniform(5, 30, (20, 2)), random.uniform(0, 360, 20)]
    )
    corners, mirror, degrees = pointing(rows), (1, -1)[seed % 2], random.uniform(0, 360)
    boxes, headings = (tf.constant(field, tf.float32) for field in (from_polygons(corners), rows[:, 4]))
    targets = Targets(boxes, tf.zeros(20, tf.int32), headings)
    picture = Picture(tf.zeros([200, 200, 3], tf.uint8), tf.constant([200.0, 200]), targets, tf.ones(20), 1.0)
    view = CropTransform(*(tf.constant(value, tf.float32) for value in ([100, 100], 0.8, degrees, mirror)))
    moved = augment(picture, view, tf.zeros(HALF_DRAWS), STILL, 128, tf.constant([0.0, 0, 128, 128]))[1]
    points = 0.8 * ((corners[..., 0] - 100) * mirror + 1j * (corners[..., 1] - 100)) * np.exp(1j * np.radians(degrees))
    np.testing.assert_allclose(moved.boxes.numpy()[:, :2] @ [1, 1j], points.mean(1) + 64 + 64j, atol=1e-3)
    assert turn_between(moved.headings, np.angle(points[:, :2].mean(1) - points.mean(1), deg=True)).max() < 1e-2


def test_no_change_is_exact_and_keeps_an_overhang():
    image = np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8)
    pixels, boxes, labels = view_of(image, [[5, 50, 40, 10, 30]], STILL, 100)
    np.testing.assert_array_equal(pixels, image)
    np.testing.assert_allclose(boxes, [[5, 50, 40, 10, 30]], atol=1e-5)
    assert labels.tolist() == [0]


def test_cut_objects_are_kept_trimmed_ignored_or_dropped():
    # The view of a tall image can only move along it, so these boxes are placed after seeing where it went.
    image = np.zeros((400, 100, 3), np.uint8)
    markers = np.array([[50, y, 4, 2, 0] for y in range(400)])
    _, moved, labels = view_of(image, markers, STILL, 100)
    top = np.median((markers - moved)[labels == 0, 1])
    boxes = [[50, top + y, 48, 10, -90] for y in (12, 0, -12, -30)]
    _, moved, labels = view_of(image, boxes, STILL, 100)
    assert labels.tolist() == [0, 0, IGNORED, PADDING]
    np.testing.assert_allclose(moved[:2], [[50, 12, 48, 10, -90], [50, 12, 24, 10, -90]], atol=0.5)
    assert view_of(image, boxes[:1], STILL, 100, visible=0.2)[2].tolist() == [IGNORED]


def test_it_is_pure_and_the_same_under_xla():
    image = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    arguments = image, from_polygons([[30, 20], [50, 20], [50, 30], [30, 30]]), AugmentSettings(), 64
    plain, again, other = (view_of(*arguments, seed) for seed in (1, 1, 2))
    compiled = view_of(*arguments, 1, tf.function(augment, jit_compile=True))
    np.testing.assert_array_equal(plain[0], again[0])
    assert np.abs(plain[0].astype(int) - other[0]).mean() > 10
    np.testing.assert_allclose(plain[0], compiled[0], atol=1)
    np.testing.assert_allclose(plain[1], compiled[1], atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_focused_pane_shows_its_class_and_its_mask_follows(seed):
    image, boxes = np.zeros((500, 600, 4), np.uint8), [[90, 400, 30, 10, 0], [450, 120, 30, 12, 0]]
    image[114:126, 435:465] = (255, 255, 255, 2)
    settings = AugmentSettings(colour=0, focus=1)
    pixels, moved, labels = view_of(image, boxes, settings, 160, seed, window=[60, 0, 160, 160], label=1)
    assert labels.tolist() == [PADDING, 1]
    assert not pixels[:, :60].any()
    assert set(np.unique(pixels[..., 3])) == {0, 2}
    np.testing.assert_allclose(np.argwhere(pixels[..., 3]).mean(0)[::-1] + 0.5, moved[1, :2], atol=0.5)
