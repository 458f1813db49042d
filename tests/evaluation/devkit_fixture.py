"""Drawn labels and per-tile detections, and what DOTA's devkit makes of them.

To renew ``devkit.json``, run this file with the Python of an environment that has ``dotadevkit==1.3.0``.
"""

import contextlib
import json
import tempfile
from pathlib import Path

import numpy as np

CLASSES, SCENES = ("plane", "ship", "harbor"), ("P0001", "P0002", "P0003")
FIGURES = Path(__file__).with_name("devkit.json")
STRIDE = 200


def write_fixture(folder):
    """Skewed quadrilaterals, some difficult; and misses, twins, loose boxes and false alarms, at two scales."""
    random, rows = np.random.RandomState(0), {name: [] for name in CLASSES}  # NumPy never changes this stream.
    for name in ("labelTxt", "tiles"):
        (folder / name).mkdir()
    for scene in SCENES:
        labels = ["imagesource:drawn", "gsd:null"]
        for _ in range(70):
            name, turn, sides = CLASSES[random.randint(3)], random.uniform(0, 2 * np.pi), random.uniform(12, 60, 2)
            axes = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
            outline = (np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * sides / 2) @ axes + random.uniform(40, 460, 2)
            if random.rand() < 0.85:
                labels.append(f"{_text(outline + random.uniform(-2, 2, (4, 2)))} {name} {int(random.rand() < 0.2)}")
            for rate in (1, 1, 0.5)[: random.randint(4)]:
                found = (outline + random.normal(0, 3, 2)) * rate
                x, y = (found.mean(0) // STRIDE).clip(0, 1).astype(int) * STRIDE
                rows[name].append(f"{scene}__{rate}__{x}___{y} {random.rand():.6f} {_text(found - (x, y))}\n")
        (folder / "labelTxt" / f"{scene}.txt").write_text("\n".join(labels) + "\n")
    for name, lines in rows.items():
        (folder / "tiles" / f"Task1_{name}.txt").write_text("".join(lines))


def kept_scores(file):
    """Which rows a merge kept, as a count and a sum."""
    scores = [float(line.split()[1]) for line in file.read_text().splitlines()]
    return {"rows": len(scores), "score_sum": sum(scores)}


def _text(corners):
    return " ".join(f"{value:.1f}" for value in corners.ravel())


def _devkits_figures(folder):
    from dotadevkit.evaluate.task1 import voc_eval
    from dotadevkit.ops.ResultMerge import mergebase, py_cpu_nms_poly_fast

    (folder / "scenes.txt").write_text("\n".join(SCENES))
    for iou in (0.1, 0.7):  # The second leaves twins, which scoring must count as false.
        merged = folder / str(iou)
        mergebase(folder / "tiles", merged, py_cpu_nms_poly_fast, iou)
        paths = str(merged / "Task1_{}.txt"), str(folder / "labelTxt" / "{}.txt"), folder / "scenes.txt"
        for name in CLASSES:
            areas = [voc_eval(*paths, name, threshold)[2] for threshold in np.arange(50, 100, 5) / 100]
            ap = {"ap_voc07": voc_eval(*paths, name, 0.5, True)[2], "ap_voc12": areas[0], "ap_50_95": np.mean(areas)}
            yield f"{name} {iou}", kept_scores(merged / f"Task1_{name}.txt") | ap


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(None):
        write_fixture(Path(scratch))
        FIGURES.write_text(json.dumps(dict(_devkits_figures(Path(scratch))), indent=1) + "\n")
