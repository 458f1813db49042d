"""Draw what the detector's pyramid and attention respond to, level by level (the paper's Figure 6).

example:
  tfrsdet features harbour.jpg --model ships --out features.png
"""

import argparse
from pathlib import Path

import tfrsdet
from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument("--model", default="aerial", help=f"{shared.MODEL_HELP} (default: aerial)")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the PNG to write")
    parser.add_argument("--bands", type=shared.listed(shared.bounded(int, 1)), metavar="R,G,B", help="counted from 1")
    parser.add_argument("--scale", type=shared.factor, metavar="F", help="scale the image by F (default: as predict)")


def run(arguments: argparse.Namespace) -> None:
    shared.call(tfrsdet.features, arguments)
