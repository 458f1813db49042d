"""A heading's way from the network's head to every output. Each is checked against where a front was drawn."""

import csv
import json
from types import SimpleNamespace

import cv2
import numpy as np
import pyogrio.raw
import pytest
import tensorflow as tf

from data_tools.boxes import from_polygons, front_first, to_polygons
from data_tools.detections import Detections
from data_tools.drawing import colour_of, fill_polygon
from data_tools.raster.input_spec import InputSpec
from data_tools.synthetic import draw_scene
from tests.support import NO_WEIGHTS, UTM, pointing, random_boxes, tiny_experiment, turn_between, write, write_raster
from tfrsdet.exporting.serving import serve
from tfrsdet.geometry.nms import suppress
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.seams import TileDetections, merge_tiles
from tfrsdet.model_file import Model, ModelInfo, load_model
from tfrsdet.models.building import network_of, new_network
from tfrsdet.ops.headings import decode_headings, edge_logits
from tfrsdet.studies.ensemble import mix

INFO = ModelInfo(
    classes=("a", "b"),
    network=tiny_experiment().network.model_copy(update={"headings": True}),
    framing=InputSpec(mode="tile", size=256, overlap=64),
    headings=("a",),
)


def harmonics(degrees):
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians), np.cos(2 * radians), np.sin(2 * radians)], -1).astype(np.float32)


def is_clockwise(polygons):
    """On a screen, where y points down."""
    x, y = polygons[..., 0], polygons[..., 1]
    return ((x * np.roll(y, -1, -1) - y * np.roll(x, -1, -1)).sum(-1) > 0).all()


def found_pointing(rows, scores):
    """Of class a, from rows of (cx, cy, length along the heading, breadth, heading)."""
    return Detections(pointing(rows), np.array(scores), np.zeros(len(rows), int), INFO.classes, None, INFO.headings)


def test_the_head_scores_a_direction_by_two_harmonics():
    random = np.random.default_rng(0)
    weights, degrees = random.normal(size=(50, 4)).astype(np.float32), random.uniform(-180, 360, 50).astype(np.float32)
    expected = (weights[:, None] * harmonics(degrees[:, None] + [0, 90, 180, 270])).sum(-1)
    np.testing.assert_allclose(edge_logits(weights, degrees), expected, atol=1e-4)


def test_the_head_picks_the_edge_that_it_points_nearest_to():
    random, boxes = np.random.default_rng(0), random_boxes(0, 200).astype(np.float32)
    boxes[0, 4] = -1e-6
    fronts = boxes[:, 4] + 90 * random.integers(0, 4, 200) * (np.arange(200) > 0)
    headings = decode_headings(harmonics(fronts + random.uniform(-44, 44, 200)), boxes).numpy()
    assert turn_between(headings, fronts).max() < 1e-3
    assert headings.min() >= 0 and headings.max() < 360


def test_an_object_whose_ends_look_alike_never_points_sideways():
    unsure = harmonics(30.0) * np.float32([0, 0, 1, 1]) + harmonics(120.0) * np.float32([0.5, 0.5, 0, 0])
    assert float(decode_headings(unsure, tf.constant([0, 0, 20, 10, 30.0]))) % 180 == pytest.approx(30)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [1, 2, 3, 0], [3, 2, 1, 0], [0, 3, 2, 1]])
def test_corners_are_put_clockwise_from_the_front(order):
    rows = random_boxes(1, 40) * [1, 1, 1, 2, 4]
    given = pointing(rows)[:, order]
    np.testing.assert_allclose(front_first(given, rows[:, 4] % 360), pointing(rows), atol=1e-9)
    np.testing.assert_array_equal(front_first(given, np.full(40, np.nan)), given)


def test_nms_keeps_the_winners_heading():
    found = suppress(
        found_pointing([[50, 50, 40, 10, 20], [51, 50, 40, 10, 200], [150, 50, 9, 30, 300]], [5, 9, 7]), 0.3
    )
    np.testing.assert_allclose(found.headings, [200, 300], atol=1e-4)


