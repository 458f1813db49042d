"""Writes a model as a SavedModel that plain TensorFlow can run."""

import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

from data_tools.errors import InputError
from data_tools.files import write_text
from tfrsdet.inference import graph
from tfrsdet.models.building import network_of
from tfrsdet.models.exported import weights_module
from tfrsdet.models.stored import SAVEDMODEL_INFO, Model

_ENTRIES = {"saved_model.pb", "fingerprint.pb", "variables", "assets", SAVEDMODEL_INFO.parts[0]}


def export(model: Model, out: Path) -> None:
    """Writes the SavedModel whole or not at all. It replaces an earlier export, and nothing else."""
    out = out.resolve()
    entries = {entry.name for entry in out.iterdir()} if out.exists() else set()
    if entries and not ((out / SAVEDMODEL_INFO).is_file() and entries <= _ENTRIES):
        raise InputError(f"{out}: holds files that are not an earlier export; choose another --out")
    network = network_of(model)
    module = weights_module(network)
    module.serve = tf.function(
        lambda images: graph.serve(network, model.info, images), input_signature=[graph.IMAGES], autograph=False
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=out.parent))
    try:
        new = scratch / "new"
        tf.saved_model.save(
            module, str(new), module.serve, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        )
        write_text(new / SAVEDMODEL_INFO, model.info.model_dump_json(indent=1))
        write_text(
            (new / SAVEDMODEL_INFO).with_name("classes.txt"), "".join(f"{name}\n" for name in model.info.classes)
        )
        if out.exists():
            out.rename(scratch / "old")
        new.rename(out)
    except tf.errors.OpError as error:
        raise OSError(f"{out}: cannot be written ({error.message})") from None
    finally:
        shutil.rmtree(scratch)
