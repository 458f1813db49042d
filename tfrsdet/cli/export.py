"""Write a model for another runtime: TensorFlow, ONNX Runtime, OpenVINO, LiteRT or Keras.

examples:
  tfrsdet export run --out savedmodel
  tfrsdet export run --out boats.onnx
  tfrsdet export run --out boats.tflite --size 640x512
  tfrsdet export run --out boats.keras          (the network alone)
  tfrsdet export run --out boats.safetensors    (one small float16 file for tfrsdet)
"""

import argparse
from pathlib import Path

import tfrsdet
from data_tools.limits import LARGEST_TILE
from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=shared.MODEL_HELP)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="PATH",
        help="a folder for a SavedModel, or a .onnx, .tflite, .keras or .safetensors file",
    )
    parser.add_argument("--size", type=_size, metavar="WxH", help="of a .tflite file's input; one number for a square")
    parser.add_argument(
        "--min-score", type=shared.bounded(float, 0, 1), metavar="S", help="store another default threshold for predict"
    )


def run(arguments: argparse.Namespace) -> None:
    shared.call(tfrsdet.export, arguments)


def _size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and (height or width).isdecimal()):
        raise argparse.ArgumentTypeError(f"must be like 640 or 640x512, not {text}")
    side = shared.bounded(int, 64, LARGEST_TILE)
    return side(width), side(height or width)
