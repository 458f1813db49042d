"""Loads timm's ImageNet weights into a backbone, without PyTorch."""

from pathlib import Path

import huggingface_hub
import safetensors
import safetensors.numpy

from data_tools.errors import InputError
from tfrsdet.layers.backbones import ARCHITECTURES, Backbone

WEIGHTS_FILE = "model.safetensors"


def load_imagenet(backbone: Backbone, path: Path | None = None) -> None:
    """Reads timm's ``model.safetensors`` from ``path`` or else from the Hugging Face cache, downloading it once."""
    repository = ARCHITECTURES[backbone.architecture].repository
    if repository is None:
        raise InputError(
            f"{backbone.architecture} has no ImageNet weights: use --set train.pretrained=false, or --from"
        )
    path = path or _download(repository)
    try:
        tensors = safetensors.numpy.load_file(path)
        for layer in backbone.convolutions():
            axes = (2, 3, 1, 0) if layer.filters else (2, 3, 0, 1)
            layer.kernel.assign(tensors[f"{layer.timm_conv}.weight"].transpose(axes))
            layer.gamma.assign(tensors[f"{layer.timm_norm}.weight"])
            layer.bias.assign(tensors[f"{layer.timm_norm}.bias"])
            layer.mean.assign(tensors[f"{layer.timm_norm}.running_mean"])
            layer.variance.assign(tensors[f"{layer.timm_norm}.running_var"])
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as the weights of {repository} ({error})") from None


def _download(repository: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # A download that is cut short fails with an error of the hub's HTTP library.
        raise InputError(
            f"cannot download {repository} from huggingface.co ({type(error).__name__}). Fetch its {WEIGHTS_FILE} and "
            "pass --set train.pretrained=FILE, or start from random weights with --set train.pretrained=false"
        ) from None
