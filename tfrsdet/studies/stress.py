"""Figure 10 as a measurement: AP under synthetic cloud and haze."""

from contextlib import ExitStack

import tensorflow as tf

from data_tools.dataset import Dataset
from data_tools.errors import InputError
from data_tools.raster.reading import Raster
from tfrsdet.evaluation.from_model import model_results
from tfrsdet.evaluation.scores import Scores
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.scaling import PredictOptions
from tfrsdet.training.weather import overcast

MOST_PIXELS = 100_000_000


def under_weather(dataset: Dataset, detector: Detector, search: PredictOptions, cover: float, haze: float) -> Scores:
    """Each scene has a cloud of its own, which only grows with ``cover``, so that scores can be compared."""
    with ExitStack() as held:

        def veil(raster: Raster, index: int) -> Raster:
            held.close()
            if raster.size[0] * raster.size[1] > MOST_PIXELS:
                raise InputError(f"{raster.name}: the stress test takes scenes of up to {MOST_PIXELS:,} pixels")
            veiled = held.enter_context(Raster(overcast(raster.read(), cover, haze, tf.constant([index, 0])).numpy()))
            veiled.pixel_size = raster.pixel_size
            return veiled

        return model_results(dataset, detector, search, veil).scores()
