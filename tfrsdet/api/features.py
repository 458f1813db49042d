"""``tfrsdet.features``: draws what the detector's pyramid and attention respond to."""

import logging
from pathlib import Path

from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.raster.reading import Raster
from data_tools.startup import start_tensorflow
from tfrsdet.api.arguments import (
    Count,
    Factor,
    PathLike,
    checked,
)
from tfrsdet.evaluation.plots import feature_figure, to_png
from tfrsdet.inference.scaling import PredictOptions, middle_view
from tfrsdet.model_file import load_model

logger = logging.getLogger(__name__)


@checked
def features(
    image: PathLike,
    *,
    out: PathLike,
    model: PathLike = "aerial",
    bands: tuple[Count, ...] | None = None,
    scale: Factor | None = None,
) -> Path:
    """Draws the feature maps of each pyramid level, as the paper's Figure 6 does, and returns the figure's path.

    Args:
        image: The image. Of one that is larger than a tile, the middle is shown.
        out: The PNG file to write.
        model: A shipped model's name, a run, a model file or a SavedModel.
        bands: Red, green and blue, or one band for grey, counted from 1.
        scale: Scale the image by this factor. By default it is scaled as in ``tfrsdet.predict``.

    Raises:
        InputError: The image or the model cannot be used, or an option is wrong.
    """
    path = Path(out)
    if path.suffix.lower() != ".png":
        raise InputError(f"--out {path}: name a .png file")
    ledger.check([path])
    stored = load_model(model)
    if stored.info.network.kind != "rotated":
        raise InputError(f"{model}: only the rotated detector has these maps")
    with Raster(image, stored.info.framing.colouring.with_bands(bands)) as raster:
        pixels = middle_view(raster, stored.info, PredictOptions(scale=scale))
    start_tensorflow()
    from tfrsdet.models.building import network_of

    maps = network_of(stored).feature_maps(pixels[None])
    rows = {name: [level[0].numpy() for level in row] for name, row in maps.items()}
    ledger.write(path, to_png(feature_figure(pixels, rows, stored.info.network.levels)))
    logger.info(f"The figure is in {path}")
    return path.absolute()
