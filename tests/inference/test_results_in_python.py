"""What ``Detector.predict`` takes and returns, beyond the arrays."""

import json
import pickle

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image

import tfrsdet
from data_tools.drawing import colour_of
from tests.painted import World, read_layer, zones
from tests.support import write

WORLD = World()


@pytest.fixture
def detector(finder):
    return tfrsdet.load(finder.model)


@pytest.fixture
def scene(tmp_path):
    return WORLD.write(tmp_path / "port.tif")


def test_results_and_selections_of_them_know_their_place(detector, scene):
    found = detector.predict(scene)
    assert repr(found) == f"<Detections in {scene} (640 x 400 px, EPSG:32631): ship: 30, plane: 10>"
    frame = pickle.loads(pickle.dumps(found)).to_geodataframe()
    assert (frame.crs.to_epsg(), WORLD.matches(frame)) == (32631, list(range(40)))
    np.testing.assert_allclose(frame.length_m, found.boxes[:, 2] / 2 / 0.9996, atol=0.01)
    assert WORLD.matches(found[found.labels == 1].to_geodataframe()) == list(range(3, 40, 4))
    empty = found[:0].to_geodataframe()
    assert (empty.dtypes.to_dict(), empty.crs) == (frame.dtypes.to_dict(), frame.crs)


def test_without_a_georeference_the_frame_is_in_pixels(detector, tmp_path):
    found = detector.predict(WORLD.pixels, classes="plane")
    frame = found.to_geodataframe()
    assert (frame.crs, list(frame), set(found.labels)) == (None, ["class", "score", "heading", "geometry"], {1})
    np.testing.assert_allclose(frame.centroid.get_coordinates(), found.boxes[:, :2])
    assert repr(found[:0]) == "<Detections in the array (640 x 400 px): nothing>"
    with pytest.raises(tfrsdet.InputError, match="cannot go on a map"):
        found.save(tmp_path / "a.gpkg")
    with pytest.raises(tfrsdet.InputError, match="an area cannot be laid"):
        detector.predict(WORLD.pixels, area=zones([shapely.box(0, 0, 9, 9)]))


def test_a_plot_shows_inline_and_outlives_its_dataset(detector, scene):
    with rasterio.open(scene) as dataset:
        found = detector.predict(dataset, classes=["plane"])
    picture = found.plot()
    assert (picture.size, picture._repr_png_()[1:4], found.plot(320).size) == ((640, 400), b"PNG", (320, 200))
    changed = np.argwhere((np.asarray(picture) != WORLD.pixels).any(-1))[:, ::-1]
    planes = shapely.multipolygons(shapely.polygons(found.polygons))
    assert np.mean(shapely.dwithin(planes, shapely.points(changed), 3)) > 0.25
    assert np.abs(np.asarray(picture, int) - colour_of(1)).sum(-1).min() == 0


def test_save_writes_what_predict_does_and_spares_an_edited_file(detector, finder, scene, tmp_path):
    found = detector.predict(scene)
    out = tfrsdet.predict(scene, model=finder.model, out=tmp_path / "found", format="json,csv,geojson,yolo").path
    for suffix in (".json", ".csv", ".geojson", ".txt"):
        assert found.save(tmp_path / f"mine{suffix}").read_bytes() == (out / f"port{suffix}").read_bytes()
    for _ in range(2):
        assert WORLD.matches(read_layer(found.save(tmp_path / "new" / "mine.gpkg"))) == list(range(40))
    assert [Image.open(found.save(tmp_path / name)).format for name in ("a.png", "a.JPG")] == ["PNG", "JPEG"]
    for name, message in {"mine.json": "was changed since", "mine.kml": "unknown suffix"}.items():
        with pytest.raises(tfrsdet.InputError, match=message):
            found.save(write(tmp_path / name, "{}"))
        assert json.loads((tmp_path / name).read_text()) == {}


@pytest.mark.parametrize("seed", range(6))
def test_an_area_gives_the_very_objects_that_a_whole_search_has_there(detector, scene, seed):
    random = np.random.default_rng(seed)
    area = shapely.union_all(shapely.buffer(shapely.points(random.uniform(0, (640, 400), (3, 2))), 70))
    whole, part = detector.predict(scene), detector.predict(scene, area=zones([area], 3857))
    expected = whole[shapely.contains_xy(area, whole.boxes[:, :2])]
    assert len(expected) == len(part) > 0
    np.testing.assert_allclose(*(each.boxes[np.argsort(each.boxes[:, 0])] for each in (part, expected)), atol=1e-6)


def test_an_object_that_reaches_far_out_of_the_area_is_whole(detector, finder, tmp_path):
    world = World().paint([[320, 50, 500, 20, 0]], [0])
    found = detector.predict(world.write(tmp_path / "a.tif"), area=zones([shapely.box(318, 48, 322, 52)]).geometry)
    assert world.matches(found.to_geodataframe()) == [0]
    assert finder.tiles <= 12  # Of 24.
    assert found.plot().size[0] > 5 * found.plot().size[1]


def test_an_area_beside_the_scene_finds_nothing_and_says_so(detector, finder, scene, caplog):
    found = detector.predict(scene, area=zones([shapely.box(640, 0, 700, 50)]))
    assert (len(found), finder.tiles, "heading_deg" in found.to_geodataframe()) == (0, 0, True)
    assert "lies outside the area" in caplog.text
    with pytest.raises(tfrsdet.InputError, match=r"GeoSeries\(\[polygon\], crs"):
        detector.predict(scene, area=shapely.box(0, 0, 1, 1))
