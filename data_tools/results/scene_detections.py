"""Detections that know their scene, and so can be mapped, drawn and saved."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import shapely
from PIL import Image

from data_tools.detections import Detections, summary
from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.results import maps
from data_tools.results.outputs import SCENE_FORMATS, SearchedScene

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_FORMATS = {".gpkg": "gpkg", ".geojson": "geojson", ".csv": "csv", ".json": "json", ".txt": "yolo"}
_FORMATS |= {".jpg": "picture", ".jpeg": "picture"}


@dataclass(frozen=True, repr=False)
class SceneDetections(Detections):
    """What ``Detector.predict`` returns. A selection, such as ``found[found.scores > 0.5]``, keeps its scene."""

    scene: SearchedScene = field(kw_only=True)

    @classmethod
    def of(cls, found: Detections, scene: SearchedScene) -> Self:
        """The same objects, with their scene."""
        fields = {name: getattr(found, name) for name in Detections.__dataclass_fields__}
        return cls(**fields, scene=scene)

    def __repr__(self) -> str:
        scene = self.scene
        code = scene.georeference and scene.georeference.crs.to_authority()
        crs = f", {':'.join(code) if code else 'georeferenced'}" if scene.georeference else ""
        return f"<Detections in {scene.name} ({scene.size[0]} x {scene.size[1]} px{crs}): {summary(self.counts)}>"

    def to_geodataframe(self) -> "GeoDataFrame":
        """A row an object, with a GeoPackage's fields, in the scene's CRS. Without a georeference, it is in pixels."""
        from geopandas import GeoDataFrame, GeoSeries  # It takes a second to load.

        if place := self.scene.georeference:
            shapes, columns = maps.features(maps.Placed(self, place), place.crs)
        else:
            shapes = shapely.polygons(self.polygons)
            columns = {"class": np.array(self.names, object), "score": self.scores.round(4)}
            columns |= {"heading": self.headings} if self.heading_classes else {}
        geometry = GeoSeries(shapes, crs=place.crs.to_wkt() if place else None)
        return GeoDataFrame(columns, geometry=geometry).astype({"class": str})

    def plot(self, longest: int = 1600) -> Image.Image:
        """The scene with its boxes, at up to ``longest`` pixels. A notebook shows it inline. It reads the scene."""
        if not (isinstance(longest, int) and longest > 0):
            raise InputError(f"longest={longest!r}: must be a whole number of pixels")
        return Image.fromarray(self.scene.picture(self, longest))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes ``.gpkg``, ``.geojson``, ``.csv``, ``.json``, YOLO's ``.txt``, or a picture as ``.jpg`` or ``.png``.

        Raises:
            InputError: The suffix is another, a map needs a georeference, or the file is someone else's or edited.
        """
        path = Path(path)
        if (suffix := path.suffix.lower()) == ".png":
            Image.fromarray(self.scene.picture(self)).save(buffer := io.BytesIO(), "PNG")
            ledger.write(path, buffer.getvalue())
        elif suffix in _FORMATS:
            ledger.write(path, SCENE_FORMATS[_FORMATS[suffix]].content(self.scene, self))
        else:
            raise InputError(f"{path}: unknown suffix; choose from {', '.join(_FORMATS)} and .png")
        return path
