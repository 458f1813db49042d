import numpy as np
import pytest

from data_tools.errors import InputError
from tests.labels import BOX, CORNERS, DOTA_ROW, assert_boxes, lay_out, notes, outline, read, voc, yolo_row


def export(root, **splits):
    """The images and label files of stems in each folder below ``images`` and ``labels``."""
    paths = [f"{folder}/{stem}" for folder, stems in splits.items() for stem in stems]
    return [f"{root}images/{path}.png" for path in paths], {f"{root}labels/{path}.txt": yolo_row() for path in paths}


def splits(source):
    return {scene.name: scene.split for scene in source.scenes}


def test_a_segment_gets_its_smallest_rectangle_in_pixels(tmp_path):
    sides = np.concatenate([np.linspace(CORNERS[n - 1], CORNERS[n], 3, endpoint=False) for n in range(4)])
    source = read(
        tmp_path, "a.png", {"a.txt": yolo_row(0, sides) + yolo_row() + yolo_row(0, [[0, 0], [40, 0], [20, 5]])}
    )
    assert_boxes(source, BOX, BOX, [20, 2.5, 40, 5, 0])
    assert source.scenes[0].shapes[2].area == pytest.approx(100)


@pytest.mark.parametrize(
    ("row", "message"),
    [("0 .5 .5 .1 .1", "upright boxes"), ("0 .5 .5 .1 .1 .3", "no score"), (yolo_row()[:-1] + " 0.9", "no score")],
)
def test_other_rows_are_refused(tmp_path, row, message):
    with pytest.raises(InputError, match=rf"a\.txt:2: .*{message}"):
        read(tmp_path, "a.png", {"a.txt": yolo_row() + row})


@pytest.mark.parametrize("source", ["", "data.yaml"])
@pytest.mark.parametrize(
    ("text", "lists"),
    [
        ("train: images/one\nval: images/two", {}),
        ("path: .\ntrain: [images/one]\nvalidation:\n  - ./images/two/\ntest:", {}),
        ("train: ../images/one\nval: ../images/two", {}),
        ("path: D:\\gone\\ships\ntrain: images\\one\nval: images\\two", {}),
        ("train: /gone/ships/images/one\nval: /gone/ships/images/two", {}),
        (
            "train: x.txt\nval: y.txt",
            {"x.txt": "./images/one/a.png\n./images/one/b.png", "y.txt": "./images/two/c.png"},
        ),
        ("train: [x.txt, y.txt]\nval: images/two", {"x.txt": "data/images/one/a.png", "y.txt": "images/one/b.png"}),
    ],
)
def test_the_yaml_file_gives_the_split(tmp_path, text, lists, source):
    images, files = export("", one="ab", two="c")
    found = read(tmp_path, images, files | lists | {"data.yaml": f"{text}\nnames: [ship]"}, source)
    assert (splits(found), notes(found)) == ({"a": "train", "b": "train", "c": "val"}, {})


def test_the_yaml_file_overrules_folder_names_and_leaves_out_the_rest(tmp_path):
    images, files = export("", train="a", test="b", val="c")
    source = read(tmp_path, images, files | {"data.yaml": "train: images/train\nval: images/test\nnames: [ship]"})
    assert splits(source) == {"a": "train", "b": "val"}
    assert source.notes["label files left out, as the YAML file does not lead to them"] == [
        str(tmp_path / "labels/val/c.txt")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("train: images\nval: images/val", {"a": "train", "b": "val"}),
        ("train: images\nval: images", {"a": "", "b": ""}),
        ("train: images/train\nval: images/val\ntest: images/val", {"a": "train", "b": "val"}),
    ],
)
def test_no_image_is_both_trained_on_and_held_out(tmp_path, text, expected):
    images, files = export("", train="a", val="b")
    assert splits(read(tmp_path, images, files | {"data.yaml": f"{text}\nnames: [ship]"})) == expected


def test_listed_images_without_labels_are_background_unless_they_are_an_unlabelled_test_set(tmp_path):
    images, files = export("", train="a", val="b")
    files["data.yaml"] = "train: [images/train, sea]\nval: images/val\ntest: images/test\nnames: [ship]"
    source = read(tmp_path, [*images, "sea/c.png", "images/test/d.png"], files)
    assert splits(source) == {"a": "train", "c": "train", "b": "val"}


@pytest.mark.parametrize("source", ["configs", "configs/mine.yaml"])
@pytest.mark.parametrize("path", ["../sets/port", "{}/sets/port"])
def test_path_leads_elsewhere(tmp_path, path, source):
    images, files = export("sets/port/", train="a", val="b")
    files["configs/mine.yaml"] = f"path: {path.format(tmp_path)}\ntrain: images/train\nval: images/val\nnames: [ship]"
    assert outline(read(tmp_path, images, files, source), tmp_path) == {images[0]: "train ship", images[1]: "val ship"}


