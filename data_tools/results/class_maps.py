"""The scanning network's map of classes, as an image whose values are the classes and whose palette colours them."""

from typing import Any

from rasterio.io import MemoryFile

from data_tools.detections import Detections
from data_tools.drawing import colour_of
from data_tools.raster.reading import Raster


def to_png(raster: Raster, found: Detections) -> bytes:
    """0 and black for background; one more than the label, and the colour of its boxes, for each class."""
    return _encode(raster, found, driver="PNG")


def to_geotiff(raster: Raster, found: Detections) -> bytes:
    """The same, placed on the map as the scene is."""
    return _encode(raster, found, driver="GTiff", compress="deflate", tiled=True, **raster.placement())


def _encode(raster: Raster, found: Detections, **profile: Any) -> bytes:
    with MemoryFile() as memory:
        with memory.open(width=raster.size[0], height=raster.size[1], count=1, dtype="uint8", **profile) as file:
            file.write_colormap(
                1, {0: (0, 0, 0), **{label + 1: colour_of(label) for label in range(len(found.classes))}}
            )
            file.write(found.class_map, 1)
            file.update_tags(**{f"class_{label + 1}": name for label, name in enumerate(found.classes)})
        return bytes(memory.read())
