"""CVAT's XML, Label Studio, labelme and X-AnyLabeling."""

import base64

import cv2
import numpy as np
import pytest

from data_tools.errors import InputError
from tests.labels import BOX, CORNERS, assert_boxes, notes, outline, read

CVAT_BOX = '<box label="ship" xtl="35" ytl="35" xbr="85" ybr="45" rotation="30.00" {}/>'
POINTS = ";".join(f"{x},{y}" for x, y in CORNERS)
PERCENTAGES = (CORNERS / [2, 1]).tolist()
RECTANGLE = {"x": PERCENTAGES[0][0], "y": PERCENTAGES[0][1], "width": 25, "height": 10, "rotation": 30}
SIDES = {"original_width": 200, "original_height": 100}


def cvat(*images):
    return {"annotations.xml": f"<annotations><version>1.1</version>\n{''.join(images)}</annotations>"}


def cvat_image(shapes, name="a.png", more=""):
    return f'<image id="0" name="{name}" width="200" height="100" {more}>{shapes}</image>'


def task(*values, image="/data/upload/3/0a1b2c3d-a.png", **annotation):
    results = [{"id": str(n), "from_name": "label", "value": value, **SIDES} for n, value in enumerate(values)]
    return {"id": 5, "data": {"image": image}, "annotations": [{"result": results, **annotation}]}


def labelme(*shapes, image="a.png"):
    shapes = [{"label": "ship", "group_id": None, "flags": {}, **shape} for shape in shapes]
    return {"version": "5.5.0", "shapes": shapes, "imagePath": image, "imageHeight": 100, "imageWidth": 200}


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        (CVAT_BOX.format(""), BOX),
        ('<box label="ship" xtl="55" ytl="15" xbr="65" ybr="65" rotation="300"/><tag label="fog"/>', BOX),
        ('<ellipse label="ship" cx="60" cy="40" rx="25" ry="5" rotation="30"/>', BOX),
        (f'<polygon label="ship" points="{POINTS};60,40"/>', BOX),
        ('<mask label="ship" rle="1, 5, 1, 5" left="10" top="20" width="6" height="2"/>', [13.5, 21, 5, 2, 0]),
        (
            '<polygon label="ship" group_id="2" points="0,0;4,0;0,4"/>'
            '<polygon label="ship" group_id="2" points="20,0;20,4;16,4"/>',
            [10, 2, 20, 4, 0],
        ),
    ],
)
def test_cvats_shapes(tmp_path, shape, box):
    assert_boxes(read(tmp_path, "images/a.png", cvat(cvat_image(shape))), box)


def test_cvats_subsets_are_splits_and_an_image_without_shapes_is_background(tmp_path):
    images = cvat_image(CVAT_BOX.format(""), more='subset="Train"'), cvat_image("", more='subset="Validation"')
    source = read(tmp_path, "images/Train/a.png images/Validation/a.png", cvat(*images))
    assert outline(source, tmp_path) == {"images/Train/a.png": "train ship", "images/Validation/a.png": "val"}


def test_cvats_tracks_end_where_they_are_outside(tmp_path):
    boxes = "".join(CVAT_BOX.format(f'frame="{n}" outside="{n // 2}"') for n in range(3)).replace('label="ship"', "")
    images = [f"images/frame_00000{n}.PNG" for n in range(3)]
    source = read(tmp_path, images, cvat(f'<track id="0" label="ship">{boxes}</track>'))
    assert outline(source, tmp_path) == dict.fromkeys(images[:2], "ship")
    assert_boxes(source, BOX, BOX)


@pytest.mark.parametrize(
    "value",
    [
        RECTANGLE | {"rectanglelabels": ["ship"]},
        {"points": PERCENTAGES, "polygonlabels": ["ship"]},
        {"x": 30, "y": 40, "radiusX": 12.5, "radiusY": 5, "rotation": 30, "ellipselabels": ["ship"]},
    ],
)
@pytest.mark.parametrize("minimal", [False, True])
def test_label_studios_shapes_are_rotated_in_pixels(tmp_path, value, minimal):
    short = {"image": "/data/upload/3/0a1b2c3d-a.png", "id": 5, "label": [value | SIDES], "annotation_id": 1}
    source = read(tmp_path, "images/a.png", {"export.json": [short if minimal else task(value, {"choices": ["fog"]})]})
    assert_boxes(source, BOX)
    assert (outline(source, tmp_path), notes(source)) == ({"images/a.png": "ship"}, {})


def test_label_studios_rectangle_and_its_class_may_be_two_results(tmp_path):
    export = task(RECTANGLE, RECTANGLE | {"labels": ["ship"]})
    export["annotations"][0]["result"][1]["id"] = "0"
    assert read(tmp_path, "a.png", {"export.json": [export]}).object_counts() == {"ship": 1}


