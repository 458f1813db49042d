"""Reads the polygon layers of a GeoPackage, a Shapefile or a GeoJSON file, and lays them over a scene."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from data_tools import limits
from data_tools.boxes import Floats, Ints, Shapes
from data_tools.dataset import Notes
from data_tools.errors import InputError
from data_tools.files.texts import is_number, read_head, read_json
from data_tools.raster.georeference import Georeference, reproject

SUFFIXES = (".gpkg", ".shp", ".geojson")


@dataclass
class Layer:
    """A layer's polygons and attributes, and which of the polygons have been found on a scene."""

    file: Path
    name: str
    crs: CRS
    shapes: Shapes
    ids: NDArray[Any]
    fields: dict[str, NDArray[Any]]
    placed: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.tree = shapely.STRtree(self.shapes)

    def where(self, index: int) -> str:
        """How a message names one polygon."""
        return f"{self.file}: layer {self.name}, feature {self.ids[index]}"

    def column(self, *names: str) -> NDArray[Any] | None:
        """The first of these fields that the layer has, in any letter case."""
        fields = {name.casefold(): values for name, values in self.fields.items()}
        return next((fields[name] for name in names if name in fields), None)

    def numbers(self, *names: str) -> Floats:
        """That field as [n] numbers, with NaN wherever there is none."""
        values = self.column(*names)
        if values is None:
            return np.full(len(self.shapes), np.nan)
        if values.dtype.kind not in "fiu":
            values = np.array([float(text) if is_number(text) else np.nan for text in map(str, values)])
        return np.where(np.isfinite(values), values, np.nan)

    def scene_names(self) -> list[str]:
        """[n]: each polygon's scene, as ``predict`` names it in a layer of many scenes; empty where none is given."""
        values = self.column("scene")
        if values is None:
            return [""] * len(self.shapes)
        return [str(value) if value is not None and value == value else "" for value in values.tolist()]

    def on(self, size: tuple[int, int], place: Georeference, clip: bool = False) -> tuple[Ints, Shapes]:
        """The indices of the polygons that touch a raster of (width, height), and those polygons in its pixels."""
        footprint = place.footprint(size, self.crs)
        indices = np.sort(self.tree.query(footprint, "intersects"))
        shapes = self.shapes[indices]
        if clip:
            # An area may reach far beyond the scene, where the scene's projection no longer holds.
            near = shapely.intersection(shapely.make_valid(shapes), footprint.buffer(footprint.length / 400))
            shapes = shapely.segmentize(near, footprint.length / 64)
        return indices, shapely.transform(
            shapes, lambda points: place.to_pixels(reproject(points, self.crs, place.crs))
        )


def read_layers(file: Path, notes: Notes) -> list[Layer]:
    """Every layer that has geometries, with its polygons alone. What is passed over goes into the notes."""
    import pyogrio.errors  # A second copy of GDAL, which only map layers need.
    import pyogrio.raw

    is_xml = read_head(file).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    # GDAL goes by content, and a description of remote layers, or a CRS given as a link, would make it call a server.
    if is_xml or (file.suffix.lower().endswith("json") and _links_crs(file)):
        raise InputError(f"{file}: is XML, or gives its CRS as a link; save the layer as a GeoPackage")
    layers = []
    try:
        with warnings.catch_warnings(action="ignore"):  # Reading makes the same complaints.
            names = [name for name, geometry_type in pyogrio.list_layers(file) if geometry_type]
            count = max((pyogrio.read_info(file, layer=name)["features"] for name in names), default=0)
        limits.check(file, count, limits.FEATURES_IN_A_LAYER, "features in a layer")
        for name in names:
            with warnings.catch_warnings(record=True, action="always") as complaints:
                meta, ids, geometries, columns = pyogrio.raw.read(file, layer=name, force_2d=True, return_fids=True)
            notes["faults that GDAL passed over"] += [f"{file}: {each.message}" for each in complaints]
            if not meta["crs"]:
                raise InputError(f"{file}: layer {name} has no CRS; a Shapefile needs its .prj file beside it")
            shapes = shapely.from_wkb(geometries, on_invalid="fix")
            usable = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)
            notes["features skipped for not being polygons"] += [f"{file}: feature {i}" for i in ids[~usable]]
            fields = {str(key): column[usable] for key, column in zip(meta["fields"], columns, strict=True)}
            layers.append(Layer(file, name, CRS.from_user_input(meta["crs"]), shapes[usable], ids[usable], fields))
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"{file}: cannot be read as a map layer: {error}") from None
    return layers


def _links_crs(file: Path) -> bool:
    values = read_json(file)
    crs = values.get("crs") if isinstance(values, dict) else None
    return isinstance(crs, dict) and (str(crs.get("type")).lower() in ("link", "url"))
