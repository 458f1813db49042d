"""Writes a model as a SavedModel that plain TensorFlow can run."""

import shutil
from pathlib import Path

import tensorflow as tf

from data_tools.errors import InputError
from data_tools.files.writing import clear_scratch, scratch_beside, write_text
from tfrsdet.exporting.serving import serving_module
from tfrsdet.model_file import SAVEDMODEL_INFO, Model

_CLASSES = SAVEDMODEL_INFO.with_name("classes.txt")
_VARIABLES = "variables/variables.index", "variables/variables.data-00000-of-00001"
_FILES = {SAVEDMODEL_INFO, _CLASSES, *map(Path, ("saved_model.pb", "fingerprint.pb", *_VARIABLES))}


def write_saved_model(model: Model, out: Path) -> None:
    """Writes the SavedModel whole or not at all. It replaces an earlier export, and nothing else."""
    out = out.resolve()
    earlier = out.with_name(f"{out.name}.replaced-by-tfrsdet")
    if earlier.exists() and not out.exists():
        earlier.rename(out)
    shutil.rmtree(earlier, ignore_errors=True)
    _check_replaceable(out)
    clear_scratch(out.parent, out.name)
    with scratch_beside(out) as scratch:
        new = scratch / "new"
        try:
            _save(model, new)
        except tf.errors.OpError as error:
            reason = error.message.rpartition("; ")[2].partition(" [")[0]
            raise OSError(f"{out}: cannot be written ({reason})") from None
        write_text(new / SAVEDMODEL_INFO, model.info.model_dump_json(indent=1))
        write_text(new / _CLASSES, "".join(f"{name}\n" for name in model.info.classes))
        # No one step replaces a folder. Should the process die between these two, the earlier export is in full view.
        if out.exists():
            out.rename(earlier)
        new.rename(out)
    shutil.rmtree(earlier, ignore_errors=True)


def _save(model: Model, folder: Path) -> None:
    module = serving_module(model)
    tf.saved_model.save(
        module, str(folder), module.serve, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )


def _check_replaceable(folder: Path) -> None:
    files = {file.relative_to(folder) for file in folder.rglob("*") if not file.is_dir()}
    if folder.is_file() or (files and not (SAVEDMODEL_INFO in files and files <= _FILES)):
        raise InputError(f"{folder}: holds files that are not an earlier export; choose another --out")
