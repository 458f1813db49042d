"""``tfrsdet.stress``: scores a model under synthetic cloud and haze."""

from typing import Literal, NamedTuple

import tfrsdet
from data_tools.startup import start_tensorflow
from tfrsdet.api.arguments import (
    Count,
    Factor,
    Names,
    NonNegative,
    PathLike,
    Paths,
    Renames,
    Share,
    TileSize,
    checked,
    names_of,
)
from tfrsdet.api.datasets import read_dataset, read_options, scenes_to_score
from tfrsdet.evaluation.scores import Scores
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.runtimes.selection import RuntimeName
from tfrsdet.inference.scaling import PredictOptions


class StressRow(NamedTuple):
    """The scores under one cover of cloud and one strength of haze."""

    cover: float
    haze: float
    scores: Scores


@checked
def stress(
    sources: Paths,
    *,
    model: PathLike | Detector,
    split: str | None = None,
    cover: tuple[Share, ...] = (0.0, 0.25, 0.5, 0.75, 1.0),
    haze: tuple[Share, ...] = (0.0,),
    runtime: RuntimeName = "auto",
    tile: TileSize | None = None,
    overlap: NonNegative | None = None,
    scale: Factor | None = None,
    bands: tuple[Count, ...] | None = None,
    flips: bool = False,
    zooms: tuple[Factor, ...] | None = None,
    step: Literal[1, 2, 4] = 1,
    format: str | None = None,
    classes: Names | None = None,
    rename: Renames = (),
    ignore: Names = (),
    images: PathLike | None = None,
    labels: str | None = None,
    level: Literal[1, 2, 3] = 1,
    class_field: str | None = None,
    area: PathLike | None = None,
) -> list[StressRow]:
    """Scores a model under each pair of a cover and a haze. The other keywords are those of ``tfrsdet.evaluate``.

    Args:
        cover: The shares of each scene to put under cloud.
        haze: The shares of the light for haze to replace.

    Raises:
        InputError: The labels, images or model cannot be used, or an option is wrong.
    """
    detector = model if isinstance(model, Detector) else tfrsdet.load(model, runtime)
    options = read_options(format, images, labels, level, class_field, area, rename, ignore)
    dataset = scenes_to_score(read_dataset(sources, options, names_of(classes)), options, split, detector.info)
    search = PredictOptions.of(
        tile=tile, overlap=overlap, scale=scale, bands=bands, flips=flips, zooms=zooms, step=step
    )
    start_tensorflow()
    from tfrsdet.studies.stress import under_weather

    return [
        StressRow(share, strength, under_weather(dataset, detector, search, share, strength))
        for strength in haze
        for share in cover
    ]
