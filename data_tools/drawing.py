"""Pictures of detections."""

from collections import Counter

import cv2
import numpy as np
import shapely

from data_tools.boxes import Floats, Pixels
from data_tools.detections import Detections
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import Raster, fitted_size, resize

LARGEST_SIDE, SMALLEST_SIDE = 4096, 512
MOST_CAPTIONS = 40
_TOO_SMALL_TO_SEE = 8
_LONGEST_POINT = 9
_SUBPIXEL_BITS = 4
# An area is shown with this many of the scene's pixels around it, and is read in bands of this many rows.
_AREA_MARGIN, _BAND = 32, 256
_AREA_COLOUR = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_COLOURS = (
    (0, 255, 80),
    (255, 210, 0),
    (0, 220, 255),
    (255, 90, 220),
    (255, 120, 40),
    (170, 150, 255),
    (255, 255, 255),
    (255, 70, 70),
    (190, 255, 130),
    (90, 160, 255),
    (255, 190, 190),
    (0, 190, 150),
    (200, 70, 255),
    (200, 170, 90),
    (150, 150, 150),
)


def picture(
    raster: Raster, size: tuple[int, int], found: Detections, area: shapely.Geometry | None, longest: int = LARGEST_SIDE
) -> Pixels:
    """A scene, or only an area of it, with its boxes and a legend. Both are in the pixels of a scene of ``size``.

    A box with a heading has a point on its front edge. Objects too small to see on a shrunken scene get a ring.
    """
    if area is None or area.is_empty:
        canvas, corner, extent = raster.read(longest).copy(), np.zeros(2), np.array(size, float)
    else:
        canvas, corner, extent = _around(
            raster, size, shapely.union_all([area, *shapely.polygons(found.polygons)]), longest
        )
    if max(canvas.shape) < min(SMALLEST_SIDE, longest):
        canvas = resize(canvas, fitted_size((canvas.shape[1], canvas.shape[0]), min(SMALLEST_SIDE, longest)))
    scale = np.divide(canvas.shape[1::-1], extent)
    shown = found.moved(scale, -corner * scale)
    for ring in shapely.get_rings(shapely.get_parts(area)):
        draw_outlines(canvas, (shapely.get_coordinates(ring)[None] - corner) * scale, _AREA_COLOUR, 1)
    unit = max(1.0, max(canvas.shape) / 1200)
    thickness, pointing = min(round(unit + 0.4), 2), np.isfinite(shown.headings)
    for label in np.unique(shown.labels).tolist():
        draw_outlines(canvas, shown.polygons[shown.labels == label], colour_of(label), thickness)
        points = _front_points(shown.polygons[(shown.labels == label) & pointing], _LONGEST_POINT * unit)
        for point in points:
            fill_polygon(canvas, point, np.array(colour_of(label)))
    if extent.max() > longest:
        tiny = shown[shown.boxes[:, 2] < _TOO_SMALL_TO_SEE * unit]
        for centre, label in zip(tiny.polygons.mean(1).round().astype(int).tolist(), tiny.labels, strict=True):
            cv2.circle(canvas, centre, round(_TOO_SMALL_TO_SEE * unit), colour_of(label), 1, cv2.LINE_AA)
    if len(shown) <= MOST_CAPTIONS:
        for polygon, label, score in zip(shown.polygons, shown.labels, shown.scores, strict=True):
            _caption(canvas, f"{score:.2f}", polygon[polygon[:, 1].argmin()], colour_of(label), unit)
    for row, (label, count) in enumerate(sorted(Counter(shown.labels.tolist()).items()), 1):
        _caption(canvas, f"{shown.classes[label]}: {count}", np.array([4, 20 * row]) * unit, colour_of(label), unit)
    return canvas