@pytest.mark.parametrize(
    ("address", "image"),
    [
        ("/data/upload/3/0a1b2c3d-a.png", "images/0a1b2c3d-a.png"),
        ("/data/upload/3/0a1b2c3d-old_port_1.png", "old port (1).png"),
        ("/data/local-files/?d=work/north/old%20port.png", "north/old port.png"),
        ("s3://bucket/north/a.png", "north/a.png"),
        ("https://example.org/north/a.png?token=a/b.c", "north/a.png"),
    ],
)
def test_label_studios_addresses_lead_to_local_images(tmp_path, address, image):
    export = [task(RECTANGLE | {"rectanglelabels": ["ship"]}, image=address)]
    assert outline(read(tmp_path, [image], {"export.json": export}), tmp_path) == {image: "ship"}


def test_label_studios_predictions_and_skipped_tasks_are_not_labels(tmp_path):
    ship = RECTANGLE | {"rectanglelabels": ["ship"]}
    predicted = task(image="b.png") | {"annotations": [], "predictions": task(ship)["annotations"]}
    export = [task(ship), predicted, task(image="c.png", was_cancelled=True), task(image="d.png")]
    source = read(tmp_path, "a.png b.png c.png d.png", {"export.json": export})
    assert outline(source, tmp_path) == {"a.png": "ship", "d.png": ""}
    assert len(source.notes["tasks left out for having no annotation"]) == 2


def test_of_two_annotations_only_the_ground_truth_is_taken(tmp_path):
    export = task(RECTANGLE | {"rectanglelabels": ["ship"]})
    export["annotations"] += task(RECTANGLE | {"rectanglelabels": ["barge"]})["annotations"]
    with pytest.raises(InputError, match="task 5: has 2 annotations"):
        read(tmp_path, "a.png", {"export.json": [export]})
    export["annotations"][1]["ground_truth"] = True
    assert read(tmp_path, "a.png", {"export.json": [export]}).classes == ("barge",)


FULL_MASK = base64.b64encode(cv2.imencode(".png", np.ones((2, 6), np.uint8))[1]).decode()


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ({"shape_type": "rotation", "points": CORNERS.tolist(), "direction": 0.5236}, BOX),
        ({"shape_type": "oriented_rectangle", "points": CORNERS.tolist()}, BOX),
        ({"points": [*CORNERS.tolist(), [60, 40]]}, BOX),
        ({"shape_type": "rectangle", "points": [[30, 5], [10, 15]]}, [20, 10, 20, 10, 0]),
        ({"shape_type": "rectangle", "points": [[10, 5], [30, 5], [30, 15], [10, 15]]}, [20, 10, 20, 10, 0]),
        ({"shape_type": "mask", "points": [[10, 20], [15, 21]], "mask": FULL_MASK}, [13, 21, 6, 2, 0]),
    ],
)
def test_labelmes_shapes(tmp_path, shape, box):
    assert_boxes(read(tmp_path, "images/a.png", {"labels/a.json": labelme(shape, image="..\\images\\a.png")}), box)


def test_labelmes_circles_flags_points_and_ignored_regions(tmp_path):
    circle = {"shape_type": "circle", "points": [[50, 50], [53, 54]], "difficult": True}
    others = {"label": "__ignore__", "points": CORNERS.tolist()}, {"shape_type": "point", "points": [[1, 1]]}
    source = read(tmp_path, "renamed.png", {"renamed.json": labelme(circle, *others)})
    (scene,) = source.scenes
    assert (scene.shapes[0].bounds, scene.difficult.tolist(), len(scene.ignored)) == ((45, 45, 55, 55), [True], 1)
    assert notes(source) == {"objects skipped for having no area": [f"{tmp_path / 'renamed.json'}: shapes.2"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (cvat(cvat_image('<cuboid label="ship"/>')), r"annotations\.xml:2: a <cuboid> is not read"),
        (cvat(cvat_image('<box label="ship" xtl="1"/>')), r"annotations\.xml:2: <box> has no attribute 'ytl'"),
        ({"e.json": [task({"rle": [1], "brushlabels": ["ship"]})]}, "task 5, region 1: only rectangles"),
        ({"e.json": [task(RECTANGLE | {"rectanglelabels": []})]}, "task 5, region 1: has 0 classes"),
        ({"a.json": labelme({"shape_type": "cuboid", "points": [[1, 1]] * 8})}, r"shapes\.0: a 'cuboid' of 8 points"),
    ],
)
def test_an_unknown_shape_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.png", files)
