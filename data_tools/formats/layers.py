"""Labels drawn on a map, as in QGIS: polygon layers in any CRS, each over any number of georeferenced scenes."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import shapely

from data_tools.boxes import Floats, front_first, smallest_rectangle, to_polygons
from data_tools.dataset import Dataset, Scene
from data_tools.errors import InputError
from data_tools.formats.folder import Folder, Label
from data_tools.formats.layer_files import SUFFIXES, Layer, read_layers
from data_tools.formats.layer_scenes import Reach, check_no_twins, pair, rows_by_image
from data_tools.raster.georeference import Georeference
from data_tools.raster.input_spec import WHOLE_ABOVE
from data_tools.raster.reading import Raster
from data_tools.raster.tiles import ObjectCutter

CLASS_FIELDS = ("class", "class_name", "label", "category")
_UNNAMED_CLASS = "object"
_AREA_NAME = re.compile(r"aoi|(labell?ed[-_ ]?)?areas?", re.IGNORECASE)


class _Share(NamedTuple):
    """What a layer says of one image: all its polygons' classes, and the rows that apply, or None for any."""

    layer: Layer
    classes: list[str]
    rows: set[int] | None = None


def recognise(folder: Folder) -> list[Path]:
    """The files of map layers, other than those of the labelled ground."""
    return [file for file in folder.with_suffix(*SUFFIXES) if not _is_area(folder, file)]


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Lays each layer over its scenes. A layer called ``area`` or ``aoi``, or ``--area``, is the labelled ground."""
    check_no_twins(files)
    area_files = [file for file in folder.with_suffix(*SUFFIXES) if _is_area(folder, file)]
    folder.pass_over(area_files)
    layers = [layer for file in files for layer in read_layers(file, folder.notes)]
    areas = [layer for layer in layers if _AREA_NAME.fullmatch(layer.name) and not folder.options.area]
    areas += [
        layer
        for file in ([folder.options.area] if folder.options.area else area_files)
        for layer in read_layers(file, folder.notes)
    ]
    areas = [layer for layer in areas if len(layer.shapes)]
    layers = [layer for layer in layers if not _AREA_NAME.fullmatch(layer.name)]
    if not any(len(layer.shapes) for layer in layers):
        raise InputError(f"{folder.path}: no layer of labelled polygons")
    if not folder.images:
        raise InputError(f"{folder.path}: no scenes beside the labels; give their folder with --images")
    labelled = _layers_of_images(folder, layers, bool(areas))
    scenes = [scene for image, own in labelled.items() if (scene := _scene(folder, image, own, areas))]
    for layer in layers:
        strays = [layer.where(index) for index in range(len(layer.shapes)) if index not in layer.placed]
        folder.notes["objects on no scene, or outside the labelled area"] += strays
    if not any(layer.placed for layer in layers):
        raise InputError(f"{folder.path}: no label lies on a georeferenced scene; check the layer's CRS and --images")
    return folder.source("map layers" + (", within the labelled area" if areas else ""), scenes)


def _is_area(folder: Folder, file: Path) -> bool:
    return bool(_AREA_NAME.fullmatch(file.stem) or (folder.options.area and file.samefile(folder.options.area)))


def _reaches(folder: Folder, layers: list[Layer]) -> list[Reach]:
    places = {}
    for image in folder.images:
        with Raster(image) as raster:
            if raster.georeference:
                places[image] = raster.size, raster.georeference
    images = list(places)
    trees = {
        crs: shapely.STRtree([place.footprint(size, crs) for size, place in places.values()])
        for crs in {layer.crs for layer in layers}
    }

    def related(layer: Layer, predicate: Literal["intersects", "within"]) -> dict[Path, set[int]]:
        rows = defaultdict(set)
        for row, image_index in trees[layer.crs].query(layer.shapes, predicate).T.tolist():
            rows[images[image_index]].add(row)
        return rows

    return [Reach(layer.file, layer.name, related(layer, "intersects"), related(layer, "within")) for layer in layers]


def _layers_of_images(folder: Folder, layers: list[Layer], has_area: bool) -> dict[Path, list[_Share]]:
    """The labelled images, each with its layers."""
    reaches = _reaches(folder, layers)
    own: dict[Path, list[_Share]] = defaultdict(list)
    spans_all = has_area
    for layer, reach, pairing in zip(layers, reaches, pair(folder, reaches), strict=True):
        fallback = _UNNAMED_CLASS if pairing.per_image and folder.has_image(layer.name) else layer.name
        classes = classes_of(layer, folder.options.class_field, fallback) if len(layer.shapes) else []
        rows = rows_by_image(folder, layer, reach)
        for image in rows or pairing.images:
            own[image].append(_Share(layer, classes, rows.get(image)))
        spans_all |= not (rows or pairing.named_after_image)
    # An image with no layer is empty ground, unless the layers name their images or another's objects lie on it.
    touched = {image for reach in reaches for image in reach.on}
    return {image: own[image] for image in folder.images if image in own or (spans_all and image not in touched)}


def classes_of(layer: Layer, class_field: str | None, fallback: str) -> list[str]:
    """Each polygon's class: from the named or a usual field, or ``fallback`` if it has no attribute but an id."""
    fields = {name.casefold(): values for name, values in layer.fields.items()}
    chosen = next(
        (name for name in ([class_field.casefold()] if class_field else CLASS_FIELDS) if name in fields), None
    )
    if chosen is None and not class_field and set(fields) <= {"id", "fid"}:
        return [fallback] * len(layer.shapes)
    if chosen is None:
        raise InputError(
            f"{layer.file}: layer {layer.name} has no field {class_field or 'class'!r}; "
            f"name the one that holds the class with --class-field: {', '.join(layer.fields)}"
        )
    names = [str(value).strip() if np.isscalar(value) and value == value else "" for value in fields[chosen]]
    if "" in names:
        raise InputError(f"{layer.where(names.index(''))}: the field {chosen!r} is empty, or not one name")
    return names


