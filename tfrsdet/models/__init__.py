"""The families of models. Each owns its network, its loss and its decoding. Importing this registers them in Keras."""

from tfrsdet.models.building import network_of, new_network

__all__ = ["network_of", "new_network"]
