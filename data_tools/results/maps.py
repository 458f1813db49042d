"""Detections on a map: GeoJSON in longitude and latitude, and GeoPackage in the scene's own CRS."""

import io
import json
from typing import Any

import numpy as np
import shapely
import shapely.geometry
from numpy.typing import NDArray

from data_tools.boxes import Floats
from data_tools.detections import Detections
from data_tools.raster.georeference import Georeference, cut_at_antimeridian, metres_between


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
    return [value if value == value else None for value in values.tolist()]


def _attributes(found: Detections, lonlat: Floats) -> dict[str, NDArray[Any]]:
    return {"class": np.array(found.names, object), "score": found.scores.round(4), **ground_measures(found, lonlat)}


def to_geojson(found: Detections, place: Georeference) -> str:
    """RFC 7946: WGS 84, rings anticlockwise, and boxes cut in two at the antimeridian."""
    lonlat = place.to_lonlat(found.polygons)
    columns = {name: with_nulls(values) for name, values in _attributes(found, lonlat).items()}
    features = [
        {"type": "Feature", "properties": {name: columns[name][index] for name in columns}, "geometry": _geometry(ring)}
        for index, ring in enumerate(lonlat)
    ]
    rows = ",\n".join(json.dumps(feature, ensure_ascii=False) for feature in features)
    return f'{{"type": "FeatureCollection", "features": [\n{rows}\n]}}\n'


def _geometry(ring: Floats) -> dict[str, Any]:
    return dict(shapely.geometry.mapping(shapely.orient_polygons(cut_at_antimeridian(ring.round(8)))))


def to_geopackage(found: Detections, place: Georeference) -> bytes:
    """One polygon layer, ``detections``."""
    import pyogrio.raw  # A second copy of GDAL, which only this format needs.

    rings = place.to_map(found.polygons)
    past_180 = place.crs.is_geographic and (np.abs(rings[..., 0]) > 180).any()
    shapes = shapely.orient_polygons(list(map(cut_at_antimeridian, rings)) if past_180 else shapely.polygons(rings))
    columns = _attributes(found, place.to_lonlat(found.polygons))
    buffer = io.BytesIO()
    pyogrio.raw.write(
        buffer,
        shapely.to_wkb(shapes),
        list(columns.values()),
        list(columns),
        layer="detections",
        driver="GPKG",
        geometry_type="MultiPolygon" if past_180 else "Polygon",
        promote_to_multi=bool(past_180),
        crs=place.crs.to_wkt(),
        dataset_options={"VERSION": "1.2"},  # Which the GDAL of any QGIS still in use opens without a warning.
    )
    return buffer.getvalue()
