"""Write a model as a SavedModel that plain TensorFlow runs.

examples:
  tfrsdet export run --out savedmodel
  tfrsdet export run --out boats.safetensors    (one small float16 file instead)
"""

import argparse
import logging
from pathlib import Path

from tfrsdet.cli import arguments as shared

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=shared.MODEL_HELP)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="SAVEDMODEL", help="a folder, or a .safetensors file"
    )
    parser.add_argument(
        "--min-score", type=shared.bounded(float, 0, 1), metavar="S", help="store another default threshold for predict"
    )


def run(arguments: argparse.Namespace) -> None:
    from data_tools.errors import InputError
    from data_tools.files.writing import clear_scratch
    from data_tools.startup import start_tensorflow
    from tfrsdet.model_file import Model, load_model

    model = load_model(arguments.model)
    if arguments.min_score is not None:
        model = Model(
            model.info.model_copy(update={"min_score": arguments.min_score, "class_min_scores": {}}), model.weights
        )
    if arguments.out.suffix == ".safetensors":
        if arguments.out.exists():
            raise InputError(f"{arguments.out}: exists already; remove it, or choose another --out")
        clear_scratch(arguments.out.parent, arguments.out.name)
        model.save(arguments.out, half=True)
    else:
        start_tensorflow()
        from tfrsdet.exporting.saved_model import export

        export(model, arguments.out)
    logger.info(f"The model is in {arguments.out}")