@pytest.mark.parametrize(("left", "right", "expected"), [(180, 180, 180), (0, 0, 0), (0, 180, 180), (90, 90, 90)])
def test_joined_pieces_point_as_the_larger_does(left, right, expected):
    def piece(x, length, heading):
        return found_pointing([[x, 500, *((30, length) if heading % 180 else (length, 30)), heading]], [0.9])

    windows = np.array([[0.0, 0, 1024, 1024], [824, 0, 1848, 1024]])
    tiles = map(TileDetections, windows, (piece(812, 424, left), piece(1062, 476, right)), strict=True)
    found = merge_tiles(list(tiles), (1848, 1024), INFO.classes, 0.3)
    np.testing.assert_allclose(found.boxes, [[950, 500, 700, 30, 0]], atol=1e-6)
    assert (turn_between(found.headings, expected) < 1e-4, is_clockwise(found.polygons)) == (True, True)


def draw_arrows(rows, size=(256, 256)):
    """Red rectangles whose front edge has a green dot. A blue one is of class b."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for index, polygon in enumerate(pointing(rows)):
        fill_polygon(pixels, polygon, np.array([255.0, 0, 255 * (index == 1)]))
        dot = 0.8 * polygon[:2].mean(0) + 0.2 * polygon.mean(0)
        fill_polygon(pixels, to_polygons([*dot, 3, 3, 0])[0], np.array([255.0, 255, 255 * (index == 1)]))
    return pixels


def arrows_in(pixels, score=0.9):
    """What a perfect network would answer."""
    count, owners = cv2.connectedComponents((pixels[..., 0] > 127).view(np.uint8))
    boxes, labels, headings = [], [], []
    for body in (owners == owner for owner in range(1, count)):
        centre, sides, angle = cv2.minAreaRect(np.argwhere(body)[:, ::-1].astype(np.float32) + 0.5)
        x, y = np.argwhere(body & (pixels[..., 1] > 127)).mean(0)[::-1] + 0.5 - centre
        boxes.append([*centre, *sides, angle])
        labels.append(int(pixels[body, 2].mean() > 127))
        headings.append(np.degrees(np.arctan2(y, x)) % 360)
    return [from_polygons(to_polygons(boxes)), np.full(count - 1, score), np.array(labels, int), np.array(headings)]


@pytest.fixture
def perfect(monkeypatch, tmp_path):
    """A model file whose network is ``arrows_in``. Of the mirror images, it is surest of the ``favourite``."""

    def each(images, *_):
        return (arrows_in(image, 0.9 if n % 4 == state.favourite else 0.8) for n, image in enumerate(images))

    state = SimpleNamespace(favourite=0, path=tmp_path / "model.safetensors", each=each)
    Model(INFO, NO_WEIGHTS).save(state.path)
    monkeypatch.setattr(Detector, "_runtime", state)
    return state


@pytest.mark.parametrize("mirror", range(4))
def test_a_heading_comes_back_from_each_mirror_image(perfect, mirror):
    perfect.favourite, detector = mirror, Detector(load_model(perfect.path), "openvino")
    for heading in range(10, 360, 35):
        row = [90, 60, *((40, 16) if heading % 2 else (20, 44)), heading]
        found = detector.predict(draw_arrows([row], (200, 150)), flips=True)
        assert found.scores.tolist() == [0.9]
        np.testing.assert_allclose(found.polygons, pointing([row]), atol=1.5)


def test_every_output_has_the_heading_of_the_classes_that_have_one(perfect, tmp_path, command):
    # On UTM's central meridian the image's top is true north, so 200 degrees from +x is a bearing of 290.
    rows = [[70, 60, 60, 24, 200], [180, 180, 40, 16, 30]]
    image, out = write_raster(tmp_path / "s.tif", draw_arrows(rows), **UTM), tmp_path / "out"
    formats = "json,csv,geojson,gpkg,yolo,dota,picture"
    assert command("predict", image, "--model", perfect.path, "--format", formats, "--out", out).status == 0

    objects = json.loads((out / "s.json").read_text())["detections"]
    table = list(csv.DictReader((out / "s.csv").read_text().splitlines()))
    features = json.loads((out / "s.geojson").read_text())["features"]
    meta, _, _, columns = pyogrio.raw.read(out / "s.gpkg", layer="detections")
    layer = columns[list(meta["fields"]).index("heading_deg")]
    assert [objects[0]["heading"], float(table[0]["heading"])] == pytest.approx([200] * 2, abs=1.5)
    bearings = [float(table[0]["heading_deg"]), features[0]["properties"]["heading_deg"], layer[0]]
    assert bearings == pytest.approx([290] * 3, abs=1.5)
    assert (objects[1]["heading"], features[1]["properties"]["heading_deg"], np.isnan(layer[1])) == (None, None, True)
    assert (table[1]["heading"], table[1]["heading_deg"]) == ("", "")

    yolo = np.array((out / "s.txt").read_text().split()[1:9], float) * 256
    task1 = np.array((out / "Task1_a.txt").read_text().split()[2:], float)
    listed = [float(table[0][f"{axis}{corner}"]) for corner in "1234" for axis in "xy"]
    for corners in (yolo, task1, listed, np.ravel(objects[0]["polygon"])):
        np.testing.assert_allclose(corners, pointing(rows[:1]).ravel(), atol=2)

    picture = cv2.imread(out / "s.boxes.jpg")[..., ::-1].astype(int)
    step = 32.5 * np.array([np.cos(np.radians(200)), np.sin(np.radians(200))])
    (x, y), (back_x, back_y) = np.rint((rows[0][:2] + np.outer([1, -1], step)) * len(picture) / 256).astype(int)
    assert np.abs(picture[y, x] - colour_of(0)).max() < 60 > picture[back_y, back_x].max()


def test_evaluate_reports_the_share_of_right_headings(perfect, tmp_path, command):
    rows = np.array([[40 + 58 * (n % 4), 50 + 100 * (n // 4), 40, 16, 70 * n + 5] for n in range(5)])
    write_raster(tmp_path / "data" / "images" / "s.png", draw_arrows(rows), "PNG")
    labelled = pointing(rows)
    labelled[4] = np.roll(labelled[4], 2, 0)  # Its label points the other way.
    lines = (f"{' '.join(map(str, corners.ravel()))} {name} 0" for corners, name in zip(labelled, "abaaa", strict=True))
    write(tmp_path / "data" / "labelTxt" / "s.txt", "\n".join(lines))
    words = ["evaluate", tmp_path / "data", "--model", perfect.path]
    per_class = json.loads(command(*words, "--json").out)["per_class"]
    assert (per_class["a"]["right_headings"], per_class["b"]["right_headings"]) == (0.75, None)
    header, first, *_ = command(*words, "--report", tmp_path / "report.html").out.splitlines()
    assert (header.endswith("right heading"), first.split()[-1]) == (True, "75.00")
    assert "Right heading" in (tmp_path / "report.html").read_text()


def always_pointing(model, degrees, classes):
    """The model with a head that points the same way everywhere."""
    network = model.info.network.model_copy(update={"headings": True})
    head = {
        "detector/heading_output/kernel": np.zeros((1, 1, network.width, 4), np.float32),
        "detector/heading_output/bias": harmonics(degrees),
    }
    return Model(model.info.model_copy(update={"network": network, "headings": classes}), {**model.weights, **head})


def test_every_runtime_and_the_savedmodel_give_the_heads_heading(demo):
    model, pixels = always_pointing(load_model(demo / "run"), 250.0, ("ship", "plane")), draw_scene(7000, 250, 210)[0]
    served = serve(network_of(model), model.info, tf.constant(pixels[None]))
    answers = [[served[name][0].numpy() for name in ("boxes", "labels", "headings")]]
    for runtime in ("tensorflow", "openvino-float32"):
        found = Detector(model, runtime).predict(pixels, 0.01)
        answers.append([found.boxes, found.labels, found.headings])
    for boxes, labels, headings in answers:
        known = labels != model.info.classes.index("vehicle")
        assert 3 < known.sum() < len(labels)
        np.testing.assert_array_equal(np.isfinite(headings), known)
        assert turn_between(headings[known], 250).max() <= 45.01
        assert turn_between(4 * headings[known], 4 * boxes[known, 4]).max() < 0.05


def test_a_mixed_model_has_the_headings_of_its_members():
    network = tiny_experiment().network
    weights = {weight.path: weight.numpy() for weight in new_network(network, 1).weights}
    a, b = (Model(ModelInfo(classes=(name,), network=network, framing=INFO.framing), weights) for name in "ab")
    found = Detector(mix([a, always_pointing(b, 100.0, ("b",))]), "tensorflow").predict(draw_scene(0, 64, 64)[0], 0)
    assert set(found.names) == {"a", "b"}
    assert np.isnan(found.headings[found.labels == 0]).all()
    assert turn_between(found.headings[found.labels == 1], 100).max() <= 45.01
