"""Scenes by URL, from a server on the loopback address."""

import json
import logging
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import rasterio.shutil
import shapely

import tfrsdet
from data_tools.errors import InputError
from data_tools.files import urls
from data_tools.raster import rendering
from data_tools.raster.reading import Raster
from data_tools.synthetic import draw_scene
from tests.painted import World, read_layer, zones
from tests.support import UTM, write, write_raster

RGB = draw_scene(0, 400, 300)[0]
TOKEN = "?sig=SECRET%2F1&expires=2"


class Server(NamedTuple):
    folder: Path
    host: str

    def add(self, name, pixels=RGB, **options):
        plain = write_raster(self.folder / "plain", pixels, **UTM)
        rasterio.shutil.copy(plain, self.folder / name, "COG", blocksize=128, **options)
        return f"http://{self.host}/{name}{TOKEN}"

    def requests(self):
        """The path, the bytes sent and the authorization of each since the last call."""
        log = self.folder / "log"
        rows = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [json.loads(row) for row in rows]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    words = [sys.executable, Path(__file__).parents[2] / "file_server.py", folder]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        yield Server(folder, f"127.0.0.1:{int(process.stdout.readline())}")
        process.kill()


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(urls.PATIENCE, "GDAL_HTTP_LOW_SPEED_TIME", 1)
    monkeypatch.setitem(urls.PATIENCE, "GDAL_HTTP_RETRY_DELAY", 0.01)
    running.requests()
    return running


def read(source):
    with Raster(source) as raster:
        return raster.read()


def test_a_cog_reads_as_its_file_does_and_nothing_else_is_asked_for(server):
    with Raster(server.add("a b.tif")) as raster:
        np.testing.assert_array_equal(raster.read(), RGB)
        assert (raster.name, raster.georeference.crs) == (f"http://{server.host}/a%20b.tif", UTM["crs"])
    assert {path for path, *_ in server.requests()} == {f"/a%20b.tif{TOKEN}"}


