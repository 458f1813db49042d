"""Writes the objects of many scenes as one file, a few scenes at a time, so that the file is never held in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import shapely

from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.files.writing import checksum, scratch_beside
from data_tools.raster.georeference import WGS84
from data_tools.raster.ground import Ground
from data_tools.results import maps, tables

SUFFIXES = (".gpkg", ".geojson", ".csv")
# A name with one of these was surely not meant for a folder.
_OTHER_FILES = (".json", ".shp", ".kml", ".kmz", ".gml", ".fgb", ".parquet", ".sqlite", ".xlsx", ".txt", ".zip")
_NEAR_180 = shapely.MultiPolygon([shapely.box(179.9, -90, 180, 90), shapely.box(-180, -90, -179.9, 90)])


class LayerScene(NamedTuple):
    """A scene's image, as results name it, and its ground. Only a CSV file takes a scene that has none."""

    image: str
    ground: Ground | None


def is_layer(out: Path) -> bool:
    """Whether ``--out`` names one file rather than a folder."""
    if out.suffix.lower() in _OTHER_FILES and not out.is_dir():
        raise InputError(f"{out}: one file can be {', '.join(SUFFIXES)}; or name a folder, to get files for each scene")
    return out.suffix.lower() in SUFFIXES and not out.is_dir()


def write(
    out: Path,
    work: Path,
    scenes: Mapping[str, LayerScene],
    results: Iterable[tuple[str, Detections]],
    classes: Sequence[str],
) -> None:
    """Builds the file in the folder ``work``, and puts it in place when it is whole.

    Args:
        scenes: By name; at least one.
        results: The objects of each of them.
        classes: Those that were looked for.
    """
    grounds = {name: scene.ground for name, scene in scenes.items() if scene.ground}
    placed = (maps.Placed(found, grounds[name].place, name) for name, found in results)
    with scratch_beside(work / out.name) as scratch:
        scratch.mkdir()
        partial, suffix = scratch / out.name, out.suffix.lower()
        if suffix == ".gpkg":
            first, *others = (ground.place.crs for ground in grounds.values())
            crs = first if all(other == first for other in others) else WGS84
            multi = crs.is_geographic and any(ground.footprint.intersects(_NEAR_180) for ground in grounds.values())
            maps.write_geopackage(partial, placed, crs, classes, multi)
        else:
            with partial.open("w", encoding="utf-8", newline="") as file:
                file.writelines(_csv_text(scenes, results) if suffix == ".csv" else maps.geojson_text(placed))
        ledger.check([out])
        ledger.announce(out, checksum(partial))
        partial.replace(out)


def _csv_text(scenes: Mapping[str, LayerScene], results: Iterable[tuple[str, Detections]]) -> Iterator[str]:
    """If any scene is georeferenced, the others' rows are empty in the columns that need that."""
    any_place = next((scene.ground.place for scene in scenes.values() if scene.ground), None)
    header: list[str] = []
    for name, found in results:
        if not header:
            header = list(tables.csv_columns(found[:0], "", any_place))
            yield tables.csv_text([["scene", *header]])
        image, ground = scenes[name]
        columns = tables.csv_columns(found, image, ground.place if ground else None)
        cells = (columns.get(key, repeat(None)) for key in header)
        yield tables.csv_text(zip(repeat(tables.as_text(name)), *cells))
