"""The formats that ``predict`` writes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import shapely

from data_tools import drawing
from data_tools.boxes import Pixels
from data_tools.detections import Detections
from data_tools.files.listing import CLASS_PNG_SUFFIX, CLASS_TIFF_SUFFIX, PICTURE_SUFFIX
from data_tools.formats import yolo
from data_tools.raster import photos
from data_tools.raster.georeference import Georeference
from data_tools.raster.ground import Ground, unplaced
from data_tools.raster.reading import Raster
from data_tools.results import class_maps, maps, tables


@dataclass(frozen=True)
class SearchedScene:
    """What the formats need to know of a scene.

    Attributes:
        georeference: None unless it can go on a map.
        open: Gives its raster, for the few formats that need more.
        area: The part that was searched, in pixels; None for all of it.
    """

    name: str
    size: tuple[int, int]
    georeference: Georeference | None
    open: Callable[[], AbstractContextManager[Raster]] = field(repr=False)
    area: shapely.Geometry | None = None

    @classmethod
    def of(cls, raster: Raster, area: shapely.Geometry | None = None) -> Self:
        """It can give its raster for as long as that stays open."""
        ground = Ground.under(raster)
        return cls(raster.name, raster.size, ground.place if ground else None, lambda: nullcontext(raster), area)

    def place(self) -> Georeference:
        """Its georeference, which a map needs."""
        if self.georeference is None:
            raise unplaced(self.name, "its boxes cannot go on a map; write JSON or CSV instead")
        return self.georeference

    def picture(self, found: Detections, longest: int = drawing.LARGEST_SIDE) -> Pixels:
        """Its searched part, with the boxes."""
        with self.open() as raster:
            return drawing.picture(raster, self.size, found, self.area, longest)


class SceneFormat(NamedTuple):
    """A format with one file a scene: its suffix, its content, and whether it needs coordinates."""

    suffix: str
    content: Callable[[SearchedScene, Detections], bytes]
    is_map: bool = False


def _from_raster(encode: Callable[[Raster, Detections], bytes], scene: SearchedScene, found: Detections) -> bytes:
    with scene.open() as raster:
        return encode(raster, found)


SCENE_FORMATS = {
    "json": SceneFormat(".json", lambda scene, found: tables.to_json(found, scene.name, scene.size).encode()),
    "csv": SceneFormat(".csv", lambda scene, found: tables.to_csv(found, scene.name, scene.georeference).encode()),
    "geojson": SceneFormat(".geojson", lambda scene, found: maps.to_geojson(found, scene.place()).encode(), True),
    "gpkg": SceneFormat(".gpkg", lambda scene, found: maps.to_geopackage(found, scene.place()), True),
    "yolo": SceneFormat(".txt", lambda scene, found: yolo.to_text(found, scene.size).encode()),
    "picture": SceneFormat(PICTURE_SUFFIX, lambda scene, found: photos.encode(scene.picture(found), 90, "420")),
    "png": SceneFormat(CLASS_PNG_SUFFIX, partial(_from_raster, class_maps.to_png)),
    "geotiff": SceneFormat(CLASS_TIFF_SUFFIX, partial(_from_raster, class_maps.to_geotiff), True),
}

# The table of counts by zone, in a folder of results. Beside a layer, it follows the layer's own stem.
COUNTS_FILE = "counts.csv"

# Names the class numbers of the yolo format.
CLASSES_FILE = "classes.txt"

# These need the scanning network, which writes them by default.
PIXEL_FORMATS = ("png", "geotiff")

# Formats with one file a class for all scenes, and their numbers among DOTA's tasks.
TASK_FORMATS = {"dota": 1, "dota-task2": 2}

# Of these, a map is written only for a scene that has coordinates.
DEFAULT_FORMATS = ("json", "geojson", "picture")