def _around(
    raster: Raster, size: tuple[int, int], area: shapely.Geometry, longest: int
) -> tuple[Pixels, Floats, Floats]:
    """The pixels near an area, grey where they were not read; and the corner and extent of the scene that they show."""
    parts = shapely.get_parts(shapely.buffer(area, _AREA_MARGIN, quad_segs=2))
    # A compact part is shown in a rectangle. Around a long, slanting one, such as a coast, that would be too much.
    is_compact = shapely.area(parts) > shapely.area(shapely.envelope(parts)) / 3
    shown = shapely.union_all(np.where(is_compact, shapely.envelope(parts), parts)) & shapely.box(0, 0, *size)
    bounds = np.reshape(shown.bounds, (2, 2))
    width, height = np.ceil(np.multiply(size, min(1, longest / np.ptp(bounds, axis=0).max()))).astype(int).tolist()
    scale = np.divide((width, height), size)
    left, top, right, bottom = np.ravel([np.floor(bounds[0] * scale), np.ceil(bounds[1] * scale)]).astype(int).tolist()
    right, bottom = min(right, width), min(bottom, height)
    canvas = np.full((bottom - top, right - left, 3), PAD_VALUE, np.uint8)
    rows = np.arange(top, bottom, _BAND)
    bands = shapely.box(0, rows / scale[1], size[0], (rows + _BAND) / scale[1])
    pieces = shapely.get_parts(shapely.intersection(bands, shown))
    edges = np.rint(shapely.bounds(pieces[shapely.area(pieces) > 0]) * np.tile(scale, 2)).astype(int)
    for x, y, end_x, end_y in edges.tolist():
        if end_x > x and end_y > y:
            strips = raster.strips((width, height), (x, y, end_x, end_y))
            canvas[y - top : end_y - top, x - left : end_x - left] = np.concatenate(list(strips))
    return canvas, np.array([left, top]) / scale, np.array([right - left, bottom - top]) / scale


def draw_outlines(canvas: Pixels, polygons: Floats, colour: tuple[int, int, int], thickness: int) -> None:
    """Draws [n, corners, 2] polygons, with smooth edges."""
    cv2.polylines(canvas, list(fixed_point(polygons)), True, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def fill_polygon(canvas: Pixels, corners: Floats, colour: Floats) -> None:
    """Paints a polygon, with smooth edges."""
    cv2.fillPoly(canvas, [fixed_point(corners)], colour.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)


def fixed_point(corners: Floats) -> np.ndarray:
    """Corners as OpenCV draws them: with subpixel bits, and with whole numbers at the centres of pixels."""
    return np.asarray(np.rint((corners - 0.5) * 2**_SUBPIXEL_BITS), np.int32)


def colour_of(label: int) -> tuple[int, int, int]:
    """A class's RGB colour."""
    return _COLOURS[label % len(_COLOURS)]


def _front_points(polygons: Floats, longest: float) -> Floats:
    """[n, 3, 2]: a triangle that stands on the middle of each polygon's first edge, and points outward."""
    middle, half_edge = polygons[:, :2].mean(1), (polygons[:, 1] - polygons[:, 0]) / 2
    half_edge *= np.minimum(0.7, longest / np.maximum(np.linalg.norm(half_edge, axis=1, keepdims=True), 1e-9))
    outward = half_edge[:, ::-1] * (1, -1)
    return np.stack([middle - half_edge, middle + 1.3 * outward, middle + half_edge], 1)


def _caption(canvas: Pixels, text: str, corner: Floats, colour: tuple[int, int, int], unit: float) -> None:
    size, thickness, margin = 0.45 * unit, round(unit), round(2 * unit)
    (width, height), _ = cv2.getTextSize(text, _FONT, size, thickness)
    x = int(max(min(corner[0], canvas.shape[1] - width - margin), margin))
    y = int(max(corner[1] - 2 * margin, height + margin))
    cv2.rectangle(canvas, (x - margin, y - height - margin), (x + width + margin, y + margin), (20, 20, 20), cv2.FILLED)
    cv2.putText(canvas, text, (x, y), _FONT, size, colour, thickness, cv2.LINE_AA)
