"""The formats that ``predict`` writes."""

from collections.abc import Callable
from typing import NamedTuple

from data_tools.detections import Detections
from data_tools.drawing import picture
from data_tools.errors import InputError
from data_tools.files.listing import CLASS_PNG_SUFFIX, CLASS_TIFF_SUFFIX, PICTURE_SUFFIX
from data_tools.formats import yolo
from data_tools.raster.georeference import Georeference
from data_tools.raster.reading import Raster
from data_tools.results import class_maps, maps, tables


class SceneFormat(NamedTuple):
    """A format with one file a scene: its suffix, its content, and whether it needs coordinates."""

    suffix: str
    content: Callable[[Raster, Detections], bytes]
    is_map: bool = False


def place_of(raster: Raster) -> Georeference:
    """The raster's georeference, which a map needs."""
    if raster.georeference is None or raster.pixel_size is None:
        raise InputError(
            f"{raster.name}: has no CRS with a transform, GCPs or RPCs, so its boxes cannot go on a map; "
            "use --format json or csv"
        )
    return raster.georeference


SCENE_FORMATS = {
    "json": SceneFormat(".json", lambda raster, found: tables.to_json(found, raster.name, raster.size).encode()),
    "csv": SceneFormat(".csv", lambda raster, found: tables.to_csv(found, raster.name, raster.georeference).encode()),
    "geojson": SceneFormat(".geojson", lambda raster, found: maps.to_geojson(found, place_of(raster)).encode(), True),
    "gpkg": SceneFormat(".gpkg", lambda raster, found: maps.to_geopackage(found, place_of(raster)), True),
    "yolo": SceneFormat(".txt", lambda raster, found: yolo.to_text(found, raster.size).encode()),
    "picture": SceneFormat(PICTURE_SUFFIX, picture),
    "png": SceneFormat(CLASS_PNG_SUFFIX, class_maps.to_png),
    "geotiff": SceneFormat(CLASS_TIFF_SUFFIX, class_maps.to_geotiff, True),
}

# Names the class numbers of the yolo format.
CLASSES_FILE = "classes.txt"

# These need the scanning network, which writes them by default.
PIXEL_FORMATS = ("png", "geotiff")

# Formats with one file a class for all scenes, and their numbers among DOTA's tasks.
TASK_FORMATS = {"dota": 1, "dota-task2": 2}

# Of these, a map is written only for a scene that has coordinates.
DEFAULT_FORMATS = ("json", "geojson", "picture")
