"""Drawn scenes of ships, planes and vehicles, for the demo and the tests."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from data_tools.boxes import Floats, Pixels, axes, to_polygons
from data_tools.dataset import Scene
from data_tools.drawing import fill_polygon
from data_tools.files.writing import write_bytes
from data_tools.formats.dota import write_labels

PIXELS_PER_OBJECT = 7000

# Outlines in units of a box's sides. Each is one half, which is mirrored about the long axis.
_Half = list[tuple[float, float]]


class _Kind(NamedTuple):
    lengths: tuple[float, float]
    aspects: tuple[float, float]
    body: _Half
    detail: _Half


_KINDS = {
    "ship": _Kind((40, 80), (3.5, 5), [(-0.5, 0.4), (-0.4, 0.5), (0.2, 0.5), (0.5, 0)], [(-0.35, 0.3), (-0.1, 0.3)]),
    "plane": _Kind(
        (32, 52),
        (1.15, 1.35),
        [(-0.5, 0.2), (-0.35, 0.07), (-0.08, 0.07), (-0.2, 0.5), (-0.08, 0.5), (0.2, 0.07), (0.4, 0.07), (0.5, 0)],
        [(0.3, 0.04), (0.38, 0.04)],
    ),
    "vehicle": _Kind((20, 30), (1.9, 2.4), [(-0.5, 0.5), (0.5, 0.5)], [(0.1, 0.38), (0.28, 0.38)]),
}
CLASSES = tuple(_KINDS)


def draw_scene(seed: int, width: int, height: int) -> tuple[Pixels, Scene]:
    """An RGB image and its exact labels. Objects lie wholly inside it and do not touch."""
    random = np.random.default_rng(seed)
    canvas = _ground(random, width, height)
    boxes: list[Floats] = []
    names, taken = [], [shapely.box(0, 0, width, height).exterior]
    wanted = max(2, width * height // PIXELS_PER_OBJECT)
    for _ in range(10 * wanted):
        name = CLASSES[random.integers(len(CLASSES))]
        length = random.uniform(*_KINDS[name].lengths)
        sides = length, length / random.uniform(*_KINDS[name].aspects)
        box = np.array([*random.uniform(0, [width, height]), *sides, random.uniform(-180, 180)])
        outline = shapely.Polygon(to_polygons(box)[0])
        if len(boxes) < wanted and not shapely.dwithin(outline, taken, 3).any():
            _draw_object(canvas, box, _KINDS[name], random.uniform(150, 255, 3))
            boxes.append(box)
            names.append(name)
            taken.append(outline)
    return _finished(canvas, random, seed, np.array(boxes), names)


def draw_car_park(seed: int, side: int) -> tuple[Pixels, Scene]:
    """Rows of vehicles of one size, parked at one angle with gaps from a tenth of their width to twice it."""
    random = np.random.default_rng(seed)
    canvas = _ground(random, side, side)
    length, gap = (np.exp(random.uniform(*np.log(limits))) for limits in ((8, 24), (0.1, 2)))
    sides, angle = np.array([length, length / 2.2]), random.uniform(-90, 90)
    steps = [np.arange(-side, side, pitch) + random.uniform(0, pitch) for pitch in sides + gap * sides[1]]
    spaces = np.stack(np.meshgrid(*steps), -1).reshape(-1, 2)
    spaces = spaces[(np.abs(spaces) < side * random.uniform(0.2, 0.45, 2)).all(1) & (random.random(len(spaces)) < 0.85)]
    centres = spaces @ axes(np.array([[0, 0, 0, 0, angle]]))[0] + side / 2
    boxes = np.array([[*centre, *sides, angle + 180 * random.integers(2)] for centre in centres]).reshape(-1, 5)
    boxes = boxes[(np.abs(to_polygons(boxes) - side / 2) < side / 2).all((1, 2))]
    for box in boxes:
        _draw_object(canvas, box, _KINDS["vehicle"], random.uniform(130, 255, 3))
    return _finished(canvas, random, seed, boxes, ["vehicle"] * len(boxes))


def write_scenes(folder: Path, splits: Mapping[str, range], width: int, height: int) -> None:
    """Draws a scene for each seed of each split, in DOTA's layout."""
    for split, seeds in splits.items():
        for seed in seeds:
            write_scene(folder / split, *draw_scene(seed, width, height))


def write_scene(folder: Path, pixels: Pixels, scene: Scene) -> None:
    """Adds an image and its labels to a folder in DOTA's layout."""
    image = folder / "images" / f"{scene.name}.png"
    if not image.exists():  # Rewriting it would make it a changed scene to convert.
        write_bytes(image, cv2.imencode(".png", pixels[..., ::-1])[1].tobytes())
    write_labels(folder / "labelTxt" / f"{scene.name}.txt", scene)


def _finished(
    canvas: Pixels, random: np.random.Generator, seed: int, boxes: Floats, names: list[str]
) -> tuple[Pixels, Scene]:
    pixels = np.clip(canvas + random.normal(0, 4, canvas.shape), 0, 255).astype(np.uint8)
    return pixels, Scene(f"scene{seed:04}", "", None, to_polygons(boxes), tuple(names), np.zeros(len(names), bool))


def _ground(random: np.random.Generator, width: int, height: int) -> Pixels:
    patches = random.uniform((20, 45, 40), (105, 125, 120), (height // 64 + 2, width // 64 + 2, 3)).astype(np.uint8)
    canvas = np.asarray(cv2.resize(patches, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)
    for _ in range(1 + (width + height) // 400):
        road = [
            *random.uniform(0, [width, height]),
            2 * (width + height),
            random.uniform(3, 12),
            random.uniform(0, 180),
        ]
        fill_polygon(canvas, to_polygons(road)[0], np.full(3, random.uniform(70, 140)))
    return canvas


def _draw_object(canvas: Pixels, box: Floats, kind: _Kind, colour: Floats) -> None:
    for half, shade in ((kind.body, 1.0), (kind.detail, 0.35)):
        outline = np.vstack([half, np.multiply(half[::-1], [1, -1])])
        fill_polygon(canvas, (outline * box[2:4]) @ axes(box[None])[0] + box[:2], colour * shade)
