import numpy as np
import pyogrio.raw
import pytest
import rasterio.warp
import shapely
from rasterio.transform import from_origin

from data_tools.boxes import from_polygons, to_polygons
from data_tools.errors import InputError
from data_tools.formats.folder import ReadOptions
from data_tools.formats.sources import read_sources
from data_tools.parallel import Workers
from data_tools.raster.input_spec import PAD_VALUE, InputSpec
from data_tools.records import reader as records
from data_tools.records.conversion import convert
from tests.support import UTM, write, write_raster

# Two scenes of 200 px side by side. The third box is 60% on the first; the fourth is on neither.
BOXES = [[50, 60, 40, 10, 30], [330, 100, 60, 20, -70], [195, 150, 50, 10, 0], [900, 900, 10, 5, 0]]
NAMES = ["ship", "bärge", "ship", "ship"]


def write_layer(path, boxes, crs="EPSG:4326", layer=None, **fields):
    x, y = UTM["transform"] * tuple(to_polygons(boxes).reshape(-1, 2).T)
    corners = np.stack(rasterio.warp.transform(UTM["crs"], crs, x, y), -1).reshape(-1, 4, 2)
    columns = [np.array(values, object) for values in fields.values()]
    shapes = shapely.to_wkb(shapely.polygons(corners))
    pyogrio.raw.write(path, shapes, columns, list(fields), layer=layer, geometry_type="Polygon", crs=crs)


@pytest.fixture
def project(tmp_path):
    pixels = np.random.default_rng(0).integers(200, 2000, (200, 200, 3)).astype(np.uint16)
    for name, west in {"a": 500_000, "b": 500_100}.items():
        write_raster(tmp_path / f"{name}.tif", pixels, crs=UTM["crs"], transform=from_origin(west, 5_700_000, 0.5, 0.5))
    return tmp_path


@pytest.mark.parametrize(
    ("file", "crs"), [("l.gpkg", "EPSG:3857"), ("l.shp", "EPSG:32632"), ("l.geojson", "EPSG:4326")]
)
def test_one_layer_in_any_crs_over_many_scenes(project, file, crs):
    write_layer(project / file, BOXES, crs, kind=NAMES)
    source = read_sources([project], ReadOptions(class_field="Kind"))
    first, second = source.scenes
    np.testing.assert_allclose(from_polygons(first.polygons), [BOXES[0], [185, 150, 30, 10, 0]], atol=1e-3)
    np.testing.assert_allclose(
        from_polygons(second.polygons), [[130, 100, 60, 20, -70], [10, 150, 20, 10, 0]], atol=1e-3
    )
    assert (second.classes, second.difficult.tolist()) == (("bärge", "ship"), [False, True])
    assert len(source.notes["objects on no scene, or outside the labelled area"]) == 1


def test_the_class_field_is_usual_named_or_absent(project):
    write_layer(project / "l.gpkg", BOXES, **{"class": NAMES})
    assert read_sources([project / "l.gpkg"]).classes == ("bärge", "ship")
    write_layer(project / "boats.gpkg", BOXES)
    assert read_sources([project / "boats.gpkg"]).classes == ("boats",)
    write_layer(project / "m.gpkg", BOXES, kind=["ship", None, "ship", "ship"])
    with pytest.raises(InputError, match="--class-field: kind"):
        read_sources([project / "m.gpkg"])
    with pytest.raises(InputError, match="feature 2: the field 'kind' is empty"):
        read_sources([project / "m.gpkg"], ReadOptions(class_field="kind"))


