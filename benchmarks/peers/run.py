"""The peers' side of the race, for their own Python: ``run.py TASK ARGUMENTS``.

YOLO26n-obb has random weights, so it finds nothing, and spends no time on boxes.
"""

import json
import os
import sys
import time
from functools import cache
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.timing import CORES, STEPS, median_latency, steady_seconds

# For photographs of ships, with one class. The int8 exports are calibrated on a few images, which is enough for timing.
_INT8 = {"quantize": 8, "fraction": 0.01}
EXPORTS = {"square": {"imgsz": 640}, "wide": {"imgsz": (448, 640)}, "wide_int8": {"imgsz": (448, 640), **_INT8}}
# For crowded scenes, with DOTA's 15. int8 is the fastest for a fixed shape, but the slowest for any shape.
TILE_EXPORTS = {
    "tiles": {"imgsz": 1024, "dynamic": True},
    **{
        f"{height}x{width}_int8": {"imgsz": (height, width), **_INT8} for height in (512, 1024) for width in (512, 1024)
    },
}


def export(folder: str, data: str) -> None:
    """Each export as ``<name>_openvino_model``, beside its weights. ``data`` calibrates those in int8."""
    from ultralytics import YOLO
    from ultralytics.nn.tasks import OBBModel
    from ultralytics.utils import USER_CONFIG_DIR

    (USER_CONFIG_DIR / "Arial.ttf").touch()  # Opening a data set would otherwise download it.
    for classes, exports in ((1, EXPORTS), (15, TILE_EXPORTS)):
        model = YOLO("yolo26n-obb.yaml")
        model.model = OBBModel("yolo26n-obb.yaml", nc=classes, verbose=False)
        model.model.args, model.model.task = {"task": "obb"}, "obb"
        for name, options in exports.items():
            model.save(weights := f"{folder}/{name.removesuffix('_int8')}.pt")
            YOLO(weights).export(format="openvino", **options, **({"data": data} if "quantize" in options else {}))


def latency(models: str, name: str, images: str) -> None:
    from ultralytics import YOLO

    model, size = YOLO(f"{models}/{name}_openvino_model", task="obb"), EXPORTS[name]["imgsz"]
    print(median_latency(lambda image: model.predict(image, imgsz=size, verbose=False)[0].obb.xywhr, images))


def tiles(models: str, name: str, folder: str, out: str) -> None:
    """Tiles in subfolders named ``<height>x<width>``. In the export's ``name``, ``{}`` stands for that shape."""
    from ultralytics import YOLO

    loaded, found = cache(lambda export: YOLO(f"{models}/{export}_openvino_model", task="obb")), {}
    for alike in sorted(Path(folder).iterdir()):
        size = [int(side) for side in alike.name.split("x")]
        for result in loaded(name.format(alike.name)).predict(alike, imgsz=size, stream=True, verbose=False):
            found[result.path] = result.obb.data.tolist()
    Path(out).write_text(json.dumps(found))


def sliced(models: str, name: str, tile: str, images: str, out: str) -> None:
    """An image or a folder of them, in tiles that overlap by 128 pixels."""
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    path, side = f"{models}/{name}_openvino_model", int(tile)
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=path, task="obb", image_size=side, device="cpu"
    )
    slices, found = (side, side, 128 / side, 128 / side), {}
    for image in map(str, sorted(Path(images).iterdir()) if Path(images).is_dir() else [images]):
        result = get_sliced_prediction(image, model, *slices, perform_standard_pred=False, verbose=0)
        found[image] = result.to_coco_predictions()
    Path(out).write_text(json.dumps(found))


def train(data: str, out: str) -> None:
    import torch
    from ultralytics import YOLO

    model, ends = YOLO("yolo26n-obb.yaml"), []

    def note_step(_: object) -> None:
        ends.append(time.perf_counter())
        if len(ends) == STEPS:
            print(f"\n{steady_seconds(ends) / 16}", flush=True)
            os._exit(0)  # Before its progress bar prints again.

    # It would otherwise leave a core idle.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(CORES))
    model.add_callback("on_train_batch_end", note_step)
    model.train(data=data, imgsz=416, batch=16, cache="ram", device="cpu", plots=False, project=out)


def use_our_codec() -> None:
    """Both splitters write JPEG at quality 95, as we do, but would halve the colours' resolution."""
    import cv2

    write, options = cv2.imwrite, (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
    cv2.imwrite = lambda path, pixels: write(path, pixels, options)


def ultralytics_split(source: str, out: str) -> None:
    from ultralytics.data.split_dota import split_images_and_labels

    use_our_codec()
    split_images_and_labels(source, out, "train", crop_sizes=(600,), gaps=(150,))


def devkit_split(source: str, out: str) -> None:
    from dotadevkit.ops import DataSplitter

    use_our_codec()
    DataSplitter(source, out, gap=150, subsize=600, ext=".jpg", padding=False, num_process=CORES).splitdata(1)


if __name__ == "__main__":
    tasks = export, latency, tiles, sliced, train, ultralytics_split, devkit_split
    {task.__name__: task for task in tasks}[sys.argv[1]](*sys.argv[2:])
