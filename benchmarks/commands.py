"""Every command and the SavedModel on drawn inputs: one small image, a usual amount, and ten times that.

python -m benchmarks.commands
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.inputs import drawn, write_both_ways, write_results
from benchmarks.timing import TFRSDET, Measure, measure

# Images in a data set and their side, the side of a single scene, and scenes of results.
SIZES = {"one small image": (1, 256, 256, 1), "usual": (20, 1024, 2000, 400), "ten times": (200, 1024, 6325, 4000)}


def times(work: Path, count: int, side: int, scene_side: int, result_scenes: int) -> dict[str, Measure]:
    """By what was run."""
    scenes = drawn(work / "drawn", min(count, 20), side, side)
    write_both_ways(work, [replace(scenes[n % len(scenes)], name=f"scene{n}") for n in range(count)])
    write_results(work, result_scenes)
    tile = drawn(work / "tile", 1, min(scene_side, 1000), min(scene_side, 1000))[0].image
    (work / "scene").mkdir()
    scene, data, records = work / "scene" / "scene.jpg", work / "dota", work / "records"
    cv2.imwrite(scene, np.tile(cv2.imread(tile), (7, 7, 1))[:scene_side, :scene_side])
    training = ("--data", records, "--out", work / "run", "--from", "aerial", "--steps", 5)
    commands = {
        "inspect": ("inspect", data),
        "convert": ("convert", data, "--out", records),
        "train, five steps": ("train", *training),
        "evaluate --model": ("evaluate", data, "--model", "aerial"),
        "evaluate --model --report": ("evaluate", data, "--model", "aerial", "--report", work / "report.html"),
        "evaluate --detections": ("evaluate", work / "labels", "--detections", work / "results"),
        "merge": ("merge", work / "tile-results", "--out", work / "merged"),
        "predict, a folder": ("predict", data, "--out", work / "found"),
        "predict, a scene": ("predict", scene, "--out", work / "found-in-scene"),
        "stress, one cover": ("stress", data, "--model", "aerial", "--cover", 0.5),
        "anchors": ("anchors", data, "--out", work / "anchors.yaml"),
        "features, a scene": ("features", scene, "--out", work / "features.png"),
        "export": ("export", "aerial", "--out", work / "savedmodel"),
    }
    taken = {name: measure([*TFRSDET, *words]) for name, words in commands.items()}
    make = ("make", "-C", Path(__file__).parents[1], "convert", "EXP=auto", f"SRC={data}", f"WORK={work / 'made'}")
    taken["make convert"] = measure(make)
    serving = measure([sys.executable, "-m", "benchmarks.ours", "serve", work / "savedmodel", work / "scene"])
    taken["The SavedModel, a scene, once loaded"] = serving._replace(seconds=float(serving.words[-1]))
    return taken


def main() -> None:
    columns = []
    for size in SIZES.values():
        with tempfile.TemporaryDirectory() as folder:
            columns.append(times(Path(folder), *size))
    print("| |", " | ".join(SIZES).capitalize(), "|\n" + "| --- " * (len(SIZES) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(str(column[name]) for column in columns), "|")


if __name__ == "__main__":
    main()
