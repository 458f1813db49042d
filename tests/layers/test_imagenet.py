"""ImageNet weights by value: a file in timm's layout gives what the published networks compute from it."""

import http.client

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from data_tools.errors import InputError
from tfrsdet.layers import imagenet
from tfrsdet.layers.backbones import Backbone
from tfrsdet.layers.imagenet import load_imagenet


class Checkpoint(dict):
    """PyTorch's layers in NumPy, on [channels, height, width]. Each draws its weights when it is first called."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def conv(self, features, name, norm, filters, size, stride=1):
        """With batch norm. Without ``filters`` it is depthwise."""
        shape = (filters, len(features), size, size) if filters else (len(features), 1, size, size)
        deviation = np.float32(np.prod(shape[1:]) ** -0.5)
        kernel = self.drawn(f"{name}.weight", lambda: self.random.standard_normal(shape, np.float32) * deviation)
        windows = windows_of(features, size, stride)
        if filters:
            summed = np.tensordot(kernel, windows, [(1, 2, 3), (0, 3, 4)])
        else:
            summed = np.einsum("cij,cyxij->cyx", kernel[:, 0], windows)
        scale, variance, shift, mean = (
            self.drawn(f"{norm}.{part}", lambda limits=limits: self.random.uniform(*limits, len(kernel)))[:, None, None]
            for part, limits in [
                *(("weight", (0.7, 1.5)), ("running_var", (0.5, 1.5))),
                *(("bias", (-0.2, 0.3)), ("running_mean", (-0.2, 0.2))),
            ]
        )
        return (summed - mean) / np.sqrt(variance + 1e-5) * scale + shift

    def drawn(self, name, draw):
        if name not in self:
            self[name] = draw().astype(np.float32)
        return self[name]


def windows_of(features, size, stride, beyond=0.0):
    padded = np.pad(features, [(0, 0), *[(size // 2,) * 2] * 2], constant_values=beyond)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def relu(features):
    return np.maximum(features, 0)


def resnet(weights, features, depths, bottleneck):
    """As torchvision defines it."""
    features = windows_of(relu(weights.conv(features, "conv1", "bn1", 64, 7, 2)), 3, 2, -np.inf).max((3, 4))
    for stage, (depth, width) in enumerate(zip(depths, (64, 128, 256, 512), strict=True), 1):
        for block in range(depth):
            name, stride, branch = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1, features
            layers = [(width, 1, 1)] * bottleneck + [(width, 3, stride), (4 * width, 1) if bottleneck else (width, 3)]
            for number, layer in enumerate(layers, 1):
                branch = weights.conv(relu(branch), f"{name}.conv{number}", f"{name}.bn{number}", *layer)
            if branch.shape != features.shape or stride > 1:
                features = weights.conv(
                    features, f"{name}.downsample.0", f"{name}.downsample.1", len(branch), 1, stride
                )
            features = relu(branch + features)
        yield features


def mobilenetv4_small(weights, features):
    """As timm defines it. A bottleneck is (first kernel, middle kernel, expansion)."""
    features = relu(weights.conv(features, "conv_stem", "bn1", 32, 3, 2))
    for stage, layers in enumerate([[(32, 3, 2), (32, 1)], [(96, 3, 2), (64, 1)]]):
        for block, layer in enumerate(layers):
            name = f"blocks.{stage}.{block}"
            features = relu(weights.conv(features, f"{name}.conv", f"{name}.bn1", *layer))
        yield features
    for stage, width, blocks in [
        (2, 96, [(5, 5, 3), *[(0, 3, 2)] * 4, (3, 0, 4)]),
        (3, 128, [(3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), *[(0, 3, 4)] * 2]),
    ]:
        for block, (first, middle, expansion) in enumerate(blocks):

            def conv(inputs, part, *layer, name=f"blocks.{stage}.{block}"):
                return weights.conv(inputs, f"{name}.{part}.conv", f"{name}.{part}.bn", *layer)

            branch = conv(features, "dw_start", None, first) if first else features
            branch = relu(conv(branch, "pw_exp", expansion * len(features), 1))
            branch = relu(conv(branch, "dw_mid", None, middle, 1 if block else 2)) if middle else branch
            features = conv(branch, "pw_proj", width, 1) + (features if block else 0)
        yield features


PUBLISHED = {
    "resnet18": lambda *given: resnet(*given, (2, 2, 2, 2), False),
    "resnet50": lambda *given: resnet(*given, (3, 4, 6, 3), True),
    "mobilenetv4_small": mobilenetv4_small,
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_loaded_backbone_computes_what_the_published_network_does(tmp_path, name):
    image, weights = np.random.default_rng(1).integers(0, 256, (40, 70, 3), np.uint8), Checkpoint()
    normalised = ((image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).astype(np.float32)
    expected = list(PUBLISHED[name](weights, normalised.transpose(2, 0, 1)))
    safetensors.numpy.save_file(dict(weights), tmp_path / "model.safetensors")
    backbone = Backbone(name)
    backbone(image[None])
    load_imagenet(backbone, tmp_path / "model.safetensors")
    for ours, theirs in zip(backbone(image[None]), expected, strict=True):
        np.testing.assert_allclose(ours[0], theirs.transpose(1, 2, 0), atol=1e-4 * np.abs(theirs).max())


def test_a_file_of_other_weights_is_named(tmp_path):
    backbone = Backbone("mobilenetv4_small")
    backbone(tf.zeros([1, 32, 32, 3]))
    safetensors.numpy.save_file({"other": np.zeros(3)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=r"other\.safetensors: cannot be read as the weights of timm/mobilenetv4"):
        load_imagenet(backbone, tmp_path / "other.safetensors")


def test_a_download_that_is_cut_short_gives_a_message(monkeypatch):
    def cut_short(*_):
        raise http.client.IncompleteRead(b"", 100)

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", cut_short)
    with pytest.raises(InputError, match=r"cannot download .*IncompleteRead"):
        imagenet._download("timm/any")
