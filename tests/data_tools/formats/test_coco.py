import numpy as np
import pytest
import shapely

from data_tools.boxes import from_polygons
from data_tools.errors import InputError
from tests.labels import BOX, FLAT, assert_boxes, coco, notes, outline, read

# pycocotools' encoding of rows 20-59 of columns 30-33, rows 25-34 of columns 34-35, and rows 50-54 of column 36.
MASK = {"size": [100, 200], "counts": "\\n2X1l1000005ROi00i0KVk?"}


@pytest.mark.parametrize("segmentation", [[], [[35, 35, 85, 35, 85, 45, 35, 45]], [FLAT]])
def test_cvats_rotation_is_applied_once(tmp_path, segmentation):
    shape = {"bbox": [35, 35, 50, 10], "segmentation": segmentation, "attributes": {"occluded": False, "rotation": 30}}
    source = read(tmp_path, "images/default/a.png", {"annotations/instances_default.json": coco(shape)})
    assert_boxes(source, BOX)
    assert not notes(source)


def test_a_compressed_mask_is_decoded(tmp_path):
    (scene,) = read(tmp_path, "a.png", {"l.json": coco({"segmentation": MASK})}).scenes
    parts = [shapely.box(30, 20, 34, 60), shapely.box(34, 25, 36, 35), shapely.box(36, 50, 37, 55)]
    assert scene.shapes[0].equals(shapely.union_all(parts))


def test_a_crowd_is_an_ignored_region_but_cvats_mask_is_an_object(tmp_path):
    block = {"size": [100, 200], "counts": [1020, 30, 70, 30, 18850]}
    crowds = {"segmentation": block, "iscrowd": 1}, {"bbox": [0, 0, 20, 10], "iscrowd": 1}
    mask = {"segmentation": block, "iscrowd": 1, "attributes": {"occluded": False}}
    source = read(tmp_path, "a.png", {"l.json": coco(*crowds, {"segmentation": [FLAT], "iscrowd": 0}, mask)})
    assert_boxes(source, BOX, [11, 35, 30, 2, -90])
    np.testing.assert_allclose(from_polygons(source.scenes[0].ignored), [[11, 35, 30, 2, -90], [10, 5, 20, 10, 0]])


def test_soda_a(tmp_path):
    def labels(name):
        return {
            "type": "instance",
            "images": {"file_name": name, "height": 100, "width": 200, "id": 1},
            "annotations": [{"poly": FLAT, "category_id": n, "image_id": 0, "id": n} for n in (4, 9)],
            "categories": [{"id": 4, "name": "ship"}, {"id": 9, "name": "ignore"}],
        }

    files = {"Annotations/train/1.json": labels("1.png"), "Annotations/val/2.json": labels("2.png")}
    source = read(tmp_path, "Images/1.png Images/2.png", files)
    assert outline(source, tmp_path) == {"Images/1.png": "train ship", "Images/2.png": "val ship"}
    assert_boxes(source, BOX, BOX)
    assert [len(scene.ignored) for scene in source.scenes] == [1, 1]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"bbox": [60, 40, 50, 10, 30]}, "neither a polygon nor a bbox of four"),
        ({"bbox": [35, 35, 50, 10], "angle": 30}, "'angle' looks like a shape or an angle"),
        ({"bbox": [35, 35, 50, 10], "rbox": BOX}, "'rbox' looks like a shape or an angle"),
        ({"bbox": [35, 35, 50, 10], "attributes": {"angle": 30}}, "'angle' looks like a shape or an angle"),
        ({"segmentation": {"size": [100, 200], "counts": [5, 5]}}, "do not fill"),
    ],
)
def test_an_unknown_shape_is_not_made_horizontal(tmp_path, shape, message):
    with pytest.raises(InputError, match=rf"l\.json: annotations\.0: .*{message}"):
        read(tmp_path, "a.png", {"l.json": coco(shape)})


@pytest.mark.parametrize(
    ("name", "images", "found"),
    [
        ("site2/0.png", "site1/0.png", None),
        ("site2/0.png", "images/site1/0.png", None),
        ("site2/images/0.png", "site1/images/0.png", None),
        ("val/0.png", "train/0.png", None),
        ("site2/0.png", "site1/0.png site2/0.png", "site2/0.png"),
        ("C:\\work\\site2\\0.png", "images/site1/0.png images/site2/0.png", "images/site2/0.png"),
        ("../old/place/0.png", "images/0.png", "images/0.png"),
        ("0.png", "site1/0.png", "site1/0.png"),
        ("0.jpg", "0.png 0.jpg", "0.jpg"),
    ],
)
def test_a_file_name_is_a_path(tmp_path, name, images, found):
    source = read(tmp_path, images, {"labels.json": coco(name=name)})
    assert source.scenes[0].image == (found and tmp_path / found)
    assert source.notes["missing images"] == ([] if found else [name])


@pytest.mark.parametrize(
    ("first", "second", "splits"),
    [
        ("instances_train2017", "instances_val2017", ["train", "val"]),
        ("ships_train", "ships_val", ["train", "val"]),
        ("train_ships", "val_ships", ["train", "val"]),
        ("train_station", "harbour", ["", ""]),
    ],
)
def test_the_files_names_give_the_split(tmp_path, first, second, splits):
    source = read(tmp_path, "a.png b.png", {f"{first}.json": coco(), f"{second}.json": coco(name="b.png")})
    assert [scene.split for scene in sorted(source.scenes, key=lambda scene: scene.name)] == splits


def test_an_image_in_two_files_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.png: is labelled twice, in .*new\.json and .*old\.json"):
        read(tmp_path, "a.png", {"old.json": coco(), "new.json": coco()})
