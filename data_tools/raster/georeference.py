"""Where a raster's pixels are on the Earth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.transform
import rasterio.warp
import shapely
import shapely.affinity
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.io import DatasetReader

from data_tools.boxes import Floats
from data_tools.errors import InputError
from data_tools.files.texts import read_bytes
from data_tools.limits import YAML_BYTES

WGS84 = CRS.from_epsg(4326)
_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3


@dataclass(frozen=True)
class Georeference:
    """A CRS, and the affine transform, ground control points or RPCs that lead to it. Points are [..., 2], x first.

    Attributes:
        height: Of the ground in metres, which RPCs need. It is the scene's mean height.
        meridian: The longitude of the scene's middle, if the CRS is in degrees. Around it, the scene's longitudes run
            on without a jump, and so may pass 180.
    """

    crs: CRS
    model: Any
    height: float = 0.0
    meridian: float | None = None

    @classmethod
    def of(cls, dataset: DatasetReader, projection: Path | None = None) -> Georeference | None:
        """A raster's georeference, or None if it has no place on the Earth. A ``.prj`` file may supply the CRS."""
        if has_transform(dataset):
            crs = _read_projection(projection) if projection and not dataset.crs else dataset.crs
            if _is_earthly(crs):
                middle = (dataset.transform * (dataset.width / 2, dataset.height / 2))[0]
                return cls(crs, dataset.transform, meridian=middle if crs.is_geographic else None)
        points, crs = dataset.gcps
        if len(points) >= 3 and _is_earthly(crs):
            if not crs.is_geographic:
                return cls(crs, points)
            longitudes = _near(np.array([point.x for point in points]), points[0].x)
            points = [GroundControlPoint(p.row, p.col, x, p.y, p.z) for p, x in zip(points, longitudes, strict=True)]
            return cls(crs, points, meridian=longitudes.mean())
        return cls(WGS84, dataset.rpcs, dataset.rpcs.height_off, dataset.rpcs.long_off) if dataset.rpcs else None

    def to_map(self, pixels: Floats) -> Floats:
        """Pixels -> coordinates in the raster's own CRS."""
        if not pixels.size:
            return pixels
        x, y = pixels.reshape(-1, 2).T
        mapped = rasterio.transform.xy(self.model, y, x, np.full(len(x), self.height), offset="ul")
        return np.stack(mapped, -1).reshape(pixels.shape)

    def to_pixels(self, points: Floats) -> Floats:
        """Coordinates in the raster's own CRS -> pixels."""
        if not points.size:
            return points
        x, y = points.reshape(-1, 2).T
        x = x if self.meridian is None else _near(x, self.meridian)
        heights = np.full(len(x), self.height)
        rows, columns = rasterio.transform.rowcol(
            self.model, x, y, heights, op=np.positive, RPC_PIXEL_ERROR_THRESHOLD=1e-3
        )
        return np.stack([columns, rows], -1).reshape(points.shape)

    def to_lonlat(self, pixels: Floats) -> Floats:
        """Pixels -> WGS 84 longitude, within ±180, and latitude."""
        lonlat = reproject(self.to_map(pixels), self.crs, WGS84)
        return np.stack([_near(lonlat[..., 0], 0), lonlat[..., 1]], -1)

    def to_headings(self, pixels: Floats, bearings: Floats) -> Floats:
        """[n] degrees clockwise from true north at [n, 2] pixels -> degrees from +x toward +y. NaN stays NaN."""
        headings, known = np.full(len(pixels), np.nan), ~np.isnan(bearings)
        lonlat = self.to_lonlat(pixels[known, None] + np.array([[0, 0], [1, 0], [0, 1]]))
        (east_x, east_y), (north_x, north_y) = metres_between(lonlat[:, :1], lonlat[:, 1:]).T
        east, north = np.sin(np.radians(bearings[known])), np.cos(np.radians(bearings[known]))
        # The step in pixels that leads this way on the ground, by Cramer's rule.
        sign = np.sign(east_x * north_y - east_y * north_x)
        x, y = sign * (east * north_y - north * east_y), sign * (north * east_x - east * north_x)
        headings[known] = np.degrees(np.arctan2(y, x)) % 360
        return headings

    def footprint(self, size: tuple[int, int], crs: CRS, margin: float = 0) -> shapely.Geometry:
        """The ground under a raster of (width, height) and a margin of pixels, in any CRS. It may part at 180°."""
        frame = shapely.box(-margin, -margin, size[0] + margin, size[1] + margin)
        ring = shapely.get_coordinates(shapely.segmentize(frame, max(max(size) + 2 * margin, 1) / 16))
        lonlat = self.to_lonlat(ring)
        # A ring around a pole jumps only once.
        if (np.abs(np.diff(lonlat[:, 0])) > 180).sum() == 2:
            shape = shapely.transform(cut_at_antimeridian(lonlat), lambda points: reproject(points, WGS84, crs))
        else:
            shape = shapely.Polygon(reproject(self.to_map(ring), self.crs, crs))
        parts = shapely.get_parts(shapely.make_valid(shapely.get_parts(shape)))
        # Longitudes may also be counted from 0 to 360.
        turns = (-360, 0, 360) if crs.is_geographic else (0,)
        return shapely.union_all([shapely.affinity.translate(part, turn) for part in parts for turn in turns])

    def pixel_size(self, x: float, y: float) -> Floats:
        """The width and height on the ground, in metres, of the pixel at (x, y), whatever the CRS's own units."""
        corner, *neighbours = self.to_lonlat(np.array([[x, y], [x + 1, y], [x, y + 1]]))
        sizes: Floats = np.linalg.norm(metres_between(corner, np.array(neighbours)), axis=-1)
        return sizes


