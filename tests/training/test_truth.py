"""What labels teach, from scenes through records to batches: headings, each source's classes, and reduced copies."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from data_tools.boxes import to_polygons
from data_tools.drawing import fill_polygon
from data_tools.errors import InputError
from data_tools.formats.sources import read_sources
from data_tools.parallel import Workers
from data_tools.raster.input_spec import InputSpec
from data_tools.records import reader as records
from data_tools.records.conversion import convert
from data_tools.records.crops import Extras
from tests.support import pointing, tiny_experiment, turn_between, write, write_raster
from tfrsdet.config.settings import SCAN_MARGIN
from tfrsdet.models.scanning.network import window_objective
from tfrsdet.models.targets import Truth
from tfrsdet.training.data import TrainingData
from tfrsdet.training.pipeline import batches

FRAMING = InputSpec(mode="tile", size=128, overlap=0)


def write_source(folder, name, rows, side=128):
    """In DOTA's layout, an image for each row: a red object with a green dot at its front."""
    for number, polygon in enumerate(pointing(rows)):
        pixels = np.zeros((side, side, 3), np.uint8)
        fill_polygon(pixels, polygon, np.array([255.0, 0, 0]))
        dot = 0.8 * polygon[:2].mean(0) + 0.2 * polygon.mean(0)
        fill_polygon(pixels, to_polygons([*dot, 4, 4, 0])[0], np.array([0, 255.0, 0]))
        write_raster(folder / "images" / f"{name}{number}.png", pixels, "PNG")
        write(folder / "labelTxt" / f"{name}{number}.txt", f"{' '.join(map(str, polygon.ravel()))} {name} 0")
    return folder


def records_of(folder, manifest):
    return list(records.read_shards(folder / shard.file for shard in manifest.shards).as_numpy_iterator())


@pytest.fixture(scope="module")
def two_sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    # Some of the planes are wider than they are long.
    planes = [[64, 64, 30, 12 + 8 * number, 25 + 80 * number] for number in range(5)]
    sources = [write_source(folder / "one", "plane", planes), write_source(folder / "two", "tank", planes[:2])]
    manifest = convert(read_sources(sources), folder / "records", FRAMING, [1], Workers(), headings=("plane",))
    return folder / "records", manifest


def test_batches_have_the_drawn_headings_and_each_sources_own_classes(two_sources):
    experiment = tiny_experiment("augment.crop=128", "train.batch=8", "augment.colour=0")
    data, seen = TrainingData(*two_sources, experiment), []
    for images, truth in itertools.islice(batches(data, experiment), 6):
        fields = (field[0, :, 0].numpy() for field in truth.targets)
        for image, box, label, heading, labelled in zip(images[0].numpy(), *fields, truth.labelled[0], strict=True):
            assert labelled.numpy().tolist() == [label == 0, label == 1]
            x, y = np.argwhere(image[..., 1] > 160).mean(0)[::-1] + 0.5 - box[:2]
            if data.classes[label] == "tank":
                assert np.isnan(heading)
            else:
                assert turn_between(heading, np.degrees(np.arctan2(y, x))) < 5
                seen.append(heading)
    assert set(np.floor_divide(seen, 90)) == {0, 1, 2, 3}


def test_headings_follow_the_classes_that_are_learnt(two_sources):
    def headings(*overrides):
        return TrainingData(*two_sources, tiny_experiment(*overrides)).headings

    assert (headings(), headings("data.headings=[]"), headings("data.headings=[Tank]")) == (("plane",), (), ("tank",))
    # As in the single-class networks of an ensemble.
    assert (headings("data.classes=[tank]"), headings("data.classes=[plane]")) == ((), ("plane",))
    assert headings("data.classes=[tank]", "data.headings=[plane]") == headings("network.kind=yolov2") == ()
    with pytest.raises(InputError, match="has no class ship"):
        headings("data.headings=[ship]")
    with pytest.raises(InputError, match="only the rotated detector"):
        headings("network.kind=yolov2", "data.headings=[plane]")


def test_turned_fragments_turn_their_headings(tmp_path):
    source = read_sources([write_source(tmp_path / "data", "plane", [[100, 100, 40, 16, 200]], 200)])
    manifest = convert(source, tmp_path / "records", FRAMING, [1], Workers(), Extras(turn=50))
    found = [record for record in records_of(tmp_path / "records", manifest) if record.visible.max() == 1]
    assert len(found) >= 5
    for record in found:
        x, y = np.argwhere(record.image[..., 1] > 160).mean(0)[::-1] + 0.5 - record.boxes[0, :2]
        assert turn_between(record.headings[0], np.degrees(np.arctan2(y, x))) < 5


@pytest.mark.parametrize(("side", "samples"), [(256, 5), (128, 1)])
def test_a_scene_larger_than_a_tile_is_also_stored_reduced(tmp_path, side, samples):
    row = np.array([0.5, 0.5, 0.8, 0.2, 0]) * side + [0, 0, 0, 0, 210]
    source = read_sources([write_source(tmp_path / "data", "plane", [row], side)])
    manifest = convert(source, tmp_path / "records", FRAMING, [1], Workers(), Extras(reduced=0.5))
    stored = records_of(tmp_path / "records", manifest)
    (whole,) = (record for record in stored if record.visible.tolist() == [1])
    np.testing.assert_allclose([*whole.boxes[0], whole.headings[0]], [64, 64, 102.4, 25.6, 30, 210], atol=1e-3)
    # The reduced copy is no part of the scale that the model searches at.
    assert (len(stored), manifest.shards[0].scales) == (samples, (1.0,))


def test_the_scanning_network_learns_no_background_for_a_class_that_is_not_labelled():
    masks = np.zeros((1, 2 * SCAN_MARGIN + 8, 2 * SCAN_MARGIN + 8), np.uint8)
    masks[0, SCAN_MARGIN, SCAN_MARGIN] = 1
    outputs = tf.zeros([1, 2, 2, 3])
    with tf.GradientTape() as tape:
        tape.watch(outputs)
        loss = window_objective(outputs, Truth(tf.constant(masks), tf.constant([[True, False]]))).classes
    taught = tape.gradient(loss, outputs).numpy().reshape(4, 3) != 0
    assert taught.tolist() == [[True] * 3, *[[False, True, False]] * 3]
