import threading

import numpy as np
import pytest
from rasterio.transform import from_origin

import tfrsdet
from data_tools.boxes import to_polygons
from data_tools.detections import Detections
from data_tools.raster.input_spec import InputSpec
from data_tools.raster.reading import Raster, resize
from data_tools.synthetic import CLASSES, draw_scene
from tests.support import UTM, write_raster
from tfrsdet.config.settings import PredictSettings, RotatedSettings
from tfrsdet.evaluation.scores import score
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.scaling import PredictOptions, plan_grids
from tfrsdet.model_file import Model, ModelInfo

PIXELS, SCENE = draw_scene(5000, 700, 500)
RESIZING = ModelInfo(
    classes=("a",),
    network=RotatedSettings(),
    framing=InputSpec(mode="resize", size=100, overlap=0),
    scale=0.5,
    predict=PredictSettings(resolutions=(1.0, 1.0)),
)


@pytest.fixture(scope="module")
def detector(demo):
    return tfrsdet.load(demo / "run")


def ap(found):
    return score([SCENE], {0: found}, CLASSES).map_voc12


def planned(source, **search):
    with Raster(source) as raster:
        grids = plan_grids(raster, RESIZING, PredictOptions(**search))
    return grids and [(grid.size, grid.tile, grid.overlap) for grid in grids]


def test_only_a_photo_sized_image_is_resized_whole():
    assert planned(PIXELS[:200, :300]) is None
    assert planned(PIXELS) == [((350, 250), 200, 50)]
    assert planned(PIXELS[:200, :300], tile=64, scale=2, zooms=(1, 0.5)) == [((600, 400), 64, 16), ((300, 200), 64, 16)]
    with pytest.raises(tfrsdet.InputError, match="overlap"):
        planned(PIXELS, tile=64, overlap=64)


