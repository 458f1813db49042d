import json
from collections import Counter

import numpy as np
import pytest

import tfrsdet
from benchmarks.ceiling import ceiling, through_tiles
from data_tools.boxes import to_polygons
from data_tools.detections import Detections
from data_tools.formats.sources import read_sources
from data_tools.results.tasks import Rows
from tests.support import detections, scene_of, write
from tfrsdet.config.experiment_files import load_experiment
from tfrsdet.inference.seams import TileDetections, merge_tiles
from tfrsdet.inference.tile_results import merge_results

LEFT, RIGHT = np.array([0.0, 0, 1024, 1024]), np.array([824.0, 0, 1848, 1024])


def merged(left, right):
    tiles = [TileDetections(LEFT, detections(*left)), TileDetections(RIGHT, detections(*right))]
    return merge_tiles(tiles, (1848, 1024), ("a", "b", "c"), 0.3)


def test_the_whole_beats_a_piece_that_scores_higher():
    found = merged(([[962, 500, 124, 30, 0]], [0.9]), ([[1000, 500, 200, 30, 0]], [0.8]))
    np.testing.assert_allclose(found.boxes, [[1000, 500, 200, 30, 0]])


def test_pieces_of_an_object_longer_than_the_overlap_are_joined():
    found = merged(([[812, 500, 424, 30, 0]], [0.9]), ([[1062, 500, 476, 30, 0]], [0.8]))
    np.testing.assert_allclose(found.boxes, [[950, 500, 700, 30, 0]])


def test_a_piece_that_a_better_placed_tile_does_not_confirm_sinks():
    found = merged(([[994, 500, 60, 30, 0], [400, 500, 60, 30, 0]], [0.9, 0.9]), ([], []))
    np.testing.assert_allclose(found.scores, [0.9, 0.15])


def test_a_stray_guess_does_not_stretch_a_good_box():
    found = merged(([[900, 500, 230, 30, 0]], [0.9]), ([[1062, 500, 476, 30, 0]], [0.02]))
    np.testing.assert_allclose(found.boxes, [[900, 500, 230, 30, 0]])


def test_neighbours_crossings_and_other_classes_stay_apart():
    boxes = [[1000, 300, 100, 10, 45], [1000, 300, 100, 10, -45], [1000, 500, 200, 30, 0], [1000, 531, 200, 30, 0]]
    found = merged(([*boxes, boxes[2]], [0.9] * 5, [0, 0, 0, 0, 1]), (boxes, [0.8] * 4))
    assert len(found) == 5
    np.testing.assert_allclose(tfrsdet.iou(boxes, found.boxes).max(1), 1)


@pytest.mark.parametrize("overlap", [0, 40, 150])
@pytest.mark.parametrize("seed", range(10))
def test_an_object_of_any_length_comes_out_once_and_whole(seed, overlap):
    random = np.random.default_rng(seed)
    box = [*random.uniform(900, 1500, 2), random.uniform(100, 1700), random.uniform(30, 90), random.uniform(-90, 90)]
    scene = scene_of([box, [2500, 2500, 10, 5, 0]])
    found = through_tiles(scene, ("a",), load_experiment("dota", {"data.overlap": overlap}), seed)
    assert len(found.above(0.1)) == 2
    assert tfrsdet.iou([box], found.boxes).max() > 0.95


@pytest.mark.parametrize("overlap", [0, 40])
def test_clipping_only_what_reaches_out_changes_nothing(monkeypatch, overlap):
    rng, tiles = np.random.default_rng(0), []
    boxes = rng.uniform((0, 0, 10, 5, -90), (400 - overlap, 400 - overlap, 70, 15, 90), (300, 5))
    for corner in np.array(list(np.ndindex(2, 2))) * (200.0 - overlap):
        seen = boxes[(np.abs(boxes[:, :2] - corner - 100) < 110).all(1)]
        polygons, scores = to_polygons(seen + rng.normal(0, 1, seen.shape)), rng.random(len(seen))
        found = Detections(polygons, scores, np.zeros(len(seen), int), ("a",))
        tiles.append(TileDetections(np.concatenate([corner, corner + 200]), found))
    quick = merge_tiles(tiles, (400 - overlap,) * 2, ("a",), 0.3)
    monkeypatch.setattr("tfrsdet.inference.seams._reaches_out", lambda polygons, _: np.ones(len(polygons), bool))
    plain = merge_tiles(tiles, (400 - overlap,) * 2, ("a",), 0.3)
    assert 200 < len(plain) < sum(len(tile.found) for tile in tiles)
    np.testing.assert_allclose(quick.polygons, plain.polygons, atol=1e-6)
    np.testing.assert_allclose(quick.scores, plain.scores, atol=1e-6)


@pytest.mark.slow
def test_the_ceiling_on_real_labels(real_data):
    assert ceiling(read_sources([real_data / "dota-labels" / "val"]), load_experiment("dota")).map_voc12 >= 0.99


def test_merge_reads_offsets_and_scales_from_tile_names(tmp_path, command):
    rows = ["a.b__c__0.5__100___0 0.9 0 0 10 0 10 5 0 5", "a.b__c__1__0___0 0.8 200 0 220 0 220 10 200 10"]
    write(tmp_path / "tiles" / "Task1_ship.txt", "\n".join(rows))
    assert command("merge", tmp_path / "tiles", "--out", tmp_path / "out", "--task2").status == 0
    assert (tmp_path / "out" / "Task2_ship.txt").read_text() == "a.b__c 0.9 200.00 0.00 220.00 10.00\n"
    assert command("merge", tmp_path / "tiles", "--out", tmp_path / "tiles").status == 1


@pytest.mark.parametrize(("options", "right"), [([], 1100), (["--plain"], 1024)])
def test_merge_mends_a_cut_box(tmp_path, command, options, right):
    rows = ["s__1__0___0 0.9 900 485 1024 485 1024 515 900 515", "s__1__824___0 0.8 76 485 276 485 276 515 76 515"]
    write(tmp_path / "tiles" / "Task1_ship.txt", "\n".join(rows))
    command("merge", tmp_path / "tiles", "--out", tmp_path / "out", "--task2", *options)
    assert (tmp_path / "out" / "Task2_ship.txt").read_text() == f"s 0.9 900.00 485.00 {right}.00 515.00\n"


@pytest.mark.parametrize("part", [7, 100])
def test_merging_in_parts_changes_nothing(monkeypatch, part):
    random = np.random.default_rng(part)
    polygons = to_polygons(random.uniform((0, 0, 20, 8, -90), (150, 150, 60, 20, 90), (400, 5)))
    found = Detections(polygons, random.random(400), random.integers(2, size=400), ("a", "b"))
    rows = Rows([f"P{n // 2}__1__{n % 2 * 50}___0" for n in range(20)], random.integers(20, size=400), found)
    whole = merge_results(rows, 0.1, mend=False)
    monkeypatch.setattr("tfrsdet.inference.tile_results.PART", part)
    parted = merge_results(rows, 0.1, mend=False)
    assert 100 < len(whole.found) < 400
    np.testing.assert_equal((parted.owners, parted.found.polygons), (whole.owners, whole.found.polygons))


def test_merge_reproduces_the_devkits_counts(real_data, tmp_path, command):
    results = real_data / "dota-results"
    command("merge", results / "tiles", "--out", tmp_path)
    counts = Counter({file.stem[6:]: len(file.read_text().splitlines()) for file in tmp_path.glob("*.txt")})
    assert counts == json.loads((results / "devkit.json").read_text())["tiles"]["rows_after_merge"]
