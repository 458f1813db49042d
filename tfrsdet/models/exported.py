"""How a network's weights are kept inside a SavedModel."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from numpy.typing import NDArray

from data_tools.errors import InputError

_KEY_PREFIX, _KEY_SUFFIX = "weights/", "/.ATTRIBUTES/VARIABLE_VALUE"


def weights_module(network: keras.Model) -> tf.Module:
    """A module to save. Tracking the bare variables, rather than the Keras layers, stores each weight once."""
    module = tf.Module()
    module.weights = {weight.path.replace("/", "-"): weight.value for weight in network.weights}
    return module


def read_exported_weights(folder: Path) -> dict[str, NDArray[Any]]:
    """A SavedModel's weights by path, read as data: its graph is not loaded."""
    try:
        reader = tf.train.load_checkpoint(str(folder / "variables" / "variables"))
        return {
            key.removeprefix(_KEY_PREFIX).removesuffix(_KEY_SUFFIX).replace("-", "/"): reader.get_tensor(key)
            for key in reader.get_variable_to_shape_map()
            if key.startswith(_KEY_PREFIX)
        }
    except tf.errors.OpError, ValueError, IndexError:
        raise InputError(f"{folder}: the SavedModel's variables are missing or damaged") from None
