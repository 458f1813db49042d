"""Inputs past the limits are refused, by a process that has little memory and time; none makes it call a server."""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import zlib

import pytest

import tfrsdet
from data_tools import limits
from tests.inputs.samples import files_of, lay_out
from tests.support import write, write_picture
from tfrsdet.model_file import load_model, write_arrays

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)
from tfrsdet.cli.main import main
for words in json.load(sys.stdin):
    print(f"\\nstatus {main(words)}\\n=====", file=sys.stderr)
"""


def vrt(width, height, source=""):
    band = f"<SimpleSource><SourceFilename relativeToVRT='1'>{source}</SourceFilename></SimpleSource>" * bool(source)
    size = f'rasterXSize="{width}" rasterYSize="{height}"'
    return f'<VRTDataset {size}><VRTRasterBand dataType="Byte" band="1">{band}</VRTRasterBand></VRTDataset>'


def png_claiming(path, width, height):
    content = write_picture(path).read_bytes()
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return write(path, content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def grown(path, size):
    os.truncate(path, size + 1)  # A sparse file, which takes no room.
    return path


def test_each_is_refused_under_a_cap(tmp_path):
    def labels(name, kind, content=None):
        files = files_of(kind)
        path = next(iter(files))
        return lay_out(tmp_path / name, files | ({path: content} if content else {})) / path

    def inspecting(file, levels=0):
        return ["inspect", file.parents[levels]]

    def predicting(image, *options):
        return ["predict", image, *options, "--out", tmp_path / "found"]

    def training(name, text):
        return ["train", write(tmp_path / name, text), "--data", tmp_path, "--out", tmp_path / "run"]

    laughs = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)) + "base: *a40"
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    info = json.loads(load_model("ships").info.model_dump_json())
    write_arrays(tmp_path / "wide.safetensors", {}, json.dumps(info | {"network": info["network"] | {"width": 10**8}}))
    cases = {
        "pixels on a side": predicting(png_claiming(tmp_path / "long.png", 900_000, 10)),
        "pixels, over": predicting(write(tmp_path / "large.vrt", vrt(400_000, 400_000))),
        "once scaled": predicting(write(tmp_path / "zoom.vrt", vrt(100_000, 100_000)), "--scale", 64),
        "VRT files around it": predicting(write(tmp_path / "loop.vrt", vrt(9, 9, "loop.vrt"))),
        "a.txt: has 100,000,001 bytes": inspecting(grown(labels("big", "dota"), limits.LABEL_BYTES), 1),
        "a.xml: has 100,000,001 bytes": inspecting(grown(labels("big-xml", "voc"), limits.LABEL_BYTES)),
        "labels.json: has 1,000,000,001": inspecting(grown(labels("big-json", "coco"), limits.COLLECTION_BYTES)),
        "lines, over": inspecting(labels("crowd", "dota", "0 0 9 0 9 9 0 9 a 0\n" * 500_001), 1),
        "the class: has 300 bytes": inspecting(labels("name", "dota", f"0 0 9 0 9 9 0 9 {'a' * 300} 0"), 1),
        "nested too deeply": inspecting(labels("deep-json", "coco", '{"category_id":' + "[" * 100_000)),
        "not valid XML: Excessive depth": inspecting(labels("deep-xml", "voc", "<annotation>" + "<a>" * 100_000)),
        "not valid XML: .*entity": inspecting(
            labels("entities", "voc", f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><annotation>&e12;</annotation>')
        ),
        "levels of nesting": training("deep.yaml", "[" * 100_000),
        "or more values": training("laughs.yaml", laughs),
        "endless.yaml: has": training("endless.yaml", "base: &a [*a]"),
        "long.yaml: has 1,000,001 bytes": training("long.yaml", "#" * 1_000_001),
        "network.width: .* less than or equal to 2048": training("wide.yaml", "network: {width: 100000000}"),
        "is not a tfrsdet model": ["export", tmp_path / "wide.safetensors", "--out", tmp_path / "saved"],
    }
    commands = json.dumps([list(map(str, words)) for words in cases.values()])
    result = subprocess.run([sys.executable, "-c", CAPPED], input=commands, capture_output=True, text=True)
    answers = result.stderr.split("=====")[:-1]
    assert len(answers) == len(cases), result.stderr
    for expected, answer in zip(cases, answers, strict=True):
        assert re.search(f"(?s)error: .*{expected}.*status 1", answer), answer


def test_a_layer_of_too_many_features_is_refused(tmp_path, command, monkeypatch):
    monkeypatch.setattr(limits, "FEATURES_IN_A_LAYER", 0)
    assert "labels.geojson: has 1 features in a layer" in command("inspect", lay_out(tmp_path, files_of("layer"))).err


def test_no_file_makes_it_call_a_server(tmp_path, command, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        service = f"<GDAL_WMTS><GetCapabilitiesUrl>{address}</GetCapabilitiesUrl></GDAL_WMTS>"
        images = {
            "direct.vrt": vrt(9, 9, address),
            "curl.vrt": vrt(9, 9, f"/vsicurl/{address}"),
            "nested.vrt": vrt(9, 9, "direct.vrt"),
            "service.tif": service,
            "over-a-service.vrt": vrt(9, 9, "service.tif"),
        }
        for name, text in images.items():
            with pytest.raises(tfrsdet.InputError, match=r"only files on this machine|cannot be read"):
                tfrsdet.load().predict(write(tmp_path / name, text))
        layer = json.loads(files_of("layer")["labels.geojson"]) | {
            "crs": {"type": "link", "properties": {"href": address}}
        }
        remote = f"<OGRVRTDataSource><OGRVRTLayer name='a'><SrcDataSource>{address}</SrcDataSource></OGRVRTLayer>"
        for number, text in enumerate((json.dumps(layer), f"{remote}</OGRVRTDataSource>")):
            assert "save the layer as" in command("inspect", lay_out(tmp_path / str(number), {"a.geojson": text})).err
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_mosaic_of_local_files_is_read(tmp_path):
    write_picture(tmp_path / "a.png")
    assert len(tfrsdet.load().predict(write(tmp_path / "a.vrt", vrt(100, 100, "a.png")), 0.0)) > 0


def test_names_cannot_leave_the_output_folder(tmp_path, command):
    model = load_model("ships")
    renamed = type(model)(model.info.model_copy(update={"classes": ("../../=<b>",)}), model.weights)
    renamed.save(tmp_path / "model.safetensors")
    image = write_picture(tmp_path / "in" / "=..\\..\\a.png")
    words = ["--model", tmp_path / "model.safetensors", "--format", "dota,csv,yolo", "--min-score", 0]
    assert command("predict", image, *words, "--out", tmp_path / "a" / "b" / "out").status == 0
    written = {file for file in (tmp_path / "a").rglob("*") if file.is_file() and ".tfrsdet" not in file.parts}
    assert {file.parent for file in written} == {tmp_path / "a" / "b" / "out"}
    assert "Task1_..%2F..%2F=%3Cb%3E.txt" in {file.name for file in written}
