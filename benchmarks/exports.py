"""Each exported format's AP in its own runtime, beside the SavedModel's on the same pixels, and the time it takes.

python -m benchmarks.exports HRSC2016 --model ships
python -m benchmarks.exports DOTA --model aerial --longest 1024

Images are given as they are, and then shrunk and padded to the LiteRT file's size, which is the model's input size.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tfrsdet
from data_tools.boxes import Pixels, to_polygons
from data_tools.dataset import Scene, class_key
from data_tools.detections import Detections
from data_tools.formats.sources import read_sources
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import Raster, fitted_size, resize
from data_tools.startup import start_tensorflow
from tests.exporting import plain_runtimes
from tfrsdet.evaluation.scores import score
from tfrsdet.geometry.nms import suppress
from tfrsdet.model_file import LOWEST_SCORE, load_model

LARGEST_GAP = 0.3

Run = Callable[[Pixels], Mapping[str, Any]]


def keras_with_host_nms(path: Path, nms_iou: float) -> tuple[Sequence[str], Run]:
    """The network alone neither resizes nor suppresses, so it suits only a model whose scale the images have."""
    import keras

    network = keras.models.load_model(path)

    def run(images: Pixels) -> dict[str, Any]:
        outputs = network.predict_on_batch(images)
        sure = outputs["scores"][0].max(-1) >= LOWEST_SCORE
        boxes, scores = outputs["boxes"][0][sure], outputs["scores"][0][sure]
        found = suppress(
            Detections(to_polygons(boxes), scores.max(-1), scores.argmax(-1), network.class_names), nms_iou
        )
        return {"boxes": [found.boxes], "scores": [found.scores], "labels": [found.labels], "count": [len(found)]}

    return network.class_names, run


def detect(scene: Scene, classes: Sequence[str], run: Run, side: int | None) -> tuple[Detections, float]:
    """The detections in the scene's own pixels, and the seconds that the runtime took."""
    with Raster(scene.image or Path()) as raster:
        size = fitted_size(raster.size, min(side or max(raster.size), max(raster.size)))
        pixels, scale = resize(raster.read(), size), np.divide(raster.size, size)
    if side:
        pixels = np.pad(pixels, [(0, side - size[1]), (0, side - size[0]), (0, 0)], constant_values=PAD_VALUE)
    start = time.perf_counter()
    answer = run(np.ascontiguousarray(pixels[None]))
    seconds, count = time.perf_counter() - start, int(answer["count"][0])
    boxes, scores, labels = (np.array(answer[name][0])[:count] for name in ("boxes", "scores", "labels"))
    return Detections(to_polygons(boxes), scores.astype(float), labels.astype(int), tuple(classes)).moved(
        scale
    ), seconds


def longest_side(scene: Scene) -> int:
    with Raster(scene.image or Path()) as raster:
        return max(raster.size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--longest", type=int, help="leave out the images that have a longer side")
    arguments = parser.parse_args()
    start_tensorflow()
    info, val = load_model(arguments.model).info, read_sources([arguments.source]).in_split("val")
    scenes = [scene for scene in val.scenes if not arguments.longest or longest_side(scene) <= arguments.longest]
    scored = [name for name in val.classes if class_key(name) in map(class_key, info.classes)]
    print(f"{len(scenes)} images, with {sum(len(scene.polygons) for scene in scenes)} objects")

    with tempfile.TemporaryDirectory() as folder:
        for name in ("m", "m.onnx", "m.tflite", "m.keras"):
            start = time.perf_counter()
            tfrsdet.export(arguments.model, out=Path(folder, name))
            print(f"Writing {name} took {time.perf_counter() - start:.1f} s")
        side, gaps = info.framing.size, []
        for label, load, name, fitted in (
            ("SavedModel", plain_runtimes.saved_model, "m", None),
            ("ONNX Runtime", plain_runtimes.onnx_runtime, "m.onnx", None),
            ("OpenVINO, float32", plain_runtimes.open_vino, "m.onnx", None),
            ("OpenVINO, its defaults", partial(plain_runtimes.open_vino, settings=()), "m.onnx", None),
            ("SavedModel", plain_runtimes.saved_model, "m", side),
            ("LiteRT", plain_runtimes.lite_rt, "m.tflite", side),
            ("Keras, with host NMS", partial(keras_with_host_nms, nms_iou=info.nms_iou), "m.keras", side),
        ):
            classes, run = load(f"{folder}/{name}")
            found, seconds = zip(*(detect(scene, classes, run, fitted) for scene in scenes), strict=True)
            scores = score(scenes, dict(enumerate(found)), scored)
            figures = 100 * np.array([scores.map_voc12, scores.map_50_95])
            if label == "SavedModel":
                reference = figures
            gaps.append(np.abs(figures - reference).max())
            print(
                f"{label:23} {f'at {fitted}' if fitted else 'as they are':12} AP50 (VOC12) {figures[0]:.2f}, "
                f"AP50:95 {figures[1]:.2f}, {sum(map(len, found))} boxes, {1000 * statistics.median(seconds):.0f} ms",
                flush=True,
            )
    if max(gaps) > LARGEST_GAP:
        raise SystemExit(f"A format is {max(gaps):.2f} points from the SavedModel")


if __name__ == "__main__":
    main()
