import json

import numpy as np
import pytest

from data_tools.boxes import to_polygons
from data_tools.errors import InputError
from data_tools.formats.folder import ReadOptions
from data_tools.formats.sources import read_sources
from tests.labels import CORNERS, DOTA_ROW, coco, lay_out, notes, outline, read, voc, yolo_row

LABELME = {"shapes": [{"label": "ship", "points": CORNERS.tolist()}], "imagePath": "a.png"}
LABELS = {
    "dota": (".txt", DOTA_ROW),
    "yolo": (".txt", yolo_row()),
    "voc": (".xml", voc()),
    "labelme": (".json", LABELME),
}


def in_folders(root, folders, kind="dota"):
    """The split of one labelled image in each folder."""
    suffix, content = LABELS[kind]
    source = read(root, [f"{each}/a.png" for each in folders], {f"{each}/a{suffix}": content for each in folders})
    splits = {scene.image.parent.relative_to(root).as_posix(): scene.split for scene in source.scenes}
    return [splits[each] for each in folders]


@pytest.mark.parametrize("kind", LABELS)
def test_no_site_is_lost_to_a_part_of_its_name(tmp_path, kind):
    sites = ["Bremen", "Hannover", "Kiel", "Labelle", "Rehbberg", "Meta", "Contest", "Valencia", "x_original"]
    assert in_folders(tmp_path, [f"sites/{site}" for site in sites], kind) == [""] * len(sites)


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        ("train_station harbour", ","),
        ("train_station", ""),
        ("train-yard test_range harbour", ",,"),
        ("val_d_isere train_station harbour", ",,"),
        ("train_station test_range", ","),
        ("train/train_station val/train_station", "train,val"),
        ("val/train_station val/harbour", "val,val"),
        ("Training Validation testset", "train,val,test"),
        ("train2017 val2017", "train,val"),
        ("port_train port_val", "train,val"),
        ("train_images valid_images", "train,val"),
    ],
)
def test_a_folder_names_a_split_only_if_it_means_one(tmp_path, folders, splits):
    assert in_folders(tmp_path, folders.split()) == splits.split(",")


@pytest.mark.parametrize("kind", LABELS)
def test_loose_lists_give_the_split(tmp_path, kind):
    suffix, content = LABELS[kind]
    files = {f"labels/{stem}{suffix}": content for stem in "ab"} | {"train.txt": "images/b.png", "val.txt": "a"}
    source = read(tmp_path, "images/a.png images/b.png", files)
    assert ([scene.split for scene in source.scenes], notes(source)) == (["val", "train"], {})


def test_a_missing_image_is_not_made_up_for_from_another_site(tmp_path):
    files = {f"{site}/labels/a.txt": DOTA_ROW for site in ("north", "south")}
    source = read(tmp_path, "north/images/a.png", files)
    assert [scene.image for scene in source.scenes] == [tmp_path / "north/images/a.png", None]


@pytest.mark.parametrize(
    ("name", "stray"),
    [("voc", {"old/z.xml": voc()}), ("coco", {"z.json": coco()}), ("dota", {"labels/z.txt": DOTA_ROW})],
)
def test_two_formats_are_a_message_until_one_is_chosen(tmp_path, name, stray):
    with pytest.raises(InputError, match="--format") as error:
        read(tmp_path, "images/a.png", {"labels/a.txt": yolo_row()} | stray)
    path = str(tmp_path / next(iter(stray)))
    assert f"{name} in {path}" in str(error.value)
    assert f"yolo in {tmp_path / 'labels/a.txt'}" in str(error.value)
    assert notes(read(tmp_path, format="yolo")) == {"files that were not read, for holding no yolo labels": [path]}


def test_other_files_are_named_but_known_companions_are_not(tmp_path):
    others = {"README.txt": "1 2", "a.png.aux.xml": "<PAMDataset/>", "boxes.csv": "a,1", "meta.json": "{}"}
    source = read(tmp_path, "a.png", {"a.txt": DOTA_ROW} | others)
    assert list(notes(source).values()) == [[str(tmp_path / "boxes.csv"), str(tmp_path / "meta.json")]]


@pytest.mark.parametrize("content", ["", "<other/>", "{}", "oops"])
@pytest.mark.parametrize("kind", LABELS)
def test_a_damaged_file_among_labels_is_never_background(tmp_path, kind, content):
    suffix, good = LABELS[kind]
    lay_out(tmp_path, "a.png b.png", {f"a{suffix}": good, f"b{suffix}": content})
    if suffix == ".txt" and not content:
        assert [len(scene.classes) for scene in read(tmp_path).scenes] == [1, 0]
    else:
        with pytest.raises(InputError, match=rf"b\{suffix}"):
            read(tmp_path)


