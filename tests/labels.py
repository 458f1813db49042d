"""Builders of small labelled data sets. Every image is 200 x 100, and the usual label is BOX."""

import json

import cv2
import numpy as np

from data_tools.boxes import from_polygons
from data_tools.formats.folder import ReadOptions
from data_tools.formats.sources import read_sources
from tests.support import write

BOX = [60, 40, 50, 10, 30]
# From OpenCV, starting with the corner that is top left before the box is rotated.
CORNERS = np.roll(cv2.boxPoints(((60, 40), (50, 10), 30)), -1, 0).astype(float)
FLAT = CORNERS.ravel().tolist()
DOTA_ROW = " ".join(map(str, [*FLAT, "ship", 0]))
_PICTURE = cv2.imencode(".png", np.zeros((100, 200, 3), np.uint8))[1].tobytes()


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>\n" for tag, value in values.items())


def numbered(points=CORNERS):
    return tags(**{f"{axis}{n}": v for n, point in enumerate(points, 1) for axis, v in zip("xy", point, strict=True)})


def voc(**fields):
    return tags(annotation=tags(object=tags(**{"name": "ship"} | (fields or {"polygon": numbered()}))))


def yolo_row(index=0, points=CORNERS):
    return " ".join(map(str, [index, *np.divide(points, [200, 100]).ravel()])) + "\n"


def coco(*annotations, name="a.png"):
    return {
        "images": [{"id": 4, "file_name": name, "width": 200, "height": 100}],
        "categories": [{"id": 7, "name": "ship"}],
        "annotations": [
            {"image_id": 4, "category_id": 7, **each} for each in annotations or [{"segmentation": [FLAT]}]
        ],
    }


def lay_out(folder, images, files):
    """``images`` are paths separated by spaces. A file's content is text, or a value for JSON."""
    for image in images.split() if isinstance(images, str) else images:
        write(folder / image, _PICTURE)
    for path, content in files.items():
        write(folder / path, content if isinstance(content, str) else json.dumps(content))
    return folder


def read(folder, images="", files=None, source="", **options):
    return read_sources([lay_out(folder, images, files or {}) / source], ReadOptions(**options))


def assert_boxes(source, *boxes, atol=1e-3):
    found = np.concatenate([from_polygons(scene.polygons) for scene in source.scenes])
    np.testing.assert_allclose(found, np.reshape(boxes, (-1, 5)), atol=atol)


def outline(source, root):
    """Each image's path, with its split and its objects' classes."""
    return {
        scene.image.resolve().relative_to(root.resolve()).as_posix(): " ".join(
            filter(None, [scene.split, *scene.classes])
        )
        for scene in source.scenes
        if scene.image
    }


def notes(source):
    return {kind: places for kind, places in source.notes.items() if places}
