import json
import math
import re

import numpy as np
import pytest

from data_tools.boxes import from_polygons
from data_tools.errors import InputError
from data_tools.formats import yolo
from data_tools.formats.folder import ReadOptions
from data_tools.formats.sources import read_sources
from data_tools.inspection import inspect
from tests.labels import BOX, CORNERS, tags
from tests.support import detections, write, write_picture


def hrsc_xml(*class_ids):
    box = tags(mbox_cx=60, mbox_cy=40, mbox_w=50, mbox_h=10, mbox_ang=math.radians(30))
    return tags(HRSC_Image=tags(HRSC_Objects="".join(tags(HRSC_Object=tags(Class_ID=i) + box) for i in class_ids)))


def voc_xml(**box):
    return tags(annotation=tags(size=tags(width=200, height=100), object=tags(name="ship", robndbox=tags(**box))))


def coco_json(**annotation):
    images = [{"id": 4, "file_name": "some\\where\\a.png", "width": 200, "height": 100}]
    annotations = [{"image_id": 4, "category_id": 7, **annotation}]
    return json.dumps({"images": images, "categories": [{"id": 7, "name": "ship"}], "annotations": annotations})


DIOR_TAGS = [f"{axis}_{at}" for at in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]
FILES = {
    "hrsc": {"a.xml": hrsc_xml(1)},
    "rolabelimg": {"a.xml": voc_xml(cx=60, cy=40, w=10, h=50, angle=math.radians(120))},
    "dior": {"a.xml": voc_xml(**dict(zip(DIOR_TAGS, CORNERS.ravel(), strict=True)))},
    "coco": {"labels.json": coco_json(segmentation=[[*CORNERS[:3].ravel(), 60, 40], [*CORNERS[3], 60, 40, 61, 40]])},
    "yolo": {
        "labels/a.txt": "1 " + " ".join(map(str, (CORNERS / [200, 100]).ravel())),
        "data.yaml": "names: [x, ship]",
    },
    "our yolo": {"a.txt": yolo.to_text(detections([BOX], [0.5], [1]), (200, 100)), "classes.txt": "x\nship\n"},
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("kind", FILES)
def test_every_format_is_recognised_and_gives_the_same_box(tmp_path, kind, windows):
    image = write_picture(tmp_path / "images" / "a.png", 200, 100)
    for name, text in FILES[kind].items():
        write(tmp_path / name, "\ufeff" + text.replace("\n", "\r\n") if windows else text)
    (scene,) = read_sources([tmp_path]).scenes
    np.testing.assert_allclose(from_polygons(scene.polygons), [BOX], atol=1e-3)
    assert (scene.classes, scene.image) == (("ship",), image)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.xml": hrsc_xml(1)[:-30]}, r"a\.xml:\d+: not valid XML"),
        ({"a.xml": hrsc_xml(1).replace(">40<", ">4,0<")}, r"a\.xml:3: expected a coordinate"),
        ({"a.xml": voc_xml(cx=1, cy=1, w=1, h=1)}, r"a\.xml:\d: <robndbox> has no <angle>"),
        ({"a.json": coco_json(category_id=9, bbox=[1, 1, 2, 2])}, r"a\.json: annotations\.0: unknown class 9"),
        ({"a.json": coco_json(segmentation=[[1, 2, 3]])}, "odd number"),
        ({"a.json": coco_json()[:-2]}, r"a\.json:1: not valid JSON"),
        ({"a.txt": "\n3" + " 0.5" * 8, "data.yaml": "names: [x]"}, r"a\.txt:2: unknown class 3"),
    ],
)
def test_bad_files_are_named(tmp_path, files, message):
    write_picture(tmp_path / "a.png")
    for name, text in files.items():
        write(tmp_path / name, text)
    with pytest.raises(InputError, match=message):
        read_sources([tmp_path])


def test_rolabelimg_mixes_upright_and_rotated_boxes(tmp_path):
    upright = tags(object=tags(name="car", bndbox=tags(xmin=1, ymin=2, xmax=9, ymax=6)))
    write(tmp_path / "a.xml", FILES["rolabelimg"]["a.xml"].replace("</annotation>", f"{upright}</annotation>"))
    np.testing.assert_allclose(from_polygons(read_sources([tmp_path]).scenes[0].polygons), [BOX, [5, 4, 8, 4, 0]])


@pytest.mark.parametrize("kind", [*FILES, "dota"])
def test_a_mangled_file_is_read_or_refused_but_never_crashes(tmp_path, kind):
    write_picture(tmp_path / "a.png", 200, 100)
    files = FILES.get(kind, {"a.txt": "gsd:1\n1 1 9 1 9 5 1 5 car 0\n"})
    scraps = ["", "", "0", "-1", "1e300", "nan", "null", "[]", "{}", '""', "x", "²", "\n", " ", "\0", "9" * 30]
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(150):
        for name, text in files.items():
            words = re.findall(r"[\w.]+|\W", text)
            words[random.integers(len(words))] = scraps[random.integers(len(scraps))]
            write(tmp_path / name, "".join(words))
        try:
            outcomes.add(inspect(read_sources([tmp_path])).images)
        except InputError as error:
            outcomes.add(str(tmp_path) in str(error))
    assert outcomes == {True}


