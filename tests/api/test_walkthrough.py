import re
from pathlib import Path

import geopandas
import numpy as np
import onnxruntime
import pytest

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"


def test_the_walkthrough_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    # Training is cut short and uses the optimizer that starts soonest. Logging is left as other tests need it.
    code, changes = re.subn(r"steps=\d+", "steps=2", re.sub(r"(?m)^logging\..*", "", cells))
    assert changes == 1
    exec(code.replace('"train.batch": 8', '"train.batch": 8, "train.optimizer": "adamw"'), page := {})

    run, scores, found, ships = (page[name] for name in ("run", "scores", "found", "ships"))
    assert (run.settings["train.steps"], run.settings["train.batch"], run.model.is_file()) == (2, 8, True)
    assert (scores.images, scores.images_trained_on, scores.map_voc12 > 0) == (6, 0, True)
    assert set(found.names) == {"ship"}
    assert (ships.crs.to_epsg(), ships.centroid.within(page["port"]).all()) == (32631, True)
    assert ships["length_m"].tolist() == pytest.approx(found.boxes[:, 2] * 0.5, rel=0.01)
    assert (
        len(geopandas.read_file("ships.gpkg", layer="detections"))
        == len(found)
        < sum(page["everything"].counts.values())
    )

    crop = page["pixels"][None, :256, :256]
    (exported_scores,) = onnxruntime.InferenceSession(page["exported"]).run(["scores"], {"images": crop})
    assert exported_scores.max() == pytest.approx(np.max(page["outputs"]["scores"]), abs=1e-3)
