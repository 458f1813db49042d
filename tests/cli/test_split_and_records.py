"""What ``convert`` held out is what is scored, and records are the ones that their manifest describes."""

import json
import shutil

import cv2
import numpy as np
import pytest

from data_tools.errors import InputError
from data_tools.records.samples import read_manifest
from data_tools.synthetic import draw_scene
from tests.support import UTM, detections, tiny_experiment, write, write_raster
from tfrsdet.inference.detector import Detector
from tfrsdet.model_file import Model, load_model
from tfrsdet.training.data import TrainingData

LABEL = "10 70 40 70 40 80 10 80 ship 0"


def write_set(folder, seeds, change=lambda index, pixels: pixels, names="s{}"):
    for index, seed in enumerate(seeds):
        write_raster(folder / f"{names.format(index)}.tif", change(index, draw_scene(seed, 128, 128)[0]))
        write(folder / f"{names.format(index)}.txt", LABEL)
    return folder


def described(records, start=None):
    experiment = tiny_experiment("data.classes=[ship]")
    return TrainingData(records, read_manifest(records), experiment).describe(experiment, start)


@pytest.fixture
def trained(command, tmp_path):
    """Converts a source, and gives a model that describes itself as trained on it, and the names in val."""

    def run(source, *options):
        assert command("convert", source, *options, "--out", tmp_path / "records").status == 0
        ships, info = load_model("ships"), described(tmp_path / "records")
        changes = {name: getattr(info, name) for name in ("trained_on", "scene_names", "our_split", "framing")}
        Model(ships.info.model_copy(update=changes), ships.weights).save(tmp_path / "model.safetensors")
        shards = read_manifest(tmp_path / "records").shards_of("val")
        return sorted(name for shard in shards for name in shard.scenes)

    return run


@pytest.fixture
def scored(command, tmp_path, monkeypatch):
    """The names of the images that ``evaluate`` searches with that model, and its messages."""

    def run(source):
        names = []
        nothing = detections(np.empty((0, 5)), [], classes=("ship",))
        monkeypatch.setattr(Detector, "search", lambda _, raster, *a, **k: names.append(raster.name) or nothing)
        outcome = command("evaluate", source, "--model", tmp_path / "model.safetensors", "--json")
        assert json.loads(outcome.out)["images"] == len(names)
        return sorted(name.rpartition("/")[2].partition(".")[0] for name in names), outcome.err

    return run


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda index, pixels: pixels if index % 2 else np.full_like(pixels, 40 + index), []),
        (lambda index, pixels: np.full_like(pixels, 40 + index), []),
        (lambda index, pixels: np.dstack([pixels, pixels[..., 0]]).astype(np.uint16) * 8, ["--bands", "3,2,1"]),
        (lambda index, pixels: draw_scene(0, 128, 128)[0] // 2 + index, []),
    ],
    ids=["half open water", "all open water", "four bands", "frames of one video"],
)
def test_the_two_of_ten_that_were_held_out_are_scored(trained, scored, tmp_path, change, options):
    held_out = trained(write_set(tmp_path / "in", range(10), change), *options)
    assert len(held_out) == 2
    assert scored((tmp_path / "in").rename(tmp_path / "moved"))[0] == held_out


def test_the_split_outlasts_another_file_format_and_takes_in_new_scenes_but_not_namesakes(trained, scored, tmp_path):
    held_out = trained(write_set(tmp_path / "in", range(10)))
    for image in list((tmp_path / "in").glob("*.tif")):
        cv2.imwrite(str(image.with_suffix(".jpg")), cv2.imread(str(image)))
        image.unlink()
    names, messages = scored(write_set(tmp_path / "in", [10], names="new"))
    assert (names, "look like" in messages) == (["new", *held_out], False)
    assert len(scored(write_set(tmp_path / "other", range(20, 30)))[0]) == 10


def test_a_resemblance_is_a_warning_that_names_the_match(trained, scored, tmp_path):
    trained(write_set(tmp_path / "in", range(3)), "--val-share", 0)
    names, messages = scored(write_set(tmp_path / "frames", [2, 9], lambda _, pixels: pixels // 2 * 2, "frame{}"))
    assert names == ["frame0", "frame1"]
    assert "1 of these 2 images look like ones that the model was trained on" in messages
    assert messages.endswith("too good: frame0 (like s2)\n")


def test_what_a_starting_model_was_trained_on_is_not_held_out(command, tmp_path):
    write_set(tmp_path / "in", range(10))
    for out, share in (("all", 0), ("most", 0.2)):
        command("convert", tmp_path / "in", "--val-share", share, "--out", tmp_path / out)
    for start, count in (("all", 0), ("most", 2)):
        info = described(tmp_path / "most", described(tmp_path / start))
        assert sum(scene.held_out for scene in info.our_split) == count


def test_moving_and_touching_images_leaves_the_records_that_a_run_knows(command, tmp_path):
    for site, seeds in (("north", range(5)), ("south", range(5, 10))):
        write_set(tmp_path / "in" / site / "tiles", seeds)
    command("convert", tmp_path / "in", "--out", tmp_path / "records")
    manifest = read_manifest(tmp_path / "records")
    times = [file.stat().st_mtime_ns for file in sorted((tmp_path / "records").glob("*.tfrecord"))]
    shutil.copytree(tmp_path / "in", tmp_path / "moved", copy_function=shutil.copyfile)
    command("convert", tmp_path / "moved", "--out", tmp_path / "records")
    assert read_manifest(tmp_path / "records") == manifest
    assert [file.stat().st_mtime_ns for file in sorted((tmp_path / "records").glob("*.tfrecord"))] == times
    # A viewer stores statistics beside an image. The scene is cut again, and comes out the same.
    write(tmp_path / "moved" / "north" / "tiles" / "s0.tif.aux.xml", "<PAMDataset></PAMDataset>")
    command("convert", tmp_path / "moved", "--out", tmp_path / "records")
    assert [shard.file for shard in read_manifest(tmp_path / "records").shards] == [s.file for s in manifest.shards]


def test_a_corrected_georeference_reaches_the_records(command, tmp_path):
    write_set(tmp_path / "in", [0])
    for metres in (0.5, 2.0):
        place = f"<SRS>{UTM['crs']}</SRS><GeoTransform>500000, {metres}, 0, 5700000, 0, -{metres}</GeoTransform>"
        write(tmp_path / "in" / "s0.tif.aux.xml", f"<PAMDataset>{place}</PAMDataset>")
        command("convert", tmp_path / "in", "--scales", 1, "--out", tmp_path / "records")
        assert read_manifest(tmp_path / "records").shards[0].resolutions == pytest.approx([metres], rel=0.01)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda whole: whole[:-1], lambda whole: whole[::-1]])
@pytest.mark.parametrize("split", ["train", "val"])
def test_a_damaged_shard_is_refused_by_training_and_rebuilt_by_convert(command, tmp_path, split, damage):
    words = "convert", write_set(tmp_path / "in", range(5)), "--out", tmp_path / "records"
    command(*words)
    (shard,) = (tmp_path / "records").glob(f"{split}*")
    whole = shard.read_bytes()
    shard.write_bytes(damage(whole))
    with pytest.raises(InputError, match=f"{shard.name}: is missing or damaged"):
        described(tmp_path / "records")
    assert command(*words).status == 0
    assert shard.read_bytes() == whole
