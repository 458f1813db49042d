"""Networks from settings and from stored models."""

import keras
import numpy as np

from data_tools.errors import InputError
from data_tools.scenes import class_key
from tfrsdet.models.rotated import RotatedDetector
from tfrsdet.models.stored import Model
from tfrsdet.settings import NetworkSettings


def new_network(settings: NetworkSettings, classes: int, precision: str = "float32") -> RotatedDetector:
    """A network with random weights. Keras's global precision policy is left as it was."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        return RotatedDetector(settings, classes)
    finally:
        keras.config.set_dtype_policy(previous)


def network_of(model: Model, precision: str = "float32") -> RotatedDetector:
    """A stored model's network."""
    network = new_network(model.info.network, len(model.info.classes), precision)
    if transfer(model, network, model.info.classes) != len(network.weights):
        raise InputError("the model is damaged: its weights do not fit the network that it describes")
    return network


def transfer(model: Model, network: RotatedDetector, classes: tuple[str, ...]) -> int:
    """Copies each of a model's weights that fits the network, and returns their number.

    The class layer is copied class by class, by name, so a new class starts afresh and a known one keeps its place.
    """
    old_keys, new_keys = ([class_key(name) for name in names] for names in (model.info.classes, classes))
    by_class = {weight.path for weight in network.class_output.weights}
    copied = 0
    for weight in network.weights:
        stored = model.weights.get(weight.path)
        if stored is None:
            continue
        value = stored.astype(np.float32)
        if weight.path in by_class and old_keys != new_keys:
            old = value.reshape(*value.shape[:-1], -1, len(old_keys))
            new = weight.numpy().reshape(*weight.shape[:-1], -1, len(new_keys))
            if old.shape[:-1] != new.shape[:-1]:
                continue
            for key in set(old_keys) & set(new_keys):
                new[..., new_keys.index(key)] = old[..., old_keys.index(key)]
            value = new.reshape(weight.shape)
        if value.shape == tuple(weight.shape):
            weight.assign(value)
            copied += 1
    return copied
