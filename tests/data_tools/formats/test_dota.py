import numpy as np
import pytest

from data_tools.errors import InputError
from data_tools.formats.folder import ReadOptions
from data_tools.formats.sources import read_sources
from tests.support import write, write_picture

ROW = "10 10 50 10 50 30 10 30 plane 0"
CORNERS = [[[10, 10], [50, 10], [50, 30], [10, 30]]]


@pytest.mark.parametrize(
    "text",
    [
        ROW,
        f"imagesource:GoogleEarth\ngsd:0.5\n{ROW}\n",
        f"imagesource:GF\r\ngsd:null\r\n{ROW}\r\n\r\n",
        f"\ufeff{ROW}\r",
        f"\ufeffimagesource:GF\n  {ROW.replace(' ', chr(9))}  \n",
        ROW.removesuffix(" 0"),
        "1e1 10.0 50. 10 50 30 10 30 plane 0",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    write(tmp_path / "P1.TXT", text)
    (scene,) = read_sources([tmp_path]).scenes
    assert (scene.polygons.tolist(), scene.classes, scene.difficult.tolist()) == (CORNERS, ("plane",), [False])


def test_empty_files_are_read_and_zero_areas_are_named(tmp_path):
    write(tmp_path / "a.txt", "")
    write(tmp_path / "b.txt", f"{ROW[:-1]}2\n1 1 1 1 1 9 1 9 plane 0\n")
    source = read_sources([tmp_path])
    assert [scene.difficult.tolist() for scene in source.scenes] == [[], [True]]
    assert source.notes["objects skipped for having no area"] == [f"{tmp_path / 'b.txt'}:2"]


@pytest.mark.parametrize(
    "row",
    [
        "10 10 50 10 50 30 10 plane 0",
        f"7 {ROW}",
        f"{ROW} {ROW}",
        ROW.replace("50", "nan"),
        ROW.replace(" ", ","),
        ROW + "x",
    ],
)
def test_a_malformed_row_is_named_by_file_and_line(tmp_path, row):
    write(tmp_path / "P1.txt", f"gsd:1\n{ROW}\n{row}\n")
    with pytest.raises(InputError, match=r"P1\.txt:3: expected"):
        read_sources([tmp_path])


def test_another_encoding_is_named(tmp_path):
    write(tmp_path / "P1.txt", ROW.encode("utf-16"))
    with pytest.raises(InputError, match=r"P1\.txt:1: not UTF-8"):
        read_sources([tmp_path])


@pytest.fixture
def download(tmp_path):
    """All three versions, as they unpack into one folder."""
    for image in (
        "train/images/part1/images/P1",
        "train/images/part4/P9",
        "val/images/part1/images/P2",
        "test/images/P3",
    ):
        write_picture(tmp_path / f"{image}.png")
    files = {
        "train/labelTxt-v1.0/labelTxt/P1": 1,
        "train/labelTxt-v1.0/Train_Task2_gt/trainset_reclabelTxt/P1": 7,
        "val/labelTxt-v1.0/labelTxt/P2": 1,
        "val/labelTxt-v1.0/valset_reclabelTxt/P2": 7,
        "train/labelTxt-v1.5/DOTA-v1.5_train/P1": 2,
        "train/labelTxt-v1.5/DOTA-v1.5_train_hbb/P1": 7,
        "train/labelTxt-v2.0/DOTA-v2.0_train/P1": 3,
        "train/labelTxt-v2.0/DOTA-v2.0_train/P9": 3,
        "train/labelTxt-v2.0/DOTA-v2.0_train/P10": 3,
    }
    for name, count in files.items():
        write(tmp_path / f"{name}.txt", f"{ROW}\n" * count)
    write(tmp_path / "train/meta/P1.txt", "acquisition dates:2017\n")
    write(tmp_path / "train/images/part1.zip", "")
    write(tmp_path / "train/images/part2.zip", "")
    return tmp_path


def contents(source):
    return {(scene.split, scene.name): len(scene.classes) for scene in source.scenes if scene.image}


def test_one_version_of_the_rotated_labels_is_taken(download):
    source = read_sources([download])
    assert contents(source) == {("train", "P1"): 1, ("val", "P2"): 1}
    assert "DOTA v1.0 labels (also here: 1.5, 2.0" in source.description
    assert source.notes["archives that seem not to be extracted"] == [str(download / "train/images/part2.zip")]
    assert len(source.notes["folders of upright labels, skipped"]) == 3
    assert contents(read_sources([download], ReadOptions(labels="1.5"))) == {("train", "P1"): 2}


def test_version_2_names_its_missing_images(download):
    source = read_sources([download], ReadOptions(labels="2.0"))
    assert contents(source) == {("train", "P1"): 3, ("train", "P9"): 3}
    assert source.notes["missing images"][0].startswith("P10")
    assert "needs the images of v1.0" in source.description


def test_only_archives(tmp_path):
    write(tmp_path / "train" / "labelTxt.zip", "")
    with pytest.raises(InputError, match=r"extract these archives first: .*labelTxt\.zip"):
        read_sources([tmp_path])


def test_two_folders_with_one_stem_keep_their_own_images(tmp_path):
    for place in ("north", "south"):
        write_picture(tmp_path / place / "images" / "a.png")
        write(tmp_path / place / "labelTxt" / "a.txt", ROW)
    scenes = read_sources([tmp_path]).scenes
    assert [scene.image.parts[-3] for scene in scenes] == ["north", "south"]
    assert len({scene.name for scene in scenes}) == 2


def test_sources_combine_across_spellings_and_can_be_restricted(tmp_path):
    write(tmp_path / "one" / "a.txt", f"{ROW}\n{ROW.replace('plane', 'storage-tank')}")
    write(tmp_path / "two" / "b.txt", ROW.replace("plane", "Storage Tank"))
    paths = [tmp_path / "one", tmp_path / "two"]
    assert read_sources(paths).object_counts() == {"plane": 1, "storage-tank": 2}
    assert read_sources(paths, classes=["storage_tank"]).object_counts() == {"storage_tank": 2}
    with pytest.raises(InputError, match="unknown class 'tank'"):
        read_sources(paths, classes=["tank"])


def test_real_labels_match_a_plain_count(real_data):
    source = read_sources([real_data / "dota-labels"])
    rows = [row.split() for file in (real_data / "dota-labels").glob("*/*.txt") for row in file.read_text().split("\n")]
    assert len(source.scenes) == 1869
    skipped = len(source.notes["objects skipped for having no area"])
    assert sum(source.object_counts().values()) + skipped == np.sum([len(row) == 10 for row in rows])


def test_real_odd_files(real_data):
    for name in ("nine_columns", "no_header", "v1.5_floats", "zero_area"):
        assert read_sources([real_data / "formats" / "dota-odd" / name]).scenes[0].classes
    with pytest.raises(InputError, match=r"P0008\.txt:1: these are YOLO's upright boxes"):
        read_sources([real_data / "formats" / "dota-odd" / "yolo_hbb"])


def test_a_labels_folder_finds_its_images_and_a_source_folder_names_its_split(tmp_path):
    for name in ("port_train", "port_val"):
        write_picture(tmp_path / name / "images" / f"{name}.png")
        write(tmp_path / name / "labelTxt" / f"{name}.txt", ROW)
    assert read_sources([tmp_path / "port_val" / "labelTxt"]).scenes[0].image.name == "port_val.png"
    scenes = read_sources([tmp_path / "port_train", tmp_path / "port_val"]).scenes
    assert [scene.split for scene in scenes] == ["train", "val"]


def test_a_missing_image_is_not_made_up_for_from_another_split(tmp_path):
    write(tmp_path / "train" / "labelTxt" / "1.txt", ROW)
    write_picture(tmp_path / "test" / "images" / "1.png")
    assert read_sources([tmp_path]).scenes[0].image is None
