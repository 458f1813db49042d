"""Draw what the detector's pyramid and attention respond to, level by level (the paper's Figure 6).

example:
  tfrsdet features harbour.jpg --model ships --out features.png
"""

import argparse
import logging
from pathlib import Path

from tfrsdet.cli import arguments as shared

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument("--model", default="aerial", help=f"{shared.MODEL_HELP} (default: aerial)")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the PNG to write")
    parser.add_argument("--bands", type=shared.listed(shared.bounded(int, 1)), metavar="R,G,B", help="counted from 1")
    parser.add_argument("--scale", type=shared.factor, metavar="F", help="scale the image by F (default: as predict)")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.errors import InputError
    from data_tools.files import ledger
    from data_tools.raster.reading import Raster
    from data_tools.startup import start_tensorflow
    from tfrsdet.inference.scaling import PredictOptions, middle_view
    from tfrsdet.model_file import load_model

    if arguments.out.suffix.lower() != ".png":
        raise InputError(f"--out {arguments.out}: name a .png file")
    ledger.check([arguments.out])
    model = load_model(arguments.model)
    if model.info.network.kind != "rotated":
        raise InputError(f"{arguments.model}: only the rotated detector has these maps")
    with Raster(arguments.image, model.info.framing.colouring.with_bands(arguments.bands)) as raster:
        image = middle_view(raster, model.info, PredictOptions(scale=arguments.scale))
    start_tensorflow()
    from tfrsdet.evaluation.plots import feature_figure, to_png
    from tfrsdet.models.building import network_of

    rows = {
        name: [level[0].numpy() for level in row] for name, row in network_of(model).feature_maps(image[None]).items()
    }
    ledger.write(arguments.out, to_png(feature_figure(image, rows, model.info.network.levels)))
    logger.info(f"The figure is in {arguments.out}")
