"""The network's parts, as Keras layers that also work in other models, under ``fit`` and in ``.keras`` files."""

from tfrsdet.layers.attention import CBAM, FeatureSelection, SqueezeExcitation
from tfrsdet.layers.fusion import Fusion
from tfrsdet.layers.heads import CSLHead, CSLLoss

# Keras loads only registered classes. This registers the networks, so that any import from here is enough.
import tfrsdet.models  # isort: skip  # noqa: F401

__all__ = ["CBAM", "CSLHead", "CSLLoss", "FeatureSelection", "Fusion", "SqueezeExcitation"]
