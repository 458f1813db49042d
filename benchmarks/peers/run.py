"""The peers' side of the race, for their own Python: ``run.py TASK ARGUMENTS``.

YOLO26n-obb has random weights, so it finds nothing, and spends no time on boxes.
"""

import json
import os
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.timing import CORES, STEPS, median_latency, steady_seconds

EXPORTS = {"square": {"imgsz": 640}, "wide": {"imgsz": (448, 640)}, "dynamic": {"imgsz": 640, "dynamic": True}}


def export(folder: str) -> None:
    """A one-class network as ``square.pt``, and each of ``EXPORTS`` as ``<name>_openvino_model``."""
    from ultralytics import YOLO
    from ultralytics.nn.tasks import OBBModel

    model = YOLO("yolo26n-obb.yaml")
    model.model = OBBModel("yolo26n-obb.yaml", nc=1, verbose=False)
    model.model.args, model.model.task = {"task": "obb"}, "obb"
    for name, options in EXPORTS.items():
        model.save(f"{folder}/{name}.pt")
        YOLO(f"{folder}/{name}.pt").export(format="openvino", **options)


def latency(models: str, name: str, images: str) -> None:
    from ultralytics import YOLO

    model, size = YOLO(f"{models}/{name}_openvino_model", task="obb"), EXPORTS[name]["imgsz"]
    print(median_latency(lambda image: model.predict(image, imgsz=size, verbose=False)[0].obb.xywhr, images))


def sliced(models: str, image: str, out: str) -> None:
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    path = f"{models}/square_openvino_model"
    model = AutoDetectionModel.from_pretrained("ultralytics", model_path=path, task="obb", image_size=640, device="cpu")
    result = get_sliced_prediction(image, model, 640, 640, 0.2, 0.2, perform_standard_pred=False, verbose=0)
    Path(out).write_text(json.dumps(result.to_coco_predictions()))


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
    tasks = export, latency, sliced, train, ultralytics_split, devkit_split
    {task.__name__: task for task in tasks}[sys.argv[1]](*sys.argv[2:])
