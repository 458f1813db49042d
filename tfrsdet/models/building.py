"""Networks from settings and from stored models."""

import keras
import numpy as np

from data_tools.dataset import class_key
from data_tools.errors import InputError
from tfrsdet.model_file import Model, StoredSettings
from tfrsdet.models.mixed import BOX_DETECTORS, Mixed
from tfrsdet.models.network import Network
from tfrsdet.models.scanning.network import Scanner

NETWORKS: dict[str, type[Network]] = {**BOX_DETECTORS, "scan": Scanner, "mixed": Mixed}


def new_network(settings: StoredSettings, classes: int, precision: str = "float32") -> Network:
    """A network with random weights. Keras's global precision policy is left as it was."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        return NETWORKS[settings.kind](settings, classes, "detector")
    finally:
        keras.config.set_dtype_policy(previous)


def network_of(model: Model) -> Network:
    """A stored model's network."""
    network = new_network(model.info.network, len(model.info.classes))
    network.class_names = model.info.classes
    if transfer(model, network, model.info.classes) != len(network.weights):
        raise InputError("the model is damaged: its weights do not fit the network that it describes")
    return network


def transfer(model: Model, network: Network, classes: tuple[str, ...]) -> int:
    """Copies each of a model's weights that fits the network, and returns their number.

    The class layer is copied class by class, by name, so a new class starts afresh and a known one keeps its place.
    """
    old_keys, new_keys = ([class_key(name) for name in names] for names in (model.info.classes, classes))
    leads = {weight.path: lead for weight, lead in network.class_weights()}
    copied = 0
    for weight in network.weights:
        stored = model.weights.get(weight.path)
        if stored is None:
            continue
        value = stored.astype(np.float32)
        if weight.path in leads and old_keys != new_keys:
            old_entries, new_entries = ([*range(leads[weight.path]), *keys] for keys in (old_keys, new_keys))
            if value.shape[-1] % len(old_entries):
                continue
            old = value.reshape(*value.shape[:-1], -1, len(old_entries))
            new = weight.numpy().reshape(*weight.shape[:-1], -1, len(new_entries))
            if old.shape[:-1] != new.shape[:-1]:
                continue
            for entry in set(old_entries) & set(new_entries):
                new[..., new_entries.index(entry)] = old[..., old_entries.index(entry)]
            value = new.reshape(weight.shape)
        if value.shape == tuple(weight.shape):
            weight.assign(value)
            copied += 1
    return copied
