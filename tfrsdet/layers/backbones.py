"""Backbones. Each turns RGB images into the feature maps C2 to C5, at strides 4 to 32."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfrsdet.layers.blocks import Block, Chain, Conv

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)
DARKNET_LEAK = 0.1


class ImageNetConv(Conv):
    """A convolution that knows what timm's checkpoint calls it and its batch norm."""

    def __init__(self, timm_conv: str, timm_norm: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, name=timm_conv.replace(".", "_"), **kwargs)
        self.timm_conv, self.timm_norm = timm_conv, timm_norm


class Residual(Block):
    """``branch(x) + x``, where ``x`` may pass through a projection and the sum through a ReLU."""

    def __init__(self, branch: Sequence[Conv], projection: Conv | None, relu: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.branch = Chain(branch, name="branch")
        self.projection, self.relu = projection, relu

    def call(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        shortcut = features if self.projection is None else self.projection(features, training=training)
        total = self.branch(features, training=training) + shortcut
        return tf.nn.relu(total) if self.relu else total


class StemPool(keras.layers.Layer):
    """ResNet's 3 x 3 max pool. Padding with zeros is exact, because it follows a ReLU."""

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return tf.nn.max_pool2d(tf.pad(features, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")


class HalvingPool(keras.layers.Layer):
    """Darknet's 2 x 2 max pool."""

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return tf.nn.max_pool2d(features, 2, 2, "SAME")


class Backbone(Block):
    """A stem and four stages. Takes [batch, height, width, 3] RGB from 0 to 255."""

    def __init__(self, architecture: str, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.architecture = architecture
        stages = ARCHITECTURES[architecture].stages()
        self.stages = [Chain(layers, name=f"stage{index}") for index, layers in enumerate(stages)]

    def call(self, images: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        features = (tf.cast(images, tf.float32) - IMAGENET_MEAN) * (1 / tf.constant(IMAGENET_DEVIATION))
        outputs = []
        for stage in self.stages:
            features = stage(features, training=training)
            outputs.append(features)
        return outputs[1:]

    def convolutions(self) -> list[Conv]:
        """Every layer that has weights."""
        return [convolution for stage in self.stages for convolution in _convolutions_in(stage)]

    def freeze(self, stages: int, norm: bool) -> None:
        """Stops training the first ``stages``, of which the stem is one, and all batch norm if ``norm``."""
        for stage in self.stages[:stages]:
            stage.trainable = False
        for convolution in self.convolutions() if norm else ():
            convolution.freeze_norm()


def _convolutions_in(layer: keras.layers.Layer | None) -> list[Conv]:
    if isinstance(layer, Chain):
        return [convolution for link in layer.links for convolution in _convolutions_in(link)]
    if isinstance(layer, Residual):
        return _convolutions_in(layer.branch) + _convolutions_in(layer.projection)
    return [layer] if isinstance(layer, Conv) else []


def _resnet(depths: Sequence[int], bottleneck: bool) -> Iterator[list[keras.layers.Layer]]:
    yield [ImageNetConv("conv1", "bn1", 64, 7, 2), StemPool(name="pool")]
    for stage, depth in enumerate(depths):
        yield [_resnet_block(stage, index, bottleneck) for index in range(depth)]


def _resnet_block(stage: int, index: int, bottleneck: bool) -> Residual:
    prefix, width = f"layer{stage + 1}.{index}", 64 << stage
    stride = 2 if stage > 0 and index == 0 else 1
    shapes = (
        [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else [(width, 3, stride), (width, 3, 1)]
    )
    branch = [
        ImageNetConv(f"{prefix}.conv{n}", f"{prefix}.bn{n}", *shape, relu=n < len(shapes))
        for n, shape in enumerate(shapes, 1)
    ]
    projection = None
    if index == 0 and (bottleneck or stride > 1):
        names = f"{prefix}.downsample.0", f"{prefix}.downsample.1"
        projection = ImageNetConv(*names, shapes[-1][0], 1, stride, relu=False)
    return Residual(branch, projection, relu=True, name=f"block{index}")


# MobileNetV4's universal inverted bottlenecks: (first depthwise size, expanded width, middle depthwise size).
_MOBILE_STAGES = {
    96: [(5, 192, 5), (0, 192, 3), (0, 192, 3), (0, 192, 3), (0, 192, 3), (3, 384, 0)],
    128: [(3, 576, 3), (5, 512, 5), (0, 512, 5), (0, 384, 5), (0, 512, 3), (0, 512, 3)],
}


def _mobilenetv4_small() -> Iterator[list[keras.layers.Layer]]:
    yield [ImageNetConv("conv_stem", "bn1", 32, 3, 2)]
    for stage, shapes in enumerate([[(32, 3, 2), (32, 1, 1)], [(96, 3, 2), (64, 1, 1)]]):
        yield [
            ImageNetConv(f"blocks.{stage}.{index}.conv", f"blocks.{stage}.{index}.bn1", *shape)
            for index, shape in enumerate(shapes)
        ]
    for stage, (width, blocks) in enumerate(_MOBILE_STAGES.items(), 2):
        yield [_inverted_bottleneck(stage, index, width, *block) for index, block in enumerate(blocks)]


def _inverted_bottleneck(stage: int, index: int, width: int, first: int, expanded: int, middle: int) -> Block:
    def conv(part: str, *shape: int | None, relu: bool = True) -> ImageNetConv:
        prefix = f"blocks.{stage}.{index}.{part}"
        return ImageNetConv(f"{prefix}.conv", f"{prefix}.bn", *shape, relu=relu)

    branch = [conv("dw_start", None, first, relu=False)] if first else []
    branch.append(conv("pw_exp", expanded))
    if middle:
        branch.append(conv("dw_mid", None, middle, 1 if index else 2))
    branch.append(conv("pw_proj", width, relu=False))
    name = f"block{index}"
    return Residual(branch, None, relu=False, name=name) if index else Chain(branch, name=name)


def _darknet19() -> Iterator[list[keras.layers.Layer]]:
    """Its 18 convolutions before the classifier: in each stage, 3 x 3 ones alternate with 1 x 1 ones half as wide."""

    def stage(width: int, depth: int) -> list[keras.layers.Layer]:
        shapes = [(width // 2, 1) if index % 2 else (width, 3) for index in range(depth)]
        return [Conv(*shape, leak=DARKNET_LEAK, name=f"conv{width}_{index}") for index, shape in enumerate(shapes)]

    yield [*stage(32, 1), HalvingPool(), *stage(64, 1)]
    for width, depth in ((128, 3), (256, 3), (512, 5), (1024, 5)):
        yield [HalvingPool(), *stage(width, depth)]


class Architecture(NamedTuple):
    """A backbone's layers, and the Hugging Face repository of its ImageNet weights, if there are any."""

    stages: Callable[[], Iterator[list[keras.layers.Layer]]]
    repository: str | None


ARCHITECTURES = {
    "resnet50": Architecture(lambda: _resnet((3, 4, 6, 3), bottleneck=True), "timm/resnet50.tv_in1k"),
    "resnet18": Architecture(lambda: _resnet((2, 2, 2, 2), bottleneck=False), "timm/resnet18.tv_in1k"),
    "mobilenetv4_small": Architecture(_mobilenetv4_small, "timm/mobilenetv4_conv_small.e2400_r224_in1k"),
    "darknet19": Architecture(_darknet19, None),
}
