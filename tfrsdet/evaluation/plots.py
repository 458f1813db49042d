"""Figures, on Matplotlib."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from data_tools.boxes import Floats, Ints, Pixels
from tfrsdet.evaluation.scores import Curve

_BLUE, _ORANGE = "#1f6fb5", "#d95f02"
_MOST_POINTS = 500
_LARGEST_ERROR = 20


def to_png(figure: Figure) -> bytes:
    """A figure as a PNG."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()


def curve_figure(curve: Curve, threshold: float) -> Figure:
    """One class's precision against its recall, with a dot at the threshold."""
    figure = Figure((2.2, 1.9))
    axes = figure.add_axes(
        (0.23, 0.22, 0.73, 0.74), xlim=(0, 1.02), ylim=(0, 1.04), xlabel="Recall", ylabel="Precision"
    )
    shown = np.unique(np.linspace(0, len(curve.scores) - 1, min(len(curve.scores), _MOST_POINTS)).astype(int))
    axes.plot(curve.recall[shown], curve.precision[shown], color=_BLUE)
    last = np.flatnonzero(curve.scores >= threshold)[-1:]
    axes.plot(curve.recall[last], curve.precision[last], "o", color=_ORANGE)
    axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def angle_figure(errors: Floats) -> Figure:
    """A histogram of angle errors, whose last bar holds all the large ones."""
    figure = Figure((6, 2.2), layout="constrained")
    axes = figure.add_subplot(xlabel="Error in degrees", ylabel="Objects")
    axes.hist(np.minimum(errors, _LARGEST_ERROR), np.arange(_LARGEST_ERROR + 2).tolist(), color=_BLUE, rwidth=0.9)
    ticks = range(0, _LARGEST_ERROR + 1, 5)
    axes.set_xticks(ticks, [*map(str, ticks[:-1]), f"{_LARGEST_ERROR}+"])
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def anchor_figure(sizes: Floats, anchors: Floats, nearest: Ints, mean_iou: float) -> Figure:
    """The boxes' sizes, coloured by their anchor, and the anchors' shapes."""
    figure = Figure((9, 4.5), layout="constrained")
    figure.suptitle(f"{len(anchors)} anchors for {len(sizes)} boxes: mean IoU {mean_iou:.3f}")
    spread, shapes = figure.subplots(1, 2)
    every = math.ceil(len(sizes) / 20_000)
    for index, (width, height) in enumerate(anchors):
        spread.scatter(*sizes[nearest == index][::every].T, s=4, color=f"C{index}", alpha=0.5, linewidths=0)
        label = f"{width:g} \N{MULTIPLICATION SIGN} {height:g}"
        shapes.add_patch(
            Rectangle((-width / 2, -height / 2), width, height, fill=False, color=f"C{index}", label=label)
        )
    spread.scatter(*anchors.T, marker="x", color="black")
    spread.set(xscale="log", yscale="log", xlabel="Width in pixels", ylabel="Height in pixels")
    reach = anchors.max() * 0.55
    shapes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="Pixels")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def feature_figure(image: Pixels, rows: Mapping[str, Sequence[NDArray[Any]]], levels: Sequence[int]) -> Figure:
    """Figure 6: the mean magnitude over the channels of each [height, width, channels] map. A level has one scale."""
    height = 2.4 * float(np.clip(image.shape[0] / image.shape[1], 0.3, 2)) + 0.35
    figure = Figure((2.5 * (len(levels) + 1), height * len(rows)), layout="constrained")
    panels = figure.subplots(len(rows), len(levels) + 1)
    panels[0, 0].imshow(image)
    panels[0, 0].set_title("Image")
    for column, level in enumerate(levels):
        maps = {name: np.abs(features[column]).mean(-1) for name, features in rows.items()}
        low, high = np.min(list(maps.values())), np.max(list(maps.values()))
        for panel, (name, strength) in zip(panels[:, column + 1], maps.items(), strict=True):
            panel.imshow(strength, "inferno", vmin=low, vmax=high)
            panel.set_title(f"{name}{level}, stride {2**level}")
    for panel in panels.flat:
        panel.set_axis_off()
    return figure
