import json

import numpy as np
import pytest
import shapely

import tfrsdet
from data_tools.errors import InputError
from tests.evaluation import devkit_fixture
from tests.support import detections, plain_iou, random_boxes, scene_of, write
from tfrsdet.evaluation.scores import ap_voc07, score


def box(x):
    return [x, 0, 10, 10, 0]


def scored(truths, boxes, **fields):
    found = detections(boxes, np.linspace(0.9, 0.1, len(boxes)))
    return score([scene_of(truths, **fields)], {0: found}, ["a"])


def test_a_ranking_by_hand():
    scores = scored([box(0), box(100), box(200)], [box(0), box(1), box(100)])
    assert scores.map_voc12 == pytest.approx(1 / 3 + 2 / 9)
    assert scores.map_voc07 == pytest.approx((4 + 3 * 2 / 3) / 11)


def test_iou_must_be_strictly_above_the_threshold():
    assert scored([box(0)], [[0, 0, 20, 10, 0]]).map_voc12 == 0
    assert scored([box(0)], [[0, 0, 12, 10, 0]]).map_50_95 == pytest.approx(0.7)


def test_there_is_no_second_choice():
    assert scored([box(0), box(3)], [box(0), box(1)]).map_voc12 == 0.5


def test_difficult_objects_count_neither_for_nor_against():
    assert scored([box(0), box(100), box(200)], [box(100), box(100), box(0)], difficult=[0, 1, 1]).map_voc12 == 1
    with pytest.raises(InputError, match="nothing to score"):
        scored([box(0)], [], difficult=[1])


def test_unlabelled_ground_has_no_false_alarms():
    area = shapely.box(-20, -20, 60, 20)
    assert scored([box(0)], [box(100), box(0)], area=area).map_voc12 == 1
    assert scored([box(0)], [box(50), box(0)], area=area).map_voc12 == 0.5


def test_voc07_keeps_the_devkits_rounding():
    assert ap_voc07(np.array([0.3]), np.array([1.0])) == pytest.approx(3 / 11)


def test_no_detections_score_zero():
    assert scored([box(0)], []).map_voc07 == 0


@pytest.mark.parametrize("seed", range(4))
def test_random_scenes_equal_a_plain_loop(seed):
    random, truths = np.random.default_rng(seed), random_boxes(seed, 30)
    scene = scene_of(truths, difficult=random.random(30) < 0.2)
    found = detections(truths[random.integers(0, 30, 60)] + random.normal(0, 1.5, (60, 5)), np.linspace(0.9, 0.1, 60))
    taken, hits = set(), []
    for polygon in found.polygons:
        ious = [plain_iou(polygon, truth) for truth in scene.polygons]
        best = int(np.argmax(ious)) if max(ious) > 0.5 else None
        if best is None or not scene.difficult[best]:
            hits.append(best is not None and best not in taken)
            taken.add(best)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    expected = sum(precision[index:].max() for index in np.flatnonzero(hits)) / (~scene.difficult).sum()
    assert score([scene], {0: found}, ["a"]).map_voc12 == pytest.approx(expected)


def test_unmerged_tiles_are_recognised(tmp_path, command):
    write(tmp_path / "labels" / "P1.txt", "0 0 9 0 9 9 0 9 ship 0")
    write(tmp_path / "found" / "Task1_ship.txt", "P1__1__0___0 0.9 0 0 9 0 9 9 0 9")
    assert "run tfrsdet merge first" in command("evaluate", tmp_path / "labels", "--detections", tmp_path / "found").err


@pytest.mark.parametrize("iou", [0.1, 0.7])
def test_drawn_results_merge_and_score_as_in_the_devkit(tmp_path, command, iou):
    devkit_fixture.write_fixture(tmp_path)
    assert command("merge", tmp_path / "tiles", "--plain", "--iou", iou, "--out", tmp_path / "merged").status == 0
    ours = json.loads(command("evaluate", tmp_path / "labelTxt", "--detections", tmp_path / "merged", "--json").out)
    devkit = json.loads(devkit_fixture.FIGURES.read_text())
    for name in devkit_fixture.CLASSES:
        figures = ours["per_class"][name] | devkit_fixture.kept_scores(tmp_path / "merged" / f"Task1_{name}.txt")
        expected = devkit[f"{name} {iou}"]
        assert {key: figures[key] for key in expected} == pytest.approx(expected, rel=1e-4)


def test_real_results_equal_the_devkits(real_data, command):
    results = real_data / "dota-results"
    devkit = json.loads((results / "devkit.json").read_text())["scenes"]
    ours = json.loads(command("evaluate", real_data / "dota-labels", "--detections", results / "scenes", "--json").out)
    for key in ("map_voc07", "map_voc12"):
        assert ours[key] == pytest.approx(devkit[key], abs=1e-5)
    for name, expected in devkit["per_class"].items():
        each = ours["per_class"][name]
        assert [each["objects"], each["ap_voc07"], each["ap_voc12"]] == pytest.approx(list(expected.values()), abs=1e-5)


def test_aerial_on_whole_scenes_that_it_never_saw(real_data):
    scores = tfrsdet.evaluate(real_data / "dota", model="aerial", split="trainval").to_dict()
    assert (scores["images"], scores["images_trained_on"]) == (17, 0)
    for name, least in {"plane": 0.9, "ship": 0.82, "large-vehicle": 0.81, "storage-tank": 0.77}.items():
        assert scores["per_class"][name]["ap_voc12"] >= least


def test_ships_on_real_images(real_data, command):
    scores = json.loads(command("evaluate", real_data / "hrsc2016", "--model", "ships", "--json").out)
    assert (scores["images"], scores["images_trained_on"]) == (123, 0)
    assert scores["map_voc07"] >= 0.87
    assert scores["map_voc12"] >= 0.96
    assert scores["threshold"] == pytest.approx(scores["best_threshold"], abs=0.1)
