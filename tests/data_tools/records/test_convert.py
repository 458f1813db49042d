import numpy as np
import pytest

from data_tools.errors import InputError
from data_tools.formats.sources import read_sources
from data_tools.inspection import inspect
from data_tools.parallel import Workers
from data_tools.raster.input_spec import BandSelection, InputSpec
from data_tools.raster.reading import Raster
from data_tools.records import reader as records
from data_tools.records.conversion import convert
from data_tools.records.crops import SceneJob
from data_tools.records.samples import read_manifest
from data_tools.synthetic import draw_scene, write_scenes
from tests.support import UTM, write, write_picture, write_raster

TILES = InputSpec(mode="tile", size=100, overlap=20)


def converted(source, out, framing=TILES, scales=(1,), workers=1):
    manifest = convert(read_sources([source]), out, framing, scales, Workers(workers))
    return manifest, list(records.read_shards(out / shard.file for shard in manifest.shards).as_numpy_iterator())


def test_tiles_hold_the_scenes_pixels_and_the_devkits_labels(tmp_path):
    pixels = draw_scene(0, 180, 100)[0]
    write_raster(tmp_path / "in" / "a.b__1__0___0.TIF", pixels)
    write(tmp_path / "in" / "a.b__1__0___0.txt", "gsd:0.3\n70 40 120 40 120 60 70 60 ship 0\n5 5 25 5 25 15 5 15 car 1")
    manifest, (left, right) = converted(tmp_path / "in", tmp_path / "out")
    assert (manifest.classes, manifest.splits(), manifest.shards[0].resolutions) == (("car", "ship"), ["train"], (0.3,))
    assert (right.scene, right.placement.tolist()) == (b"a.b__1__0___0", [80, 0, 1, 1])
    assert np.abs(right.image.astype(int) - pixels[:, 80:]).mean() < 4
    assert left.boxes.tolist() == [[85, 50, 30, 20, 0], [15, 10, 20, 10, 0]]
    assert (left.labels.tolist(), left.difficult.tolist()) == ([1, 0], [True, True])
    assert (right.boxes.tolist(), right.difficult.tolist()) == ([[15, 50, 50, 20, 0]], [False])
    halved = converted(tmp_path / "in", tmp_path / "out", scales=(1, 0.5))[1][2]
    assert halved.boxes[0].tolist() == [47.5, 25, 25, 10, 0]
    assert len(list((tmp_path / "out").glob("*.tfrecord"))) == 1


def test_whole_images_are_scaled_with_their_boxes(tmp_path):
    write_picture(tmp_path / "in" / "a.png", 400, 200)
    write(tmp_path / "in" / "a.txt", "gsd:0.4\n100 80 300 80 300 120 100 120 ship 0")
    manifest, (record,) = converted(tmp_path / "in", tmp_path / "out", InputSpec(mode="resize", size=80, overlap=0))
    assert (record.image.shape, record.boxes.tolist()) == ((50, 100, 3), [[50, 25, 50, 10, 0]])
    assert (manifest.shards[0].scales, manifest.shards[0].resolutions) == ((0.2,), (2.0,))
    with pytest.raises(InputError, match="too large to shrink"):
        converted(tmp_path / "in", tmp_path / "out", InputSpec(mode="resize", size=40, overlap=0))


def test_bands_apply_to_the_multispectral_scenes_and_empty_tiles_are_skipped(tmp_path):
    pixels = draw_scene(0, 100, 100)[0]
    deep = np.zeros((100, 260, 4), np.uint16)
    deep[:, :80, :3] = pixels[:, :80, ::-1].astype(np.uint16) * 8 + 1
    write_raster(tmp_path / "in" / "deep.tif", deep, nodata=0, **UTM)
    write_raster(tmp_path / "in" / "plain.tif", pixels)
    for name in ("deep", "plain"):
        write(tmp_path / "in" / f"{name}.txt", "5 5 25 5 25 15 5 15 car 0")
    framing = TILES.model_copy(update={"colouring": BandSelection(bands=(3, 2, 1))})
    manifest, found = converted(tmp_path / "in", tmp_path / "out", framing)
    assert sorted(record.scene for record in found) == [b"deep", b"plain"]
    images = {record.scene: record.image.astype(int) for record in found}
    assert np.abs(images[b"plain"] - pixels).mean() < 4
    with Raster(tmp_path / "in" / "deep.tif", manifest.framing.colouring) as as_in_prediction:
        assert np.abs(images[b"deep"] - as_in_prediction.read()[:, :100]).mean() < 4


def test_a_bad_image_stops_the_records_but_finished_scenes_are_kept(tmp_path, monkeypatch):
    write_scenes(tmp_path / "in", {"train": range(3), "val": range(3, 5)}, 128, 128)
    bad = tmp_path / "in" / "train" / "images" / "scene0001.png"
    whole = bad.read_bytes()
    bad.write_bytes(whole[:9000])
    with pytest.raises(InputError, match=r"scene0001\.png: cannot be read"):
        converted(tmp_path / "in", tmp_path / "out", workers=2)
    assert not list((tmp_path / "out").glob("[!.]*"))
    with pytest.raises(InputError, match="no finished records"):
        read_manifest(tmp_path / "out")

    bad.write_bytes(whole)
    done, run = [], SceneJob.run
    monkeypatch.setattr(SceneJob, "run", lambda job: done.append(job.scene.name) or run(job))
    manifest, _ = converted(tmp_path / "in", tmp_path / "out")
    assert converted(tmp_path / "in", tmp_path / "out")[0] == manifest
    assert done == ["scene0001"]
    assert converted(tmp_path / "in", tmp_path / "fresh")[0] == manifest
    for shard in manifest.shards:
        assert (tmp_path / "out" / shard.file).read_bytes() == (tmp_path / "fresh" / shard.file).read_bytes()


def test_labels_drawn_on_the_unturned_image_are_refused(tmp_path):
    write_picture(tmp_path / "in" / "a.jpg", 20, 40)
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>5</ymax></bndbox>"
    size = "<size><width>40</width><height>20</height></size>"
    write(tmp_path / "in" / "a.xml", f"<annotation>{size}<object><name>car</name>{box}</object></annotation>")
    with pytest.raises(InputError, match="labels were drawn on it as 40 x 20"):
        converted(tmp_path / "in", tmp_path / "out")


def test_inspection_counts_and_names_what_is_suspect(tmp_path):
    write_picture(tmp_path / "a.png")
    rows = ["0 0 40 0 40 10 0 10 a 1"] * 2 + ["200 0 240 0 240 1 200 1 b 0", "0 0 30 30 30 0 0 30 b 0"]
    write(tmp_path / "a.txt", "\n".join(rows))
    write(tmp_path / "b.txt", "")
    write(tmp_path / "b.png", "not a picture")
    report = inspect(read_sources([tmp_path]))
    assert (report.images, report.objects, report.difficult) == (2, {"a": 2, "b": 2}, 2)
    assert report.sizes["object length"] == [30, 40, 40]
    assert "b.png" in report.suspect.pop("unreadable images")[0]
    assert report.suspect == {
        "objects labelled twice": ["a object 2"],
        "objects thinner than 2 px": ["a object 3"],
        "objects centred outside their image": ["a object 3"],
        "objects whose outline crosses itself": ["a object 4"],
    }
