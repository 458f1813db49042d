import numpy as np
import pyogrio.raw
import pytest
import rasterio.warp
import shapely
from rasterio.transform import from_origin

from data_tools import records
from data_tools.boxes import from_polygons, to_polygons
from data_tools.convert import convert
from data_tools.errors import InputError
from data_tools.formats.folder import ReadOptions
from data_tools.framing import FILL, Framing
from data_tools.sources import read_sources
from data_tools.workers import Workers
from tests.support import UTM, write_raster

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
    manifest = convert(source, out, Framing(mode="tile", size=120, overlap=10), [1], Workers())
    tiles = list(records.read_shards(out / shard.file for shard in manifest.shards).as_numpy_iterator())
    assert [tile.placement[:2].tolist() for tile in tiles] == [[0, 0], [80, 0]]
    assert np.abs(tiles[0].image[90:].astype(int) - FILL).max() <= 2
    assert tiles[0].image[:80, :100].std() > 30