def test_labels_in_no_known_format_are_named(tmp_path):
    with pytest.raises(InputError, match=r"no labels found.*via\.json"):
        read(tmp_path, "a.png", {"via.json": {"regions": []}})


@pytest.fixture
def traffic(tmp_path):
    boxes = {"car": 20, "Small Truck": 60, "bus": 100, "DontCare": 140}
    rows = [[*to_polygons([x, 50, 20, 10, 0]).ravel(), name, 0] for name, x in boxes.items()]
    return lay_out(tmp_path / "in", "a.png", {"a.txt": "\n".join(" ".join(map(str, row)) for row in rows)})


@pytest.mark.parametrize(
    ("rename", "classes"),
    [
        ({"car": "vehicle", "small_truck": "vehicle"}, ("vehicle", "vehicle", "bus", "DontCare")),
        ({"car": "bus", "bus": "car"}, ("bus", "Small Truck", "car", "DontCare")),
        ({"car": "Bus"}, ("Bus", "Small Truck", "Bus", "DontCare")),
    ],
)
def test_rename_maps_and_merges(traffic, rename, classes):
    source = read(traffic, rename=rename)
    assert (source.scenes[0].classes, sorted(source.classes)) == (classes, sorted(set(classes)))
    assert source.scenes[0].labels_all_of(classes).all()


def test_a_class_that_one_source_labels_in_part_keeps_its_objects(traffic, tmp_path):
    other = lay_out(tmp_path / "other", "b.png", {"b.txt": "0 0 9 0 9 9 0 9 car 0"})
    dataset = read_sources([traffic, other], ReadOptions(incomplete={"In": ["Car"], "absent": ["bus"]}))
    assert [scene.labels_all_of(["car", "bus"]).tolist() for scene in dataset.scenes] == [[False, True], [True, False]]
    assert dataset.object_counts()["car"] == 2
    assert "data.incomplete names sources that were not given (1): absent" in dataset.notes.lines()
    with pytest.raises(InputError, match=r"data\.incomplete: unknown class 'boat'"):
        read(traffic, incomplete={"in": ["boat"]})


def test_ignore_and_classes_use_the_new_names(traffic):
    options = ReadOptions(rename={"bus": "large", "car": "small"}, ignore=["dontcare", "large"])
    (scene,) = read_sources([traffic], options, classes=["small", "large"]).scenes
    assert scene.classes == ("small",)
    np.testing.assert_allclose(scene.ignored.mean(1), [[100, 50], [140, 50]])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rename", "cra=car"], "--rename: unknown class 'cra'"),
        (["--rename", "car=a,car=b"], "'car' is given two new names"),
        (["--ignore", "van"], "--ignore: unknown class 'van'"),
    ],
)
def test_a_misspelt_class_is_refused(traffic, command, words, message):
    outcome = command("inspect", traffic, *words)
    assert (outcome.status, message in outcome.err) == (1, True)


def test_the_commands_rename_and_ignore(traffic, tmp_path, command):
    words = traffic, "--rename", "car=vehicle,bus=vehicle", "--rename", "Small Truck=vehicle", "--ignore", "DontCare"
    report = json.loads(command("inspect", *words, "--json").out)
    assert (report["objects"], report["ignored"]) == ({"vehicle": 3}, 1)
    assert command("convert", *words, "--val-share", 0, "--out", tmp_path / "records").status == 0
    assert json.loads((tmp_path / "records" / "records.json").read_text())["classes"] == ["vehicle"]
    # The best-scored detection is on the ignored object, and is no false alarm.
    rows = [["a", x / 200, *to_polygons([x, 50, 20, 10, 0]).ravel()] for x in (20, 60, 100, 140)]
    lay_out(tmp_path, "", {"found/Task1_vehicle.txt": "\n".join(" ".join(map(str, row)) for row in rows)})
    scoring = "--detections", tmp_path / "found", "--json"
    assert json.loads(command("evaluate", *words, *scoring).out)["map_voc12"] == 1
    assert json.loads(command("evaluate", *words[:-2], *scoring).out)["per_class"]["vehicle"]["ap_voc12"] == 0.75


def test_each_site_has_its_own_image_sets(tmp_path):
    files = {f"{site}/Annotations/a.xml": voc() for site in "xy"} | {
        "x/ImageSets/train.txt": "a",
        "y/ImageSets/val.txt": "a",
    }
    source = read(tmp_path, "x/JPEGImages/a.png y/JPEGImages/a.png", files)
    assert outline(source, tmp_path) == {"x/JPEGImages/a.png": "train ship", "y/JPEGImages/a.png": "val ship"}
