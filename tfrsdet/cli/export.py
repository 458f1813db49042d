"""Write a model as a SavedModel that plain TensorFlow runs.

examples:
  tfrsdet export run --out savedmodel
  tfrsdet export run --out boats.safetensors    (one small float16 file instead)
"""

import argparse
from pathlib import Path

import tfrsdet
from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=shared.MODEL_HELP)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="SAVEDMODEL", help="a folder, or a .safetensors file"
    )
    parser.add_argument(
        "--min-score", type=shared.bounded(float, 0, 1), metavar="S", help="store another default threshold for predict"
    )


def run(arguments: argparse.Namespace) -> None:
    shared.call(tfrsdet.export, arguments)
