"""``--rename`` and ``--ignore`` apply to detections as well as to labels."""

import numpy as np
import pytest

import tfrsdet
from data_tools.boxes import to_polygons
from data_tools.raster.input_spec import InputSpec
from tests.labels import lay_out
from tests.support import NO_WEIGHTS, detections
from tfrsdet.config.settings import RotatedSettings
from tfrsdet.inference.detector import Detector
from tfrsdet.model_file import Model, ModelInfo

CLASSES = ("small-vehicle", "large-vehicle", "helicopter")
MERGE = {"small vehicle": "vehicle", "large-vehicle": "vehicle"}
# The first object has a box of either class. The last box is a false alarm.
BOXES = [[20, 50, 20, 8, 0], [21, 50, 20, 8, 0], [70, 50, 30, 10, 0], [150, 50, 20, 20, 0]]
FOUND = detections(BOXES, [0.9, 0.8, 0.3, 0.95], [0, 1, 1, 2], CLASSES)


def rows(boxes, texts, pattern):
    corners = (" ".join(map(str, polygon.ravel())) for polygon in to_polygons(boxes))
    return "".join(pattern.format(corners=each, text=text) + "\n" for each, text in zip(corners, texts, strict=True))


@pytest.fixture(params=["model", "files"])
def evaluate(request, tmp_path, monkeypatch):
    monkeypatch.setattr(Detector, "search", lambda *_, **__: FOUND)
    spec, thresholds = InputSpec(mode="tile", size=256, overlap=0), {"small-vehicle": 0.6, "large-vehicle": 0.2}
    info = ModelInfo(classes=CLASSES, network=RotatedSettings(), framing=spec, class_min_scores=thresholds)
    files = {
        f"Task1_{name}.txt": rows(own.boxes, own.scores, "a {text} {corners}")
        for label, name in enumerate(CLASSES)
        if len(own := FOUND[FOUND.labels == label])
    }
    subject = {"detections": lay_out(tmp_path / "found", "", files)}
    if request.param == "model":
        subject = {"model": Detector(Model(info, NO_WEIGHTS), "openvino")}

    def run(*names, **options):
        data = lay_out(tmp_path / "data", "a.png", {"a.txt": rows(BOXES[::2], names, "{corners} {text} 0")})
        return tfrsdet.evaluate(data, **subject, **options).per_class

    return run


@pytest.mark.parametrize("names", [("vehicle", "vehicle"), ("large-vehicle", "small-vehicle")])
def test_merged_classes_give_one_box_an_object(evaluate, names):
    vehicle = evaluate(*names, rename=MERGE)["vehicle"]
    assert (vehicle["detections"], vehicle["ap_voc12"], vehicle.get("count", 2)) == (2, 1, 2)


def test_a_class_that_has_a_new_name_already_keeps_it(evaluate):
    swapped = {"small-vehicle": "large-vehicle", "large-vehicle": "small-vehicle"}
    figures = evaluate("large-vehicle", "small-vehicle", rename=swapped)
    np.testing.assert_allclose([figures[name]["ap_voc12"] for name in CLASSES[:2]], [1, 0.5])


def test_a_class_of_the_detections_alone_may_be_ignored(evaluate, caplog):
    assert list(evaluate("vehicle", "vehicle", rename=MERGE, ignore="helicopter")) == ["vehicle"]
    assert "helicopter" not in caplog.text


def test_a_name_that_neither_has_is_an_error(evaluate):
    with pytest.raises(
        tfrsdet.InputError, match=r"unknown class 'van'; the labels have car, and the detections .*helic"
    ):
        evaluate("car", "car", rename={"van": "car"})
    with pytest.raises(tfrsdet.InputError, match="match them with --rename"):
        evaluate("car", "car")