def test_s3_is_signed_with_the_usual_credentials(server, monkeypatch):
    server.add("a.tif")
    settings = {"S3_ENDPOINT": server.host, "HTTPS": "NO", "VIRTUAL_HOSTING": "FALSE", "REGION": "eu-west-1"}
    for name, value in (settings | {"ACCESS_KEY_ID": "test-key", "SECRET_ACCESS_KEY": "test-secret"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    np.testing.assert_array_equal(read("s3://bucket/scenes/a.tif"), RGB)
    requests = server.requests()
    assert {path for path, *_ in requests} == {"/bucket/scenes/a.tif"}
    assert all("Credential=test-key/" in authorization for *_, authorization in requests)


@pytest.mark.parametrize("overviews", ["AUTO", "NONE"])
def test_a_window_of_a_deep_scene_fetches_a_small_part(server, monkeypatch, overviews):
    monkeypatch.setattr(rendering, "SAMPLE_SIDE", 128)
    values = np.random.default_rng(0).integers(200, 2000, (2048, 2048), np.uint16)
    url, bounds = server.add(f"{overviews}.tif", values, overviews=overviews), (900, 1100, 1100, 1250)
    parts = []
    for source in (url, server.folder / f"{overviews}.tif"):
        with Raster(source) as raster:
            raster.focus = bounds
            parts.append(np.concatenate(list(raster.strips(raster.size, bounds))))
    np.testing.assert_array_equal(*parts)
    assert parts[0].shape == (150, 200, 3)
    assert sum(sent for _, sent, _ in server.requests()) < 0.06 * values.nbytes


@pytest.mark.parametrize("fault", ["mute", "stall", "fail", "cut", "whole", "missing"])
def test_a_bad_server_gives_one_line_without_secrets(server, caplog, capfd, fault):
    caplog.set_level(logging.DEBUG)
    url = server.add(f"{fault}-a.tif").replace("missing", "absent").replace("//", "//me:SECRET@")
    with pytest.raises(InputError, match=rf"^http://{server.host}/\w+-a.tif: cannot be read.*$") as caught:
        read(url)
    assert "SECRET" not in str(caught.value) + caplog.text + "".join(capfd.readouterr())


def test_predict_keeps_the_other_scenes_and_resumes_under_a_new_token(server, tmp_path, command):
    good, bad, out = server.add("good.tif"), server.add("fail-b.tif"), tmp_path / "out"
    options = ["--model", "ships", "--min-score", 0.01, "--format", "json,csv,geojson", "--out", out]
    status, *printed = command("predict", bad, good, server.folder / "good.tif", *options)
    assert (status, printed[1].count("fail-b.tif"), "1 of 3 images failed" in printed[1]) == (1, 1, True)
    remote, local = (file.read_text() for file in out.glob("*good*.geojson"))
    assert remote == local
    written = [str(file).encode() + file.read_bytes() for file in out.rglob("*") if file.is_file()]
    assert b"SECRET" not in b"".join([*written, *map(str.encode, printed)])
    assert "Skipping 1 finished" in command("predict", good.replace("SECRET", "NEW"), *options).err
    server.add("good.tif", RGB[::-1])
    assert "Skipping" not in command("predict", good, *options).err
    assert "differ only in their queries" in command("predict", good, good + "0", *options).err


def test_the_detector_takes_a_url_and_a_dataset_that_was_opened_from_one(server):
    url, detector = server.add("c.tif"), tfrsdet.load("ships")
    expected = detector.predict(server.folder / "c.tif", 0.0).polygons
    assert len(expected)
    np.testing.assert_array_equal(detector.predict(url, 0.0).polygons, expected)
    with rasterio.open(url) as dataset:
        np.testing.assert_array_equal(detector.predict(dataset, 0.0).polygons, expected)


def test_no_file_leads_on_to_a_server(server, tmp_path):
    url = server.add("d.tif")
    read(url)
    rasterio.shutil.copy(server.folder / "d.tif", mosaic := server.folder / "d.vrt", "VRT")
    write(mosaic, mosaic.read_text().replace('"1">d.tif', f'"0">/vsicurl/{url.replace("&", "&amp;")}'))
    server.requests()
    with pytest.raises(InputError, match=r"d\.tif, but only files on this machine"):
        read(mosaic)
    assert not server.requests()
    with pytest.raises(InputError, match="cannot be read"):
        read(f"http://{server.host}/d.vrt")
    assert {path for path, *_ in server.requests()} == {"/d.vrt"}
    with pytest.raises(InputError, match=rf"^ftp://{server.host}/a.tif: only https"):
        read(f"ftp://me:SECRET@{server.host}/a.tif")


def test_a_url_in_the_wrong_place_is_not_echoed(server, command, capfd):
    url = f"http://me:SECRET@{server.host}/a.tif{TOKEN}"
    with pytest.raises(SystemExit):
        command("predict", "a.tif", "--out", "found", url)
    for printed in (capfd.readouterr().err, command("inspect", url).err):
        assert f"{server.host}/a.tif" in printed
        assert "SECRET" not in printed


@pytest.mark.parametrize("out", ["found", "all.gpkg"])
def test_an_area_fetches_little_of_one_scene_and_only_the_header_of_another(server, finder, tmp_path, command, out):
    world, area = World(), shapely.box(100, 100, 300, 220)
    pixels = np.random.default_rng(0).integers(20, 60, (2048, 2048, 3), np.uint8)
    pixels[:400, :640] = world.pixels
    url, size = server.add("large.tif", pixels), (server.folder / "large.tif").stat().st_size
    far = {**UTM, "transform": UTM["transform"] * rasterio.Affine.translation(9000, 0)}
    world.write(server.folder / "far.tif", ground=far)
    zones([area], name=["port"]).to_file(port := tmp_path / "port.gpkg")
    options = ["--model", finder.model, "--area", port, "--count-by", port, "--out", tmp_path / out]
    status, *printed = command("predict", url, url.replace("large", "far"), *options)
    assert status == 0
    layer = read_layer(tmp_path / ("found/large.geojson" if out == "found" else out))
    assert world.matches(layer) == np.flatnonzero(world.inside(area)).tolist()
    requests = server.requests()
    assert sum(sent for path, sent, _ in requests if "large" in path) < 0.08 * size
    assert sum(sent for path, sent, _ in requests if "far" in path) <= 2**15
    written = [str(file).encode() + file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert b"SECRET" not in b"".join([*written, *map(str.encode, printed)])


def test_a_mosaic_takes_urls_and_keeps_its_other_scenes_when_one_fails(server, finder, tmp_path, command):
    world = World()
    world.write(server.folder / "west.tif", (0, 0, 280, 400))
    east = world.write(tmp_path / "east.tif", (280, 0, 640, 400))
    west, absent = (f"http://{server.host}/{name}.tif{TOKEN}" for name in ("west", "absent"))
    outcome = command("predict", west, absent, east, "--model", finder.model, "--mosaic", "--out", tmp_path / "a.gpkg")
    assert (outcome.status, outcome.err.count("absent.tif"), "SECRET" in outcome.err) == (1, 1, False)
    assert world.matches(read_layer(tmp_path / "a.gpkg")) == list(range(40))
    found = tfrsdet.load(finder.model).predict(west)
    assert "SECRET" not in repr(found) + repr(found.scene)
    assert found.plot().size == (358, 512)
