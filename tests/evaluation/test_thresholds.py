"""Each class's own threshold: how it is chosen, and that it is what counts."""

import json

import numpy as np

from data_tools.raster.input_spec import InputSpec
from tests.support import NO_WEIGHTS, detections, scene_of, write_picture
from tfrsdet.config.settings import RotatedSettings
from tfrsdet.evaluation.mistakes import find_mistakes
from tfrsdet.evaluation.results import Results
from tfrsdet.inference.detector import Detector
from tfrsdet.model_file import Model, ModelInfo, load_model
from tfrsdet.training.validation import with_thresholds

INFO = ModelInfo(classes=tuple("abc"), network=RotatedSettings(), framing=InputSpec(mode="tile", size=128, overlap=0))


def results():
    """100 of a, found at 0.8, with as many false alarms at 0.5; 100 of b, found at 0.4; and 5 of c, found at 0.2."""
    labels = np.repeat([0, 1, 2, 0], [100, 100, 5, 100])
    boxes = [[20 * index, 0, 10, 5, 0] for index in range(305)]
    found = detections(boxes, np.repeat([0.8, 0.4, 0.2, 0.5], [100, 100, 5, 100]), labels)
    return Results([scene_of(boxes[:205], None, ["abc"[label] for label in labels[:205]])], {0: found}, INFO.classes)


def test_common_classes_get_the_threshold_of_their_own_best_f1():
    info = with_thresholds(INFO, results().scores())
    assert (info.class_min_scores, info.thresholds["c"]) == ({"a": 0.65, "b": 0.4}, info.min_score)
    assert find_mistakes(results(), info.thresholds).confusion.sum(0).tolist() == [100, 100, 5, 0]
    assert find_mistakes(results(), info.min_score).confusion.sum(0).tolist() == [200, 100, 5, 0]


def test_prediction_uses_them_unless_it_is_given_one(tmp_path, command, monkeypatch):
    class Runtime:
        def each(self, images, shape, count, min_score):
            scores, labels = np.tile([0.7, 0.4, 0.2], 3), np.repeat(range(3), 3)
            boxes = np.array([[10.0 * index + 8, 50, 8, 4, 0] for index in range(9)])
            return ([field[scores >= min_score] for field in (boxes, scores, labels, scores)] for _ in images)

    monkeypatch.setattr(Detector, "_runtime", Runtime())
    model, image = tmp_path / "model.safetensors", write_picture(tmp_path / "a.png")
    Model(INFO.model_copy(update={"class_min_scores": {"a": 0.6, "c": 0.1}}), NO_WEIGHTS).save(model)
    detector = Detector(load_model(model), "openvino")
    assert [sorted(detector.predict(image, given).names) for given in (None, 0.5)] == [list("abbccc"), list("abc")]
    outcome = command("predict", image, "--model", model, "--format", "json,dota", "--out", tmp_path / "out")
    assert "c: 3, b: 2, a: 1" in outcome.err
    assert len(json.loads((tmp_path / "out" / "a.json").read_text())["detections"]) == 6
    assert len((tmp_path / "out" / "Task1_a.txt").read_text().splitlines()) == 3
    assert command("export", model, "--min-score", 0.5, "--out", tmp_path / "one.safetensors").status == 0
    assert load_model(tmp_path / "one.safetensors").info.thresholds == dict.fromkeys("abc", 0.5)