def reproject(points: Floats, source: CRS, target: CRS) -> Floats:
    """Takes [..., 2] points from one CRS to another."""
    if source == target or not points.size:
        return points
    return np.stack(rasterio.warp.transform(source, target, *points.reshape(-1, 2).T), -1).reshape(points.shape)


def cut_at_antimeridian(ring: Floats) -> shapely.Geometry:
    """A ring of [n, 2] longitudes and latitudes as a polygon within ±180, or as two if it crosses that meridian."""
    longitudes = _near(ring[:, 0], 0)
    if not (np.abs(longitudes - np.roll(longitudes, 1)) > 180).any():
        return shapely.Polygon(np.column_stack([longitudes, ring[:, 1]]))
    shape = shapely.Polygon(np.column_stack([longitudes % 360, ring[:, 1]]))
    west, east = (shapely.clip_by_rect(shape, start, -90, start + 180, 90) for start in (0, 180))
    return shapely.multipolygons(shapely.get_parts([west, shapely.affinity.translate(east, -360)]))


def has_transform(dataset: DatasetReader) -> bool:
    """Whether a raster's pixels have coordinates, in whatever CRS."""
    return not (dataset.transform.is_identity or dataset.transform.is_degenerate)


def metres_between(start: Floats, end: Floats) -> Floats:
    """The (east, north) steps between nearby [..., 2] longitudes and latitudes, on the WGS 84 ellipsoid."""
    latitude = np.radians(start[..., 1] + end[..., 1]) / 2
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    radii = np.stack([np.cos(latitude) / flattening**0.5, (1 - _ECCENTRICITY_SQUARED) / flattening**1.5], -1)
    steps: Floats = np.radians((end - start + 180) % 360 - 180) * radii * _EQUATORIAL_RADIUS
    return steps


def _near(longitudes: Floats, meridian: float) -> Floats:
    """The same longitudes, within 180° of a meridian. Those that are so already keep every digit."""
    with np.errstate(invalid="ignore"):
        near: Floats = longitudes - 360 * np.round((longitudes - meridian) / 360)
    return near


def _read_projection(path: Path) -> CRS:
    try:
        return CRS.from_wkt(read_bytes(path, YAML_BYTES).decode("utf-8-sig", "replace").strip())
    except CRSError:
        raise InputError(f"{path}: is not a CRS in WKT; export the image again with its CRS, or remove this") from None


def _is_earthly(crs: CRS | None) -> bool:
    return bool(crs and (crs.is_geographic or crs.is_projected))