def test_a_missing_or_wrong_crs_is_named(project):
    write_layer(project / "l.shp", BOXES, "EPSG:32632")
    (project / "l.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    with pytest.raises(InputError, match="no label lies on a georeferenced scene"):
        read_sources([project])
    (project / "l.prj").unlink()
    with pytest.raises(InputError, match=r"has no CRS.*\.prj"):
        read_sources([project])


@pytest.mark.parametrize("by_option", [False, True])
def test_ground_outside_the_labelled_area_is_not_learnt(project, tmp_path_factory, by_option):
    write_layer(project / "l.gpkg", BOXES, layer="ships")
    area = project / ("done.geojson" if by_option else "l.gpkg")
    write_layer(area, [[0, 0, 200, 160, 0]], layer="aoi")
    source = read_sources([project], ReadOptions(area=area if by_option else None))
    assert [(scene.name, scene.classes) for scene in source.scenes] == [("a", ("ships",))]
    out = tmp_path_factory.mktemp("records")
    manifest = convert(source, out, InputSpec(mode="tile", size=120, overlap=10), [1], Workers())
    tiles = list(records.read_shards(out / shard.file for shard in manifest.shards).as_numpy_iterator())
    assert [tile.placement[:2].tolist() for tile in tiles] == [[0, 0], [80, 0]]
    assert np.abs(tiles[0].image[90:].astype(int) - PAD_VALUE).max() <= 2
    assert tiles[0].image[:80, :100].std() > 30


def dates(folder, images, layers):
    """Images of one ground, and layers with the first box, the second, and so on. Gives each image's classes."""
    for image in images.split():
        write_raster(folder / image, np.ones((200, 400), np.uint8), **UTM)
    for index, (file, _, layer) in enumerate(each.partition(":") for each in layers.split()):
        (folder / file).parent.mkdir(exist_ok=True)
        write_layer(folder / file, [BOXES[index]], layer=layer or None, label=[NAMES[index]])
    return {scene.image.relative_to(folder).as_posix(): scene.classes for scene in read_sources([folder]).scenes}


@pytest.mark.parametrize(
    ("images", "layers"),
    [
        ("images/march.tif images/june.tif", "geojson/march.geojson geojson/june.geojson"),
        ("port_1.tif port_11.tif", "port_1_labels.shp port_11_labels.shp"),
        ("tile_1_2.tif tile_2_1.tif", "tile_1_2.gpkg tile_2_1.gpkg"),
        ("RGB_port_img1.tif RGB_port_img2.tif", "ships_port_img1.geojson ships_port_img2.geojson"),
        ("march/scene.tif june/scene.tif", "march/labels.gpkg june/labels.gpkg"),
        ("march/scene.tif june/scene.tif", "march/scene.gpkg june/scene.gpkg"),
        ("march.tif june.tif", "labels.gpkg:march labels.gpkg:june"),
    ],
)
def test_a_layer_named_for_an_image_labels_that_one_alone(tmp_path, images, layers):
    assert dates(tmp_path, images, layers) == dict(zip(images.split(), [("ship",), ("bärge",)], strict=True))


def test_a_date_without_a_file_is_left_out_and_one_with_an_empty_file_is_background(tmp_path):
    write(tmp_path / "may.geojson", '{"type": "FeatureCollection", "features": []}')
    assert dates(tmp_path, "march.tif may.tif june.tif", "march.geojson") == {"march.tif": ("ship",), "may.tif": ()}


def test_layers_of_a_class_each_label_every_image(tmp_path):
    found = dates(tmp_path, "a.tif b.tif", "ships.gpkg tugs.gpkg")
    assert found == dict.fromkeys(["a.tif", "b.tif"], ("ship", "bärge"))


def test_a_layer_that_reaches_beyond_its_namesake_labels_all(project):
    write_layer(project / "a.gpkg", BOXES[:2], label=NAMES[:2])
    assert [scene.classes for scene in read_sources([project]).scenes] == [("ship",), ("bärge",)]


def test_files_named_for_images_are_not_classes(project):
    write_layer(project / "a.geojson", BOXES[:1])
    write_layer(project / "b.geojson", BOXES[1:2])
    assert read_sources([project]).object_counts() == {"object": 2}


def test_one_layer_in_two_formats_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"l\.gpkg: seems to be another copy of .*l\.geojson"):
        dates(tmp_path, "a.tif", "l.geojson l.gpkg")


def test_the_field_scene_keeps_two_dates_apart(project):
    """The last box was added by hand, and has no scene. Nothing says that b was ever searched."""
    write(project / "a2.tif", (project / "a.tif").read_bytes())
    boxes = [BOXES[0], [120, 60, 40, 10, 0], [120, 120, 40, 10, 0]]
    write_layer(project / "all.gpkg", boxes, category=["ship", "barge", "tug"], scene=["a", "a", None])
    assert {scene.name: scene.classes for scene in read_sources([project]).scenes} == {"a": ("ship", "barge", "tug")}
    write_layer(project / "all.gpkg", boxes, category=["ship", "barge", "tug"], scene=["a", "a2", "a2"])
    found = {scene.name: scene.classes for scene in read_sources([project]).scenes}
    assert found == {"a": ("ship",), "a2": ("barge", "tug")}
    write_layer(project / "all.gpkg", boxes, category=["ship", "barge", "tug"], scene=["a", "a2", None])
    with pytest.raises(InputError, match="feature 3: lies on a, a2; name its scene"):
        read_sources([project])


def test_a_field_scene_that_names_no_image_is_only_an_attribute(project):
    write_layer(project / "l.gpkg", BOXES[:2], category=NAMES[:2], scene=["harbour", "river"])
    assert [scene.classes for scene in read_sources([project]).scenes] == [("ship",), ("bärge",)]


def test_a_bearing_chooses_the_front_edge(project):
    """The box's long side runs 30 degrees below east. West-north-west is 300 on a map, and 210 in pixels."""
    write_layer(project / "l.gpkg", [BOXES[0]] * 3, category=["ship"] * 3, heading_deg=["290", "30", None])
    np.testing.assert_allclose(read_sources([project]).scenes[0].headings, [210, 300, np.nan], atol=1e-3)


def test_boxes_drawn_on_a_scene_in_which_nothing_was_found(project):
    boxes = [*BOXES[:2], [395, 100, 30, 10, 0]]  # The last reaches over the edge of b.
    write_layer(project / "all.gpkg", boxes, category=["ship", "barge", "tug"], scene=["a", None, None])
    assert [scene.classes for scene in read_sources([project]).scenes] == [("ship",), ("barge", "tug")]