def test_a_scene_a_little_larger_than_a_tile_is_one_tile_unless_a_tile_is_given():
    assert planned(PIXELS[:400, :480]) == [((240, 200), 240, 50)]
    assert planned(PIXELS[:400, :480], tile=200) == [((240, 200), 200, 50)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 10}, "tile=10: .* 64"),
        ({"zooms": [1, -1]}, r"zooms=\[1, -1\]"),
        ({"tiles": 100}, "unknown option 'tiles'; choose from tile,"),
        ({"min_score": 30}, "min_score=30: must be .* from 0 to 1"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(tfrsdet.InputError, match=message):
        tfrsdet.load().predict(PIXELS, **options)


@pytest.mark.parametrize(("metres", "side", "warns"), [(0.25, 25, False), (3, 300, False), (10, 400, True)])
def test_a_georeferenced_scene_is_brought_to_the_models_resolution(tmp_path, caplog, metres, side, warns):
    transform = from_origin(500_000, 5_700_000, metres, metres)
    path = write_raster(tmp_path / "a.tif", PIXELS[:100, :100], crs=UTM["crs"], transform=transform)
    assert planned(path)[0][0] == (side, side)
    assert ("too coarse" in caplog.text) == warns


@pytest.mark.parametrize(("metres", "side"), [(0.05, 100), (0.1, 200), (0.3, 200), (0.4, 200), (1, 500)])
def test_only_a_scene_outside_the_models_range_of_resolutions_is_resampled(tmp_path, metres, side):
    predict = PredictSettings(tile=64, overlap=8, reduced=0.4, resolutions=(0.1, 0.4))
    changes = {"framing": InputSpec(mode="tile", size=100, overlap=25), "scale": 1, "predict": predict}
    transform = from_origin(500_000, 5_700_000, metres, metres)
    with Raster(write_raster(tmp_path / "a.tif", PIXELS[:200, :200], crs=UTM["crs"], transform=transform)) as raster:
        grids, alone = (
            plan_grids(raster, RESIZING.model_copy(update=changes), PredictOptions(zooms=zooms))
            for zooms in (None, (1,))
        )
    assert [grid.size[0] for grid in grids] == [side, 0.4 * side]
    assert (grids[0].tile, grids[0].overlap, alone) == (64, 8, grids[:1])


def test_the_reduced_copy_adds_only_long_objects(detector):
    info = detector.info.model_copy(update={"predict": PredictSettings(reduced=0.5)})
    enlarged = resize(PIXELS, (1400, 1000))
    both, plain = (Detector(Model(info, detector.model.weights)).predict(enlarged, zooms=z) for z in (None, [1]))
    short = detector.predict(enlarged, zooms=[0.5]).boxes[:, 2] < 96
    added = ~np.isin(both.scores, plain.scores)
    assert short.any()
    assert added.any()
    assert both.boxes[added, 2].min() >= 96


def test_long_objects_are_left_to_the_reduced_copy(detector, monkeypatch):
    def found(lengths):
        boxes = [[300 * index, 0, length, 10, 0] for index, length in enumerate(lengths)]
        return Detections(to_polygons(boxes), np.ones(len(boxes)), np.zeros(len(boxes), int), detector.classes)

    views = iter([found([90, 150, 170]), found([95, 20, 200])])
    monkeypatch.setattr(Detector, "_in_tiles", lambda *_: next(views))
    info = detector.info.model_copy(update={"predict": PredictSettings(reduced=0.5), "scale": 1.0})
    kept = Detector(Model(info, detector.model.weights)).predict(PIXELS)
    assert sorted(kept.boxes[:, 2]) == pytest.approx([90, 150, 200])


@pytest.mark.parametrize("tile", [256, 1024])
def test_a_threshold_only_leaves_out_the_boxes_below_it(detector, tile):
    sure, everything = (detector.predict(PIXELS, score, tile=tile) for score in (0.3, 0.01))
    assert len(everything) > len(sure) > 0
    np.testing.assert_allclose(sure.polygons, everything.above(0.3).polygons, atol=1e-3)


def test_even_tiles_find_what_the_plain_grid_finds(detector):
    predict = PredictSettings(tile=256, overlap=64)
    even = Detector(Model(detector.info.model_copy(update={"predict": predict}), detector.model.weights))
    with Raster(PIXELS) as raster:
        assert plan_grids(raster, even.info, PredictOptions())[0].shape() == (288, 288)
        assert plan_grids(raster, even.info, PredictOptions(tile=256))[0].shape() == (256, 256)
    assert ap(even.predict(PIXELS, 0.01)) > ap(even.predict(PIXELS, 0.01, tile=256)) - 0.02


def test_scenes_in_threads_give_what_they_give_one_by_one(detector, tmp_path, monkeypatch):
    sides = (90, 150, 200, 256, 300, 500)
    paths = [write_raster(tmp_path / f"{side}.png", PIXELS[:side, -side:], "PNG") for side in sides]
    monkeypatch.setattr("tfrsdet.inference.detector.SMALL_FILE_BYTES", paths[-2].stat().st_size)
    in_main_thread = {}

    def work(path):
        in_main_thread[path] = threading.current_thread() is threading.main_thread()
        return detector.predict(path, 0.01)

    found = dict(detector.each_scene(work, [*paths, tmp_path / "missing.png"], lambda path: path))
    assert isinstance(found[tmp_path / "missing.png"], tfrsdet.InputError)
    assert [in_main_thread[path] for path in paths] == [False] * 5 + [True]
    for path in paths:
        alone = detector.predict(path, 0.01)
        np.testing.assert_array_equal(found[path].polygons, alone.polygons)
        np.testing.assert_array_equal(found[path].scores, alone.scores)


def test_a_file_and_its_array_give_the_same_boxes(detector, tmp_path):
    found = detector.predict(PIXELS)
    assert ap(found) > 0.8
    assert (found.boxes.shape, found.polygons.shape) == ((len(found), 5), (len(found), 4, 2))
    assert (np.diff(found.scores) <= 0).all() and found.scores.min() >= detector.info.min_score
    np.testing.assert_allclose(
        detector.predict(str(write_raster(tmp_path / "a.png", PIXELS, "PNG"))).boxes, found.boxes
    )


@pytest.mark.parametrize("search", [{"tile": 128, "overlap": 48}, {"flips": True}, {"zooms": (0.9, 1.1)}])
def test_other_ways_to_search_find_the_same_objects(detector, search):
    assert ap(detector.predict(PIXELS, 0.01, **search)) > ap(detector.predict(PIXELS, 0.01)) - 0.05


def test_boxes_return_to_the_scenes_own_pixels(detector, tmp_path):
    assert ap(detector.predict(resize(PIXELS, (1400, 1000)), scale=0.5).moved(0.5)) > 0.8
    # At 60 degrees north, a pixel that is square in degrees is half as wide as it is tall.
    degrees = {"crs": "EPSG:4326", "transform": from_origin(10, 60, 1e-5, 1e-5)}
    path = write_raster(tmp_path / "a.tif", resize(PIXELS, (1400, 500)), **degrees)
    assert ap(detector.predict(path, scale=0.5**0.5).moved(np.array([0.5, 1]))) > 0.8


@pytest.mark.parametrize("shape", [(300, 300, 3), (1, 1, 3), (3, 900)])
def test_an_empty_image_gives_empty_arrays(detector, shape):
    for model in (detector, tfrsdet.load("ships"), tfrsdet.load()):
        found = model.predict(np.random.default_rng(0).integers(60, 63, shape, np.uint8))
        assert [found.boxes.shape, found.polygons.shape, found.labels.shape] == [(0, 5), (0, 4, 2), (0,)]


def test_a_crowd_in_one_tile_is_all_returned(detector):
    best = SCENE.polygons[SCENE.classes.index("vehicle")].mean(0).astype(int)
    crowd = np.tile(PIXELS[best[1] - 16 : best[1] + 16, best[0] - 16 : best[0] + 16], (23, 31, 1))
    found = detector.predict(crowd, 0.05, tile=1024)
    centres = np.indices((31, 23)).reshape(2, -1).T * 32 + 16
    assert (np.linalg.norm(centres[:, None] - found.boxes[:, :2], axis=-1).min(1) < 5).sum() == 713


def test_what_is_not_an_image_is_named(detector, tmp_path):
    with pytest.raises(tfrsdet.InputError, match="height, width, bands"):
        detector.predict(PIXELS.ravel())
    with pytest.raises(tfrsdet.InputError, match="no such file"):
        detector.predict(tmp_path / "nothing.jpg")
