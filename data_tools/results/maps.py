"""Detections on a map: GeoJSON in longitude and latitude, and GeoPackage in the scene's own CRS."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
import shapely.geometry
from numpy.typing import NDArray
from rasterio.crs import CRS

from data_tools.boxes import Floats, Shapes
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.raster.georeference import WGS84, Georeference, cut_at_antimeridian, metres_between, reproject
from data_tools.results.qgis_style import style_table

LAYER = "detections"
# A GeoPackage is written in batches of about this many objects.
BATCH = 50_000

Columns = dict[str, NDArray[Any]]
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Placed(NamedTuple):
    """One scene's objects and its georeference. In a layer of many scenes, each object has its scene's name."""

    found: Detections
    place: Georeference
    scene: str | None = None


def ground_measures(found: Detections, lonlat: Floats) -> dict[str, Floats]:
    """From the objects' [n, 4, 2] corners: their length and width in metres, and bearings from true north.

    ``bearing_deg`` is that of the long axis, from 0 to 180. If the model gives headings, ``heading_deg`` is that of the
    front, from 0 to 360, or NaN for a class that has none.
    """
    edges = metres_between(lonlat, np.roll(lonlat, -1, 1))
    sides = (edges[:, :2] - edges[:, 2:]) / 2
    lengths = np.linalg.norm(sides, axis=-1)
    east, north = sides[np.arange(len(sides)), lengths.argmax(1)].T
    bearing = np.degrees(np.arctan2(east, north)).round(2) % 180
    measures = {"length_m": lengths.max(1), "width_m": lengths.min(1), "bearing_deg": bearing}
    if found.heading_classes:
        heading = np.degrees(np.arctan2(*-sides[:, 1].T)).round(2) % 360
        measures["heading_deg"] = np.where(np.isnan(found.headings), np.nan, heading)
    return {name: values.round(2) for name, values in measures.items()}


def with_nulls(values: NDArray[Any]) -> list[Any]:
    """A column as a list in which NaN is None, as JSON and CSV need it."""
    listed: list[Any] = values.tolist()
    return [value if value == value else None for value in listed] if (values != values).any() else listed


def attributes(part: Placed, lonlat: Floats) -> Columns:
    """A map layer's fields, given the objects' corners in longitude and latitude."""
    found = part.found
    scene = {} if part.scene is None else {"scene": np.full(len(found), part.scene, object)}
    return {
        "class": np.array(found.names, object),
        "score": found.scores.round(4),
        **ground_measures(found, lonlat),
        **scene,
    }


def features(part: Placed, crs: CRS) -> tuple[Shapes, Columns]:
    """The objects' outlines in a CRS, anticlockwise and cut in two at the antimeridian; and their fields."""
    lonlat = part.place.to_lonlat(part.found.polygons)
    rings = lonlat if crs == WGS84 else reproject(part.place.to_map(part.found.polygons), part.place.crs, crs)
    shapes = np.asarray(shapely.polygons(rings), object).reshape(-1)
    for index in _past_180(rings) if crs.is_geographic else ():
        shapes[index] = cut_at_antimeridian(rings[index])
    return shapely.orient_polygons(shapes), attributes(part, lonlat)


def to_geojson(found: Detections, place: Georeference) -> str:
    """One scene's objects, as ``geojson_text`` gives them."""
    return "".join(geojson_text([Placed(found, place)]))


def geojson_text(parts: Iterable[Placed]) -> Iterator[str]:
    """RFC 7946, a scene at a time: WGS 84, rings anticlockwise, and boxes cut in two at the antimeridian."""
    yield '{"type": "FeatureCollection", "features": [\n'
    for index, part in enumerate(part for part in parts if len(part.found)):
        lonlat = part.place.to_lonlat(part.found.polygons)
        columns = {name: with_nulls(values) for name, values in attributes(part, lonlat).items()}
        rows = (
            _encode({"type": "Feature", "properties": dict(zip(columns, values, strict=True)), "geometry": geometry})
            for geometry, *values in zip(_geometries(lonlat.round(8)), *columns.values(), strict=True)
        )
        yield ",\n" * bool(index) + ",\n".join(rows)
    yield "\n]}\n"


def to_geopackage(found: Detections, place: Georeference) -> bytes:
    """One scene's objects in its own CRS, as ``write_geopackage`` stores them."""
    cut = place.crs.is_geographic and len(_past_180(place.to_map(found.polygons))) > 0
    with tempfile.TemporaryDirectory() as folder:
        write_geopackage(file := Path(folder, "scene.gpkg"), [Placed(found, place)], place.crs, found.classes, cut)
        return file.read_bytes()


def write_geopackage(file: Path, parts: Iterable[Placed], crs: CRS, shown: Sequence[str], multi: bool) -> None:
    """A new file with one polygon layer, and a style with which QGIS colours the ``shown`` classes.

    Args:
        parts: At least one, though it may have no objects.
        multi: Whether boxes may be cut at the antimeridian, for which the layer must hold multipolygons.
    """
    import pyogrio.errors  # A second copy of GDAL, which only this format needs.
    import pyogrio.raw

    try:
        for index, batch in enumerate(_batches(parts)):
            shapes, tables = zip(*(features(part, crs) for part in batch), strict=True)
            pyogrio.raw.write(
                file,
                shapely.to_wkb(np.concatenate(shapes)),
                [np.concatenate([table[name] for table in tables]) for name in tables[0]],
                list(tables[0]),
                layer=LAYER,
                driver="GPKG",
                geometry_type="MultiPolygon" if multi else "Polygon",
                promote_to_multi=multi,
                crs=crs.to_wkt(),
                append=bool(index),
                dataset_options={"VERSION": "1.2"},  # Which the GDAL of any QGIS still in use opens without a warning.
            )
            classes = batch[0].found.classes
        style = style_table(LAYER, {name: classes.index(name) for name in shown})
        pyogrio.raw.write(file, None, list(style.values()), list(style), layer="layer_styles", driver="GPKG")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"{file.name}: cannot be written: {error}") from None


def _batches(parts: Iterable[Placed]) -> Iterator[list[Placed]]:
    batch, count = [], 0
    for part in parts:
        batch.append(part)
        if (count := count + len(part.found)) >= BATCH:
            yield batch
            batch, count = [], 0
    if batch:
        yield batch


def _past_180(rings: Floats) -> list[int]:
    """Which of [n, 4, 2] rings in degrees lie beyond ±180, or jump across it."""
    longitudes = rings[..., 0]
    return list(np.flatnonzero((np.abs(longitudes) > 180).any(1) | (np.ptp(longitudes, axis=1) > 180)))


def _geometries(rings: Floats) -> list[dict[str, Any]]:
    (x1, y1), (x2, y2) = (rings[:, 2] - rings[:, 0]).T, (rings[:, 3] - rings[:, 1]).T
    closed = np.where((x1 * y2 < y1 * x2)[:, None, None], rings[:, [0, 3, 2, 1, 0]], rings[:, [0, 1, 2, 3, 0]])
    geometries = [{"type": "Polygon", "coordinates": [ring]} for ring in closed.tolist()]
    for index in _past_180(rings):
        geometries[index] = shapely.geometry.mapping(shapely.orient_polygons(cut_at_antimeridian(rings[index])))
    return geometries
