"""Runs an exported model as a user without tfrsdet would: RUNTIME MODEL IMAGES.npz OUT.npz."""

import json
import os
import sys
import zipfile
from pathlib import Path

import numpy as np


def saved_model(path):
    import tensorflow as tf

    loaded = tf.saved_model.load(path)
    classes = Path(path, "assets.extra", "classes.txt").read_text("utf-8").splitlines()
    return classes, lambda images: loaded.signatures["serving_default"](images=images)


def onnx_runtime(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    return classes, lambda images: dict(zip(names, session.run(None, {"images": images}), strict=True))


def open_vino(path, settings=(("INFERENCE_PRECISION_HINT", "f32"),)):
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    compiled = core.compile_model(model, "CPU", dict(settings))
    classes = json.loads(model.get_rt_info(["framework", "classes"]).astype(str))
    return classes, lambda images: {port.any_name: value for port, value in compiled(images).items()}


def lite_rt(path):
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(str(path)).get_signature_runner()
    with zipfile.ZipFile(path) as archive:
        return archive.read("classes.txt").decode().splitlines(), lambda images: run(images=images)


# Each gives the class names, and a function from images to the tensors by name.
RUNTIMES = {"tensorflow": saved_model, "onnxruntime": onnx_runtime, "openvino": open_vino, "litert": lite_rt}

if __name__ == "__main__":
    runtime, model, inputs, outputs = sys.argv[1:]
    sys.modules.update(dict.fromkeys({"tfrsdet", "data_tools", "tensorflow"} - {runtime}))
    classes, run = RUNTIMES[runtime](model)
    answers = {f"{key} {name}": value for key, images in np.load(inputs).items() for name, value in run(images).items()}
    np.savez(outputs, classes=classes, **answers)