def test_a_copy_whose_yaml_file_leads_to_the_original_is_ambiguous(tmp_path):
    for root in ("first/", "copy/"):
        lay_out(tmp_path, *export(root, train="a"))
    files = {"copy/data.yaml": f"path: {tmp_path}/first\ntrain: images/train\nnames: [ship]"}
    assert list(outline(read(tmp_path, "", files, "copy/data.yaml"), tmp_path)) == ["first/images/train/a.png"]
    with pytest.raises(InputError, match="leads to images elsewhere"):
        read(tmp_path, source="copy")


@pytest.mark.parametrize(
    "files",
    [
        {"x/data.yaml": "names: [ship, plane]", "y/data.yaml": "names: {0: plane, 1: ship}"},
        {"x/classes.txt": "ship\nplane", "y/labels/train/classes.txt": "plane\nship"},
        {"x.yaml": "path: x\ntrain: images\nnames: [ship]", "y.yaml": "train: y/images\nnames: [plane, ship]"},
        {"x.yaml": "path: x\ntrain: images\nnames: [ship]", "y/obj.names": "plane"},
    ],
)
def test_exports_side_by_side_keep_their_own_names(tmp_path, files):
    for root in ("x/", "y/"):
        lay_out(tmp_path, *export(root, train="a"))
    scenes = read(tmp_path, "", files).scenes
    assert {scene.image.parts[-4]: scene.classes for scene in scenes} == {"x": ("ship",), "y": ("plane",)}


def test_an_export_labels_only_its_own_classes(tmp_path):
    files = {"x/a.txt": yolo_row(), "x/classes.txt": "ship", "y/b.txt": yolo_row(), "y/classes.txt": "plane\nship"}
    scenes = read(tmp_path, "x/a.png y/b.png", files).scenes
    assert [scene.labels_all_of(["ship", "plane"]).tolist() for scene in scenes] == [[True, False], [True, True]]


@pytest.mark.parametrize(
    "other", [{"coco.yaml": "path: ../coco\ntrain: train2017.txt\nnames: [person]"}, {"labels/classes.txt": "person"}]
)
def test_two_files_of_names_need_one_to_be_named(tmp_path, other):
    images, files = export("", train="a")
    files |= other | {
        "data.yaml": "train: images/train\nnames: [ship]",
        "runs/args.yaml": "model:\n  nc: 1\ntrain:\n  epochs: 3",
    }
    assert read(tmp_path, images, files, "data.yaml").classes == ("ship",)
    with pytest.raises(InputError, match=r"data\.yaml calls class 0 'ship', but .* calls it 'person'"):
        read(tmp_path)


def test_a_misspelt_split_is_refused_but_an_absent_one_is_named(tmp_path):
    text = {"data.yaml": "train: images/train\nval: images/vall\nnames: [ship]"}
    images, files = export("", train="a")
    assert list(notes(read(tmp_path, images, files | text))) == ["paths in a YAML file that lead nowhere"]
    with pytest.raises(InputError, match=r"'val: images/vall' leads nowhere, and no other path leads to .*b\.txt"):
        read(tmp_path, *export("", val="b"))


def test_an_image_labelled_in_another_format_is_not_background(tmp_path):
    source = read(tmp_path, "a.png b.png c.png", {"a.txt": yolo_row(), "b.xml": voc()}, format="yolo")
    assert outline(source, tmp_path) == {"a.png": "0", "c.png": ""}


def test_ultralytics_copy_of_dota_keeps_the_original_labels_beside_its_own(tmp_path):
    images, files = export("", train="a")
    assert read(tmp_path, images, files | {"labels/train_original/a.txt": DOTA_ROW}).formats == ("yolo",)


def test_names_are_text(tmp_path):
    files = {"a.txt": "".join(map(yolo_row, range(4))), "data.yaml": "names: [054, no, 1.10, 1e3]"}
    assert read(tmp_path, "a.png", files).classes == ("054", "no", "1.10", "1e3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nc: 2\nnames: [ship]", "'nc' is 2, but there are 1 names"),
        ("names: ship", "'names' must be a list"),
        ("names: [ship]\ntrain: {a: b}", "'train' must be a path"),
        ("names: [ship]\ntrain: ..", "'train' leads to .*, above the data set"),
        ("names: [ship]\nkpt_shape: [2, 2]", "describes key points"),
    ],
)
def test_a_bad_yaml_file_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"data\.yaml: {message}"):
        read(tmp_path, "a.png", {"a.txt": yolo_row(), "data.yaml": text})


def test_folds_that_disagree_need_one_to_be_named(tmp_path):
    images, files = export("", x="a", y="b")
    files |= {f"{p}.yaml": f"train: images/{p}\nval: images/{q}\nnames: [ship]" for p, q in ("xy", "yx")}
    assert splits(read(tmp_path, images, files, "y.yaml")) == {"a": "val", "b": "train"}
    with pytest.raises(InputError, match=r"is listed in train by .*x\.yaml and val by .*y\.yaml"):
        read(tmp_path)