def _scene(folder: Folder, image: Path, labelled: list[_Share], areas: list[Layer]) -> Scene | None:
    with Raster(image) as raster:
        place = raster.georeference
        if place is None:
            return None
        area = None
        if areas:
            parts = np.concatenate([layer.on(raster.size, place, clip=True)[1] for layer in areas])
            area = shapely.union_all(shapely.make_valid(parts))
            if area.is_empty:
                return None
        labels = [label for share in labelled for label in _labels(share, raster, place, area)]
    if not labels and area is None:
        folder.notes["scenes with no label on them, taken to have no objects"].append(str(image))
    return replace(folder.scene(image.stem, folder.split_of(image), image, labels), area=area)


def _labels(share: _Share, raster: Raster, place: Georeference, area: shapely.Geometry | None) -> list[Label]:
    """A layer's objects on one scene. The scene's edge cuts them as a tile's would."""
    layer, names, rows = share
    indices, shapes = layer.on(raster.size, place)
    if rows is not None:
        own = np.isin(indices, list(rows))
        indices, shapes = indices[own], shapes[own]
    if area is not None:
        inside = shapely.intersects(area, shapely.envelope(shapes))
        indices, shapes = indices[inside], shapes[inside]
    layer.placed.update(indices.tolist())
    square = raster.square_scale()
    corners = np.reshape([smallest_rectangle(shapely.get_coordinates(shape) * square) for shape in shapes], (-1, 4, 2))
    window: Floats = np.concatenate([[0, 0], raster.size * square])
    pieces = ObjectCutter(corners, None).within(window)
    indices, shapes, polygons = indices[pieces.indices], shapes[pieces.indices], to_polygons(pieces.boxes) / square
    headings = place.to_headings(polygons.mean(1), layer.numbers("heading_deg")[indices])
    return [
        Label(polygon, names[index], visible <= WHOLE_ABOVE, layer.where(index), outline, front)
        for index, polygon, visible, outline, front in zip(
            indices, front_first(polygons, headings), pieces.visible, shapes, ~np.isnan(headings), strict=True
        )
    ]
