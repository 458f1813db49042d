"""The shapes that labelling tools draw, as labels: boxes, ellipses, polygons and masks."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import shapely
import shapely.affinity
from rasterio.features import shapes

from data_tools import limits
from data_tools.boxes import Bools, Floats, smallest_rectangle, to_polygons
from data_tools.errors import InputError
from data_tools.files.texts import parse_numbers
from data_tools.formats.folder import Folder, Label

Numbers = Sequence[str | float]
UPRIGHT_ONLY = "objects with only an upright box"


def points_of(numbers: Numbers, where: str) -> Floats:
    """``x1 y1 x2 y2 ...`` as [k, 2] points."""
    if len(numbers) % 2 or not len(numbers):
        raise InputError(f"{where}: a polygon has no coordinates, or an odd number of them")
    return np.reshape(parse_numbers(numbers, where), (-1, 2))


def polygon(numbers: Numbers, name: str, where: str) -> Label:
    """Four corners stay as they were drawn; any other polygon gets the smallest rectangle around it."""
    points = points_of(numbers, where)
    if len(points) == 5 and (points[0] == points[-1]).all():
        points = points[:4]
    if len(points) == 4:
        return Label(points, name, False, where, front=True)
    return outlined(shapely.Polygon(points), name, where) if len(points) > 2 else without_area(name, where)


def outlined(outline: shapely.Geometry, name: str, where: str) -> Label:
    """The smallest rectangle around any polygons."""
    if outline.is_empty:
        return without_area(name, where)
    return Label(smallest_rectangle(shapely.get_coordinates(outline)), name, False, where, outline)


def without_area(name: str, where: str) -> Label:
    """A point or a line, which ``Folder.scene`` names and leaves out."""
    return Label(np.zeros(8), name, False, where)


def rotated_box(numbers: Numbers, name: str, where: str) -> Label:
    """(left, top, right, bottom, degrees): a horizontal box, then rotated about its centre, from +x toward +y."""
    left, top, right, bottom, degrees = parse_numbers(numbers, where)
    box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, degrees]
    return Label(to_polygons(box)[0], name, False, where)


def ellipse(numbers: Numbers, name: str, where: str) -> Label:
    """(cx, cy, rx, ry, degrees). Its box lies along its axes."""
    x, y, rx, ry, degrees = parse_numbers(numbers, where)
    outline = shapely.affinity.scale(shapely.Point(x, y).buffer(1), rx, ry)
    box = rotated_box([x - rx, y - ry, x + rx, y + ry, degrees], name, where)
    return box._replace(outline=shapely.affinity.rotate(outline, degrees))


def regions_of(mask: Bools) -> list[shapely.Geometry]:
    """The outline of each connected region of a [height, width] mask."""
    return [shapely.geometry.shape(outline) for outline, _ in shapes(mask.view(np.uint8), mask, connectivity=8)]


def mask_outline(mask: Bools, left: float, top: float) -> shapely.Geometry:
    """The outline of a [height, width] mask whose first pixel is at (left, top)."""
    return shapely.affinity.translate(shapely.MultiPolygon(regions_of(mask)), left, top)


def run_length_outline(runs: Sequence[float], width: float, height: float, where: str) -> shapely.Geometry:
    """The outline of a mask that is given row by row, as the lengths of its runs of background and object in turn."""
    limits.check(where, width * height, limits.WHOLE_PIXELS, "pixels in a mask")
    if min(width, height) < 1 or sum(runs) != width * height or any(n < 0 or n % 1 for n in (*runs, width, height)):
        raise InputError(f"{where}: the runs of its mask do not fill {width:g} x {height:g} pixels")
    lengths = np.array(runs[: len(runs) // 2 * 2], np.int64)
    if not lengths[1::2].any():
        return shapely.MultiPolygon()
    top, lengths[0] = divmod(lengths[0], int(width))  # Only the rows that the object is in are decoded.
    pixels = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    return mask_outline(np.pad(pixels, (0, -len(pixels) % int(width))).reshape(-1, int(width)), 0, top)


def joined(folder: Folder, parts: Sequence[tuple[Label, Hashable | None]]) -> list[Label]:
    """Labels with their groups. Those of one class and group are the parts of one object, as CVAT and labelme hold."""
    groups: dict[Hashable, list[Label]] = defaultdict(list)
    for index, (label, group) in enumerate(parts):
        groups[index if group is None else (label.name, group)].append(label)
    labels = []
    for first, *others in groups.values():
        if others:
            folder.notes["objects joined from a group of parts"].append(first.where)
            outlines = [each.outline or shapely.Polygon(np.reshape(each.corners, (4, 2))) for each in (first, *others)]
            drawn = [part for part in shapely.get_parts(outlines) if part.length]
            first = outlined(shapely.MultiPolygon(drawn), first.name, first.where)._replace(difficult=first.difficult)
        labels.append(first)
    return labels