@pytest.fixture
def hrsc(tmp_path):
    ships = {"1": (1, 2, 3), "2": (), "3": (3,), "4": (3,)}
    for folder, names in {"FullDataSet": "1234", "Train": "12", "Test": "3"}.items():
        for name in names:
            write(tmp_path / folder / "Annotations" / f"{name}.xml", hrsc_xml(*ships[name]))
            write_picture(tmp_path / folder / "AllImages" / f"{name}.bmp")
            write_picture(tmp_path / folder / "LandMask" / f"{name}.png")
    for split, text in {"train": "\ufeff1\r\n\r\n", "val": "2", "trainval": "1\n2\n", "test": "3\n"}.items():
        write(tmp_path / "ImageSets" / f"{split}.txt", text)
    tree = [(1, "", 0, "ship"), (2, 1, 1, "carrier"), (3, 2, 2, "Nimitz")]
    classes = [
        tags(HRSC_Class=tags(Class_ID=i, HRS_Class_ID=up, Class_Layer=n, Class_ShortName=s)) for i, up, n, s in tree
    ]
    write(tmp_path / "FullDataSet" / "sysdata.xml", tags(sysdata="".join(classes)))
    return tmp_path


def test_hrsc_takes_each_listed_image_once(hrsc):
    source = read_sources([hrsc])
    assert [(s.name, s.split, s.image.suffix) for s in source.scenes] == [
        ("1", "train", ".bmp"),
        ("2", "val", ".bmp"),
        ("3", "test", ".bmp"),
    ]
    assert source.object_counts() == {"ship": 4}
    assert source.notes["labels left out for being in no ImageSets list"] == ["4"]
    assert len(source.in_split("trainval").scenes) == 2


def test_hrsc_class_levels(hrsc):
    assert read_sources([hrsc], ReadOptions(level=2)).object_counts() == {"ship": 1, "carrier": 3}
    assert read_sources([hrsc], ReadOptions(level=3)).object_counts() == {"ship": 1, "carrier": 1, "Nimitz": 2}


def test_an_image_in_two_lists_is_refused(hrsc):
    write(hrsc / "ImageSets" / "test.txt", "3\n1\n")
    with pytest.raises(InputError, match=r"test\.txt:2: 1 is also listed in train"):
        read_sources([hrsc])


def test_voc_layout_with_diors_two_label_sets(tmp_path):
    for name, split in {"a": "train", "b": "val"}.items():
        write_picture(tmp_path / "JPEGImages-trainval" / f"{name}.jpg", 200, 100)
        write(tmp_path / "Annotations/Oriented Bounding Boxes" / f"{name}.xml", FILES["dior"]["a.xml"])
        write(tmp_path / "Annotations/Horizontal Bounding Boxes" / f"{name}.xml", tags(annotation=""))
        write(tmp_path / "ImageSets/Main" / f"{split}.txt", name)
    scenes = read_sources([tmp_path]).scenes
    assert [(scene.split, scene.classes) for scene in scenes] == [("train", ("ship",)), ("val", ("ship",))]


@pytest.mark.parametrize(
    ("folder", "splits", "objects"),
    [("hrsc2016", {"train": 493, "val": 123}, 1747), ("nwpu", {"train": 433, "val": 87}, None)],
)
def test_real_data_sets(real_data, folder, splits, objects):
    source = read_sources([real_data / folder])
    assert {split: len(source.in_split(split).scenes) for split in splits} == splits
    files = (real_data / folder).glob("annotations/*.json")
    expected = objects or sum(len(json.loads(file.read_text())["annotations"]) for file in files)
    assert sum(source.object_counts().values()) == expected


def test_real_samples_of_each_tool(real_data):
    sources = {name: read_sources([real_data / "formats" / name]) for name in ("yolo-obb", "roboflow-dota", "dior-r")}
    assert [len(source.scenes) for source in sources.values()] == [8, 6, 1]
    assert {scene.split for scene in sources["roboflow-dota"].scenes} == {"train", "val", "test"}
    # Two people drew the same aircraft carrier, in two tools whose angles must agree.
    drawn = read_sources([real_data / "formats/rolabelimg/demo4.xml"]).scenes[0]
    assert read_sources([real_data / "formats/rolabelimg"]).object_counts() == {"dog": 3, "person": 1, "ship": 1}
    official = read_sources([real_data / "formats/hrsc"], ReadOptions(level=3)).scenes[0]
    np.testing.assert_allclose(from_polygons(drawn.polygons)[0, 4], from_polygons(official.polygons)[0, 4], atol=2)
    assert official.classes == ("Kuznetsov",)
