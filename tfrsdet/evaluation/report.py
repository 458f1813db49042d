"""One self-contained HTML page about a model's results."""

import base64
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import cv2
import jinja2
import numpy as np

from data_tools.dataset import labels_among
from data_tools.detections import Detections
from data_tools.drawing import draw_outlines
from data_tools.errors import InputError
from data_tools.raster.input_spec import BandSelection
from data_tools.raster.reading import Raster
from tfrsdet.evaluation import plots
from tfrsdet.evaluation.mistakes import Cause, FalseAlarm, Miss, Mistakes, pixel_rates
from tfrsdet.evaluation.results import Results
from tfrsdet.evaluation.scores import Scores, curves

# How many false alarms are pictured, and how many misses of each cause.
FALSE_ALARMS_SHOWN, MISSES_SHOWN = 12, 6
_SIDE, _LEAST_CONTEXT = 280, 96
_LABELLED, _DETECTED, _FAULT = (0, 255, 80), (0, 220, 255), (255, 60, 60)


class _Shown(NamedTuple):
    """A case on the page. Its picture is empty if the image is missing or unreadable."""

    picture: str
    name: str
    scene: str
    case: Miss | FalseAlarm


def render_report(title: str, results: Results, scores: Scores, mistakes: Mistakes, colouring: BandSelection) -> str:
    """The page. It has no script and loads nothing; names are escaped."""
    source = (resources.files(__package__) / "report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)

    def shown(cases: Sequence[Miss | FalseAlarm]) -> list[_Shown]:
        return [
            _Shown(
                _picture(case, results, mistakes, colouring),
                mistakes.classes[case.label],
                results.scenes[case.scene].name,
                case,
            )
            for case in cases
        ]

    each_curve = curves(results.scenes, results.found, results.classes).items()
    errors = mistakes.angle_errors
    page: str = template.render(
        title=title,
        results=results,
        scores=scores,
        mistakes=mistakes,
        rates=mistakes.rates(),
        pixels={} if results.pixels is None else pixel_rates(results.pixels, mistakes.classes),
        curves={
            name: _uri(plots.to_png(plots.curve_figure(each, mistakes.thresholds[name]))) for name, each in each_curve
        },
        angles=len(errors) and (_uri(plots.to_png(plots.angle_figure(errors))), *np.percentile(errors, [50, 95])),
        causes=mistakes.causes(),
        misses={
            cause: shown([miss for miss in mistakes.misses if miss.cause is cause][:MISSES_SHOWN]) for cause in Cause
        },
        false_alarms=shown(mistakes.false_alarms[:FALSE_ALARMS_SHOWN]),
    )
    return page


def _picture(case: Miss | FalseAlarm, results: Results, mistakes: Mistakes, colouring: BandSelection) -> str:
    scene = results.scenes[case.scene]
    if scene.image is None:
        return ""
    try:
        with Raster(scene.image, colouring, scene.cutout) as raster:
            sides = np.minimum(max(1.6 * np.ptp(case.polygon, 0).max(), _LEAST_CONTEXT), raster.size)
            corner = np.clip(case.polygon.mean(0) - sides / 2, 0, raster.size - sides)
            zoom = _SIDE / sides.max()
            width, height = np.maximum(np.rint(sides * zoom), 1).astype(int).tolist()
            canvas = raster.part(np.concatenate([corner, corner + sides]), (width, height))
    except InputError:
        return ""
    found = results.found.get(case.scene, Detections.joined([], ()))
    # A class that is not scored has the label -1, and so a threshold that no box reaches.
    least_scores = np.array([*mistakes.thresholds.values(), np.inf])[labels_among(found.classes, mistakes.classes)]
    for polygons, colour, weight in (
        (scene.polygons, _LABELLED, 1),
        (found.polygons[found.scores >= least_scores[found.labels]], _DETECTED, 1),
        (case.polygon[None], _FAULT, 2),
    ):
        draw_outlines(canvas, (polygons - corner) * zoom, colour, weight)
    return _uri(cv2.imencode(".jpg", canvas[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 88))[1].tobytes(), "jpeg")


def _uri(image: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
