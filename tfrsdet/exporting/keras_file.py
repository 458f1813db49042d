"""Writes a model's network as a ``.keras`` file."""

from pathlib import Path

from data_tools.files.writing import scratch_beside
from tfrsdet.model_file import Model
from tfrsdet.models.building import network_of


def write_keras(model: Model, out: Path) -> None:
    """Writes the network and its class names, whole or not at all."""
    with scratch_beside(out) as scratch:
        scratch.mkdir()
        network_of(model).save(scratch / "network.keras")  # Keras insists on the suffix.
        (scratch / "network.keras").replace(out)
