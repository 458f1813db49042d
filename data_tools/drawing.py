"""Pictures of detections."""

from collections import Counter

import cv2
import numpy as np

from data_tools.boxes import Floats, Pixels
from data_tools.detections import Detections
from data_tools.raster import photos
from data_tools.raster.reading import Raster, fitted_size, resize

LARGEST_SIDE, SMALLEST_SIDE = 4096, 512
MOST_CAPTIONS = 40
_TOO_SMALL_TO_SEE = 8
_LONGEST_POINT = 9
_SUBPIXEL_BITS = 4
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


def picture(raster: Raster, found: Detections) -> bytes:
    """A JPEG of the scene with its boxes and a legend.

    A box with a heading has a point on its front edge. Objects too small to see on a shrunken scene get a ring.
    """
    canvas = raster.read(LARGEST_SIDE).copy()
    if max(canvas.shape) < SMALLEST_SIDE:
        canvas = resize(canvas, fitted_size(raster.size, SMALLEST_SIDE))
    shown = found.moved(np.divide(canvas.shape[1::-1], raster.size))
    unit = max(1.0, max(canvas.shape) / 1200)
    thickness, pointing = min(round(unit + 0.4), 2), np.isfinite(shown.headings)
    for label in np.unique(shown.labels).tolist():
        draw_outlines(canvas, shown.polygons[shown.labels == label], colour_of(label), thickness)
        points = _front_points(shown.polygons[(shown.labels == label) & pointing], _LONGEST_POINT * unit)
        for point in points:
            fill_polygon(canvas, point, np.array(colour_of(label)))
    if max(raster.size) > LARGEST_SIDE:
        tiny = shown[shown.boxes[:, 2] < _TOO_SMALL_TO_SEE * unit]
        for centre, label in zip(tiny.polygons.mean(1).round().astype(int).tolist(), tiny.labels, strict=True):
            cv2.circle(canvas, centre, round(_TOO_SMALL_TO_SEE * unit), colour_of(label), 1, cv2.LINE_AA)
    if len(shown) <= MOST_CAPTIONS:
        for polygon, label, score in zip(shown.polygons, shown.labels, shown.scores, strict=True):
            _caption(canvas, f"{score:.2f}", polygon[polygon[:, 1].argmin()], colour_of(label), unit)
    for row, (label, count) in enumerate(sorted(Counter(shown.labels.tolist()).items()), 1):
        _caption(canvas, f"{shown.classes[label]}: {count}", np.array([4, 20 * row]) * unit, colour_of(label), unit)
    return photos.encode(canvas, 90, "420")


def draw_outlines(canvas: Pixels, polygons: Floats, colour: tuple[int, int, int], thickness: int) -> None:
    """Draws [n, 4, 2] polygons, with smooth edges."""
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
