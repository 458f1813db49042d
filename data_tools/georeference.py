"""Where a raster's pixels are on the Earth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import rasterio.transform
import rasterio.warp
from rasterio.crs import CRS
from rasterio.io import DatasetReader

from data_tools.boxes import Floats

WGS84 = CRS.from_epsg(4326)
_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3


@dataclass(frozen=True)
class Georeference:
    """A CRS, and the affine transform, ground control points or RPCs that lead to it. Points are [..., 2], x first.

    Attributes:
        height: Of the ground in metres, which RPCs need. It is the scene's mean height.
    """

    crs: CRS
    model: Any
    height: float = 0.0

    @classmethod
    def of(cls, dataset: DatasetReader) -> "Georeference | None":
        """A raster's georeference, or None if it has no place on the Earth."""
        if _is_earthly(dataset.crs) and not (dataset.transform.is_identity or dataset.transform.is_degenerate):
            return cls(dataset.crs, dataset.transform)
        points, crs = dataset.gcps
        if len(points) >= 3 and _is_earthly(crs):
            return cls(crs, points)
        return cls(WGS84, dataset.rpcs, dataset.rpcs.height_off) if dataset.rpcs else None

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
        heights = np.full(len(x), self.height)
        rows, columns = rasterio.transform.rowcol(
            self.model, x, y, heights, op=np.positive, RPC_PIXEL_ERROR_THRESHOLD=1e-3
        )
        return np.stack([columns, rows], -1).reshape(points.shape)

    def to_lonlat(self, pixels: Floats) -> Floats:
        """Pixels -> WGS 84 longitude and latitude."""
        return reproject(self.to_map(pixels), self.crs, WGS84)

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


def metres_between(start: Floats, end: Floats) -> Floats:
    """The (east, north) steps between nearby [..., 2] longitudes and latitudes, on the WGS 84 ellipsoid."""
    latitude = np.radians(start[..., 1] + end[..., 1]) / 2
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    radii = np.stack([np.cos(latitude) / flattening**0.5, (1 - _ECCENTRICITY_SQUARED) / flattening**1.5], -1)
    steps: Floats = np.radians((end - start + 180) % 360 - 180) * radii * _EQUATORIAL_RADIUS
    return steps


def _is_earthly(crs: CRS | None) -> bool:
    return bool(crs and (crs.is_geographic or crs.is_projected))
