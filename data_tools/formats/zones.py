"""Polygons that a user gives, in any CRS: the area to search, or the zones to count in."""

import os
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import rasterio.warp
import shapely
from rasterio.crs import CRS

from data_tools.boxes import Floats, Ints, Shapes
from data_tools.dataset import Notes
from data_tools.errors import InputError, missing
from data_tools.files.writing import fingerprint
from data_tools.formats.layer_files import SUFFIXES, Layer, read_layers
from data_tools.raster.georeference import WGS84, reproject
from data_tools.raster.ground import Ground

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

type Polygons = str | os.PathLike[str] | GeoDataFrame | GeoSeries

_NAME_FIELDS = ("name", "zone")
# A centre is moved by this many pixels, so that one on the border of two zones is in only one of them.
_NUDGE = (1.3e-4, 0.7e-4)


class Zones:
    """One layer of polygons.

    Attributes:
        source: How messages name it.
        notes: What was passed over in reading it.
    """

    def __init__(self, layer: Layer, notes: Notes) -> None:
        self.source, self.notes = str(layer.file), notes
        self._layer = replace(layer, shapes=_valid(layer.shapes))
        if shapely.is_empty(self._layer.shapes).all():
            raise InputError(f"{self.source}: has no polygons; give points or lines a buffer first")
        self._extent = _extent_in_degrees(self._layer)

    @classmethod
    def read(cls, polygons: Polygons) -> Self:
        """From a file, from ``FILE:LAYER`` if it has several layers, or from a GeoDataFrame or GeoSeries."""
        notes = Notes()
        is_file = isinstance(polygons, str | os.PathLike)
        return cls(_from_file(Path(polygons), notes) if is_file else _from_geopandas(polygons, notes), notes)

    @cached_property
    def digest(self) -> str:
        """Changes with the polygons."""
        return fingerprint(self._layer.crs.to_wkt(), shapely.to_wkb(self._layer.shapes).tolist())

    @cached_property
    def names(self) -> list[str]:
        """From a field such as ``name``, or else one of text, or else the features' numbers. No two are alike."""
        layer = self._layer
        fields = {key.casefold(): values.tolist() for key, values in layer.fields.items()}
        texts = [values for values in fields.values() if any(isinstance(value, str) for value in values)]
        choices = [
            *(fields[key] for key in _NAME_FIELDS if key in fields),
            *(values for key, values in fields.items() if "name" in key),
            *sorted(texts, key=lambda values: -len(set(map(str, values)))),
            fields.get("id", layer.ids),
        ]
        names = [
            str(number) if value is None or value != value or value == "" else str(value)
            for value, number in zip(choices[0], layer.ids, strict=True)
        ]
        uses = Counter(names)
        return [
            name if uses[name] == 1 else f"{name} ({number})" for name, number in zip(names, layer.ids, strict=True)
        ]

    def on(self, ground: Ground) -> tuple[Ints, Shapes]:
        """The indices of the polygons that lie on a scene, and their parts on it, in its pixels."""
        # Far from the layer, its projection may not hold.
        if not shapely.intersects(self._extent, ground.footprint):
            return np.empty(0, np.int64), np.empty(0, object)
        indices, shapes = self._layer.on(ground.size, ground.place, clip=True)
        shapes = _valid(shapely.intersection(_valid(shapes), ground.frame))
        real = shapely.area(shapes) > 0.01 * shapely.length(shapes)  # Not a sliver that rounding left at the edge.
        return indices[real], shapes[real]

    def area_on(self, ground: Ground) -> shapely.Geometry:
        """All that the polygons cover of a scene, in its pixels."""
        return shapely.union_all(self.on(ground)[1])

    def holding(self, ground: Ground, points: Floats) -> tuple[Ints, Ints]:
        """Pairs of an index into [n, 2] points of a scene, and that of a polygon in which the point lies."""
        crs = self._layer.crs
        placed = reproject(ground.place.to_map(points + _NUDGE), ground.place.crs, crs)
        turns = (0, -360, 360) if crs.is_geographic else (0,)
        pairs = [self._layer.tree.query(shapely.points(placed + np.array([turn, 0])), "intersects") for turn in turns]
        which, zones = np.hstack(pairs)
        return which, zones

    def share_under(self, index: int, grounds: list[Ground]) -> float:
        """How much of one polygon these scenes cover, from 0 to 1."""
        shape = self._layer.shapes[index]
        covered = shapely.union_all([ground.place.footprint(ground.size, self._layer.crs) for ground in grounds])
        return float(shapely.intersection(shape, covered).area / shape.area) if shape.area else 0.0


def _from_file(path: Path, notes: Notes) -> Layer:
    file, _, name = (str(path), "", "") if path.is_file() else str(path).rpartition(":")
    if not Path(file).is_file():
        raise missing(path, "file")
    if Path(file).suffix.lower() not in (*SUFFIXES, ".json"):
        raise InputError(f"{file}: polygons are read from {', '.join(SUFFIXES)} files; save it as one of those")
    layers = read_layers(Path(file), notes)
    chosen = [layer for layer in layers if (layer.name == name if name else len(layer.shapes))]
    if len(chosen) > 1 or (name and not chosen):
        names = ", ".join(layer.name for layer in layers)
        raise InputError(f"{file}: has the layers {names}; name one of them, as in {file}:LAYER")
    if not layers:
        raise InputError(f"{file}: has no polygons")
    return (chosen or layers)[0]


def _from_geopandas(frame: GeoDataFrame | GeoSeries, notes: Notes) -> Layer:
    if not getattr(frame, "crs", None):
        raise InputError(
            f"expected a file of polygons, or a GeoDataFrame or GeoSeries with a CRS, but got a {type(frame).__name__} "
            "without one; for a Shapely polygon, pass geopandas.GeoSeries([polygon], crs=...)"
        )
    shapes, source = frame.geometry.to_numpy(), f"the {type(frame).__name__}"
    usable = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)
    notes["features skipped for not being polygons"] += [f"{source}: row {row}" for row in frame.index[~usable]]
    keys = [key for key in getattr(frame, "columns", ()) if key != frame.geometry.name]
    fields = {str(key): frame[key].to_numpy(object, na_value=None)[usable] for key in keys}
    crs, rows = CRS.from_wkt(frame.crs.to_wkt()), frame.index.to_numpy()[usable]
    return Layer(Path(source), source, crs, shapely.force_2d(shapes[usable]), rows, fields)


def _valid(shapes: Shapes) -> Shapes:
    """Polygons that do not cross themselves, with no stray lines or points."""
    return np.asarray(shapely.make_valid(shapes, method="structure", keep_collapsed=False), object)


def _extent_in_degrees(layer: Layer) -> shapely.Geometry:
    """A generous box of longitudes and latitudes around a layer."""
    bounds = shapely.total_bounds(layer.shapes)
    is_earthly = layer.crs.is_geographic or layer.crs.is_projected
    in_range = np.isfinite(bounds).all() and not (layer.crs.is_geographic and (np.abs(bounds) > (360, 90.1) * 2).any())
    if not (is_earthly and in_range):
        raise InputError(
            f"{layer.file}: its coordinates are not places on the Earth in its CRS; "
            "a GeoJSON file that names no CRS must hold longitudes, and then latitudes"
        )
    west, south, east, north = extent = rasterio.warp.transform_bounds(layer.crs, WGS84, *bounds, densify_pts=64)
    if not np.isfinite(extent).all():
        west, south, east, north = -180, -90, 180, 90
    east += 360 * (east < west)
    return shapely.union_all([shapely.box(west + x - 1, south - 1, east + x + 1, north + 1) for x in (-360, 0, 360)])
