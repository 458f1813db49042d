"""Detections in map layers: a file for each scene, or one layer for all of them."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely

from data_tools.boxes import Floats, Ints, smallest_rectangle
from data_tools.errors import InputError
from data_tools.formats.layer_files import Layer, read_layers
from data_tools.formats.layers import classes_of
from data_tools.raster.georeference import Georeference, reproject
from data_tools.results.readers.gathering import Gathering

SCORE_FIELDS = ("score", "confidence", "conf")


def read(files: list[Path], gathering: Gathering) -> None:
    """An object belongs to the scene in its field ``scene``, or else to the scene that its file is named after.

    In a lone file with neither, it belongs to every scene that it lies on.
    """
    one_a_scene = True
    for file in files:
        for layer in read_layers(file, gathering.notes):
            if any(scenes := layer.scene_names()):
                one_a_scene = False
                _add(gathering, layer, _rows_by_scene(gathering, layer, scenes))
            elif (index := gathering.scene_named(file.stem)) is not None:
                _add(gathering, layer, {index: np.arange(len(layer.shapes))})
            elif len(files) == 1:
                one_a_scene = False
                gathering.strays.clear()
                _add(gathering, layer, _rows_by_place(gathering, layer))
    if one_a_scene:
        gathering.note_scenes_without_a_file()


def _rows_by_scene(gathering: Gathering, layer: Layer, scenes: list[str]) -> dict[int, Ints]:
    if "" in scenes:
        raise InputError(f"{layer.where(scenes.index(''))}: the field 'scene' is empty")
    indices, rows = {name: gathering.scene_named(name) for name in dict.fromkeys(scenes)}, defaultdict(list)
    for row, name in enumerate(scenes):
        rows[indices[name]].append(row)
    return {index: np.array(own) for index, own in rows.items() if index is not None}


def _rows_by_place(gathering: Gathering, layer: Layer) -> dict[int, Ints]:
    centres, rows = shapely.STRtree(shapely.centroid(layer.shapes)), {}
    for index in range(len(gathering.scenes)):
        size, place = _ground(gathering, index, layer.file)
        rows[index] = np.sort(centres.query(place.footprint(size, layer.crs), "intersects"))
    if len(layer.shapes) and not any(map(len, rows.values())):
        raise InputError(f"{layer.file}: no object lies on a labelled scene; check --split and the layer's CRS")
    return rows


def _add(gathering: Gathering, layer: Layer, rows_by_scene: Mapping[int, Ints]) -> None:
    names = classes_of(layer, None, layer.name) if len(layer.shapes) else []
    scores = layer.numbers(*SCORE_FIELDS)
    if np.isnan(scores).any():
        where = layer.where(int(np.isnan(scores).argmax()))
        raise InputError(f"{where}: has no number in a field 'score', by which average precision ranks detections")
    gathering.declare(names, layer.file)
    bearings = layer.numbers("heading_deg")
    for index, rows in rows_by_scene.items():
        size, place = _ground(gathering, index, layer.file)
        footprint = place.footprint(size, layer.crs)
        # Far from a scene, its projection may not hold.
        shapely.prepare(surroundings := footprint.buffer(footprint.length))
        if len(far := rows[~shapely.contains(surroundings, layer.shapes[rows])]):
            scene = gathering.scenes[index].name
            raise InputError(f"{layer.where(far[0])}: lies far from the scene {scene}; check the layer's CRS")
        polygons = _corners(layer, rows, place)
        headings = place.to_headings(polygons.mean(1), bearings[rows])
        gathering.add(index, layer.file, polygons, scores[rows], [names[row] for row in rows], headings)


def _ground(gathering: Gathering, index: int, file: Path) -> tuple[tuple[int, int], Georeference]:
    with gathering.open(index, file) as raster:
        if raster.georeference is None:
            raise InputError(f"{file}: is a map, but {raster.name} is not georeferenced")
        return raster.size, raster.georeference


def _corners(layer: Layer, rows: Ints, place: Georeference) -> Floats:
    """[n, 4, 2] in pixels. Any shape but a quadrilateral, as one cut at 180°, gets the smallest rectangle around it."""
    points, owners = shapely.get_coordinates(layer.shapes[rows], return_index=True)
    pixels = place.to_pixels(reproject(points, layer.crs, place.crs))
    counts = np.bincount(owners, minlength=len(rows))
    starts = counts.cumsum() - counts
    corners: Floats = pixels[starts[:, None] + np.arange(4)]
    for row in np.flatnonzero(counts != 5):
        corners[row] = smallest_rectangle(pixels[starts[row] : starts[row] + counts[row]])
    return corners
