import numpy as np
import pytest

from data_tools.errors import InputError
from tests.labels import BOX, CORNERS, assert_boxes, notes, numbered, outline, read, tags, voc

AROUND = tags(xmin=35, ymin=23, xmax=85, ymax=57)
UNROTATED = tags(xmin=35, ymin=35, xmax=85, ymax=45)
CLOSED = "".join(tags(point=f"{x},{y}") for x, y in [*CORNERS, CORNERS[0]])
FAIR1M = tags(coordinate="pixel", type="rectangle", possibleresult=tags(name="ship"), points=CLOSED)
DIALECTS = {
    "DroneVehicle": voc(pose="Unspecified", polygon=numbered()),
    "ShipRSImageNet": voc(
        bndbox=AROUND, rotated_box=tags(cx=60, cy=40, width=50, height=10, rot=0.52), polygon=numbered(), level_0=1
    ),
    "SSDD": voc(rotated_bndbox=tags(rotated_bbox_cx=60, rotated_bbox_cy=40, rotated_bbox_theta=30) + numbered()),
    "SSDD's outlines": voc(
        bndbox=AROUND, segm=tags(**{f"point-{n}": f"{x},{y}" for n, (x, y) in enumerate([*CORNERS, (60, 40)], 1)})
    ),
    "FAIR1M": tags(annotation=tags(source=tags(filename="a.tif"), objects=tags(object=FAIR1M))),
    "CVAT": voc(bndbox=UNROTATED, attributes=tags(attribute=tags(name="rotation", value=210.0))),
    "corners in bndbox": voc(bndbox=numbered()),
    "LabelMe's points": voc(polygon="".join(tags(pt=tags(x=x, y=y)) for x, y in CORNERS)),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_gives_the_rotated_box(tmp_path, dialect):
    source = read(tmp_path, "JPEGImages/a.png", {"Annotations/a.xml": DIALECTS[dialect]})
    assert_boxes(source, BOX)
    assert (source.classes, notes(source)) == (("ship",), {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (voc(bndbox=AROUND, quad=numbered()), "<quad> looks like a shape"),
        (voc(bndbox=UNROTATED, angle=30), "<angle> looks like a shape or an angle"),
        (voc(bndbox=UNROTATED + tags(theta=0.5)), "<theta> looks like a shape or an angle"),
        (voc(bndbox=AROUND, rotated_box=tags(cx=60, cy=40, width=50, height=10, rot=1)), "<rotated_box> looks like"),
        (voc(bndbox=AROUND, polygon="1 2 3 4 5 6 7 8"), "corners in <polygon> are in no known form"),
        (voc(polygon=numbered().replace("y3>", "z3>")), "<polygon> has no <y3>"),
        (voc(robndbox=tags(cx=60, cy=40, w=50, h=10, angle=30)), "is in radians, but 30 looks like degrees"),
        (voc(pose="Left"), "<object> has none of"),
        (voc().replace("object>", "target>"), "<target> looks like a shape"),
        (DIALECTS["FAIR1M"].replace("pixel", "geodegree"), "only pixels are read"),
    ],
)
def test_an_unknown_shape_is_neither_dropped_nor_made_horizontal(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a\.xml:\d+: .*{message}"):
        read(tmp_path, "a.png", {"a.xml": text})


def test_a_point_is_named_and_left_out(tmp_path):
    source = read(tmp_path, "a.png", {"a.xml": voc(point=tags(x=3, y=4))})
    assert notes(source) == {"objects skipped for having no area": [f"{tmp_path / 'a.xml'}:1"]}


def test_a_marked_bow_is_the_front(tmp_path):
    (scene,) = read(tmp_path, "a.png", {"a.xml": voc(polygon=numbered(), header_x=40, header_y=28)}).scenes
    np.testing.assert_allclose(scene.headings, [210], atol=1e-3)


def test_dronevehicles_folders_keep_colour_and_infrared_apart(tmp_path):
    folders = [f"{split}/{split}img{band}" for split in ("train", "val") for band in ("", "r")]
    files = {f"{each.replace('img', 'label')}/1.xml": voc(name=each[-1], polygon=numbered()) for each in folders}
    source = read(tmp_path, [f"{each}/1.png" for each in folders], files)
    assert outline(source, tmp_path) == {f"{each}/1.png": f"{each.split('/')[0]} {each[-1]}" for each in folders}


def test_ssdds_download_gives_each_rotated_label_once(tmp_path):
    images, files = [], {}
    for kind, text in {"BBox": voc(bndbox=AROUND), "RBox": DIALECTS["SSDD"]}.items():
        root = f"{kind}_SSDD/voc_style"
        for stem, split in {"1": "test", "2": "train"}.items():
            images += [f"{root}/JPEGImages{end}/{stem}.png" for end in ("", f"_{split}", f"_{kind}_GT")]
            files |= {f"{root}/Annotations{end}/{stem}.xml": text for end in ("", f"_{split}")}
            files[f"{root}/ImageSets/Main/{split}.txt"] = stem
        files[f"{root}/ImageSets/Main/test_inshore.txt"] = "1"
    source = read(tmp_path, images, files)
    assert_boxes(source, BOX, BOX)
    kept = "RBox_SSDD/voc_style/JPEGImages"
    assert outline(source, tmp_path) == {f"{kept}/1.png": "test ship", f"{kept}/2.png": "train ship"}


def test_shiprsimagenets_download_is_read_from_its_voc_half(tmp_path):
    files = {
        "VOC_Format/Annotations/1.xml": DIALECTS["ShipRSImageNet"],
        "VOC_Format/ImageSets/val.txt": "1.png",
        "COCO_Format/ShipRSImageNet_bbox_val_level_0.json": {"annotations": [{"category_id": 1}]},
    }
    source = read(tmp_path, "VOC_Format/JPEGImages/1.png", files)
    assert outline(source, tmp_path) == {"VOC_Format/JPEGImages/1.png": "val ship"}
    assert notes(source) == {"folders that repeat other labels, skipped": [str(tmp_path / "COCO_Format")]}


def test_fair1ms_parts_reuse_their_names(tmp_path):
    parts = {"train/part1": "train", "train/part2": "train", "validation": "val"}
    files = {f"{part}/labelXml/0.xml": DIALECTS["FAIR1M"].replace("ship", part) for part in parts}
    source = read(tmp_path, [f"{part}/images/0.png" for part in parts], files)
    assert outline(source, tmp_path) == {f"{part}/images/0.png": f"{split} {part}" for part, split in parts.items()}
