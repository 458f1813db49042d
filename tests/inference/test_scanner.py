import json

import cv2
import numpy as np
import pytest
import rasterio
import shapely
import tensorflow as tf

import tfrsdet
from data_tools.raster.input_spec import PAD_VALUE, InputSpec
from data_tools.raster.reading import Raster
from data_tools.raster.tiles import Grid
from data_tools.records.labelling import class_mask
from data_tools.synthetic import draw_scene
from tests.painted import World, zones
from tests.support import UTM, write_raster
from tfrsdet.cli.main import main
from tfrsdet.config.settings import ScanSettings
from tfrsdet.inference.scanner import ScanningDetector
from tfrsdet.model_file import Model, ModelInfo
from tfrsdet.models.building import new_network
from tfrsdet.models.scanning.network import Contrast


def test_the_papers_sizes():
    network = new_network(ScanSettings(kind="scan"), 1)
    features, sizes = Contrast()(tf.zeros([1, 47, 47, 3])), []
    assert features.shape[1] == 39
    for convolution in network.convolutions:
        sizes.append(convolution(features).shape[2:])
        features = tf.nn.avg_pool2d(convolution(features), 2, 2, "SAME")
    assert sizes == [(34, 136), (12, 272), (1, 544)]
    assert network.forward(tf.zeros([1, 47, 47, 3])).shape == (1, 1, 1, 2)


def test_an_area_and_classes_limit_the_scan(tmp_path):
    class Thresholder:
        def each(self, images, *_):
            (image,) = images
            bright = image[23:-23, 23:-23, :2] > 145
            yield [np.dstack([~bright.any(-1), bright]).astype(np.float32)]

    info = ModelInfo(
        classes=("ship", "plane"),
        network=ScanSettings(kind="scan"),
        framing=InputSpec(mode="tile", size=128, overlap=46),
    )
    detector, world, area = ScanningDetector(Model(info, {})), World(), shapely.box(0, 0, 130, 320)
    detector._run_at_step = lambda _: Thresholder()
    found = detector.predict(world.write(tmp_path / "a.tif"), tile=128, classes="plane", area=zones([area]))
    assert world.matches(found.to_geodataframe()) == [3, 7]
    assert (np.unique(found.class_map).tolist(), found.class_map[:, 400:].any()) == ([0, 2], False)


def test_contrast_is_the_image_less_its_gaussian_mean():
    image = np.random.default_rng(0).integers(0, 256, (20, 24, 3)).astype(np.float32)
    expected = (image - cv2.GaussianBlur(image, (9, 9), 2.25))[4:-4, 4:-4] / 64
    np.testing.assert_allclose(Contrast()(image[None])[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("runtime", "step"), [("tensorflow", 1), ("tensorflow", 2), ("tensorflow", 4), ("openvino-float32", 1)]
)
def test_the_scan_equals_each_window_alone_across_seams(runtime, step):
    settings = ScanSettings(kind="scan", maps=(4, 5, 6))
    network, random = new_network(settings, 2), np.random.default_rng(0)
    network.class_output.kernel.assign(random.normal(0, 2, (1, 1, 6, 3)))
    info = ModelInfo(classes=("a", "b"), network=settings, framing=InputSpec(mode="tile", size=66, overlap=46))
    detector = ScanningDetector(Model(info, {weight.path: weight.numpy() for weight in network.weights}), runtime)
    # A coarser step starts afresh in each tile, so it is compared within one.
    image = random.integers(0, 256, (71, 91 if step == 1 else 59, 3), np.uint8)[: 71 if step == 1 else 50]
    scanned = np.full((*image.shape[:2], 3), np.nan)
    with Raster(image) as raster:
        for place, scores in detector.scores_by_tile(raster, Grid(raster.size, 66, 46), step):
            scanned[place] = scores
    padded = np.pad(image, [(23, 23), (23, 23), (0, 0)], constant_values=PAD_VALUE)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (47, 47, 3))[::step, ::step]
    alone = (1 + np.tanh(network.forward(windows.reshape(-1, 47, 47, 3)).numpy())) / 2
    assert alone.reshape(-1, 3).std(0).max() > 0.01
    np.testing.assert_allclose(scanned[::step, ::step], alone.reshape(*windows.shape[:2], 3), atol=1e-4)


def write_cutout(path, seed):
    pixels, scene = draw_scene(seed, 160, 160)
    alpha = 255 * class_mask(scene.shapes, np.zeros(len(scene.shapes), int), (160, 160))
    return write_raster(path, np.dstack([pixels, alpha]), "PNG")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    for seed in range(14):
        write_cutout(folder / "cutouts" / ("train" if seed < 12 else "val") / "thing" / f"{seed}.png", seed)
    assert main(["convert", f"{folder}/cutouts", "--exp", "scan", "--out", f"{folder}/records"]) == 0
    settings = ["--steps", "200", "--set", "network.maps=[16, 16, 32]", "train.rate=3e-3", "train.batch=8"]
    assert main(["train", "scan", "--data", f"{folder}/records", "--out", f"{folder}/run", *settings]) == 0
    return folder


def test_it_learns_from_cutouts(trained, command):
    outcome = command("evaluate", trained / "cutouts", "--model", trained / "run", "--runtime", "tensorflow", "--json")
    pixels = json.loads(outcome.out)["pixels"]
    assert list(pixels) == ["background", "thing"]
    assert min(rate for rates in pixels.values() for rate in rates.values()) > 0.85
    assert 0.45 < tfrsdet.load(trained / "run").info.scale < 0.6


def test_its_maps_and_its_savedmodel(trained, tmp_path, command):
    image = draw_scene(99, 230, 170)[0]
    scene = write_raster(tmp_path / "scene.tif", image, **UTM)
    assert (
        command("predict", scene, "--model", trained / "run", "--runtime", "tensorflow", "--out", tmp_path).status == 0
    )
    with (
        rasterio.open(tmp_path / "scene.classes.tif") as placed,
        rasterio.open(tmp_path / "scene.classes.png") as plain,
    ):
        assert (placed.crs, placed.transform, placed.shape) == (UTM["crs"], UTM["transform"], (170, 230))
        class_map = plain.read(1)
        np.testing.assert_array_equal(placed.read(1), class_map)
    assert set(map(tuple, cv2.imread(tmp_path / "scene.classes.png").reshape(-1, 3))) == {(0, 0, 0), (80, 255, 0)}
    boxes = [found["box"] for found in json.loads((tmp_path / "scene.json").read_text())["detections"]]

    assert command("export", trained / "run", "--out", tmp_path / "saved").status == 0
    loaded = tf.saved_model.load(tmp_path / "saved")
    answer = loaded.signatures["serving_default"](images=image[None])
    assert (answer["class_map"][0].numpy() == class_map).mean() > 0.99
    assert np.median(tfrsdet.iou(boxes, answer["boxes"][0]).max(1)) > 0.9


def test_bad_cutouts_are_explained(tmp_path, command):
    def error():
        return command("convert", tmp_path / "in", "--exp", "scan", "--out", tmp_path / "out").err

    good = write_cutout(tmp_path / "in" / "plane" / "a.png", 0)
    (tmp_path / "in" / "ship").mkdir()
    assert "ship: this class folder has no images" in error()
    pixels = cv2.imread(good, cv2.IMREAD_UNCHANGED)
    cv2.imwrite(tmp_path / "in" / "ship" / "b.png", pixels[..., :3])
    assert "b.png: has no alpha channel" in error()
    cv2.imwrite(tmp_path / "in" / "ship" / "b.png", pixels * (pixels[..., 3:] > 0))
    assert "b.png: its transparent pixels all have one colour" in error()
