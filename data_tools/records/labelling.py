"""Gives tiles of a scene their objects and masks, which makes them samples."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely
from rasterio.features import geometry_mask, rasterize
from rasterio.transform import Affine

from data_tools.boxes import Floats, Ints, Pixels, Shapes, axes
from data_tools.dataset import Scene
from data_tools.errors import InputError
from data_tools.raster import photos
from data_tools.raster.input_spec import PAD_VALUE, WHOLE_ABOVE
from data_tools.raster.tiles import ObjectCutter, Tile
from data_tools.records.samples import Sample

MOST_MASK_CLASSES = 255


class Labeller:
    """A scene's labels, scaled by (x, y) to ``size`` and then turned about the origin by ``turn`` degrees."""

    def __init__(
        self, scene: Scene, classes: Sequence[str], scale: Floats, size: tuple[int, int], masks: bool, turn: float = 0
    ) -> None:
        self.scene, self.scale, self.turn = scene, scale, turn
        self.rotation: Floats = axes(np.array([[0, 0, 0, 0, turn]], np.float64))[0]
        self.cutter = ObjectCutter(self._moved(scene.polygons), None if turn else size)
        self.ignored = ObjectCutter(self._moved(scene.ignored), None)
        self.headings = replace(scene, polygons=self._moved(scene.polygons)).headings
        self.unlabelled = np.flatnonzero(~scene.labels_all_of(classes))
        self.labels = np.array([classes.index(name) for name in scene.classes], np.int64)
        self.outlines = shapely.transform(scene.shapes, self._moved) if masks else None
        self.area = scene.area
        if scene.area is not None:
            self.area = shapely.union_all([shapely.transform(scene.area, self._moved), *self.cutter.shapes])

    def sample(self, tile: Tile) -> Sample | None:
        """The tile as a sample, unless it has no data."""
        height, width = tile.pixels.shape[:2]
        window = np.array([tile.x, tile.y, tile.x + width, tile.y + height], np.float64)
        if self.area is not None:
            tile = _blank_outside(tile, self.area.intersection(shapely.box(*window)))
        pieces = self.cutter.within(window)
        if tile.is_blank() and (not len(pieces.indices) or (tile.pixels[0, 0] == PAD_VALUE).all()):
            return None
        labels, mask = self.labels[pieces.indices], b""
        if self.outlines is not None:
            pixels = class_mask(self.outlines[pieces.indices], labels, (height, width), (tile.x, tile.y))
            mask = cv2.imencode(".png", pixels)[1].tobytes()
        return Sample(
            scene=self.scene.name,
            image=photos.encode(tile.pixels, 95, "444"),
            placement=np.array([tile.x, tile.y, *self.scale]),
            boxes=pieces.boxes,
            labels=labels,
            difficult=self.scene.difficult[pieces.indices] | (pieces.visible <= WHOLE_ABOVE),
            visible=pieces.visible,
            headings=self.headings[pieces.indices],
            ignored=self.ignored.within(window).boxes,
            unlabelled=self.unlabelled,
            turn=self.turn,
            mask=mask,
        )

    def _moved(self, points: Floats) -> Floats:
        return (points * self.scale) @ self.rotation if self.turn else points * self.scale


def class_mask(outlines: Shapes, labels: Ints, shape: tuple[int, int], corner: tuple[int, int] = (0, 0)) -> Pixels:
    """A [height, width] window: 0 for background, or one more than the label of what is at a pixel's centre."""
    if labels.max(initial=0) >= MOST_MASK_CLASSES:
        raise InputError(f"a mask holds at most {MOST_MASK_CLASSES} classes; choose some with --classes")
    mask = np.zeros(shape, np.uint8)
    if len(labels):
        rasterize(zip(outlines, (labels + 1).tolist(), strict=True), out=mask, transform=Affine.translation(*corner))
    return mask


def _blank_outside(tile: Tile, area: shapely.Geometry) -> Tile:
    """Paints over what nobody labelled, so that its objects are not learnt as background."""
    outside = (
        area.area == 0 or geometry_mask([area], tile.pixels.shape[:2], Affine.translation(tile.x, tile.y))[..., None]
    )
    return tile._replace(pixels=np.where(outside, np.uint8(PAD_VALUE), tile.pixels))
