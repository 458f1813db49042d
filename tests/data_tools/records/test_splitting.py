from dataclasses import replace

import numpy as np
import pytest
import shapely
from rasterio.transform import from_origin

from data_tools.boxes import to_polygons
from data_tools.dataset import Dataset
from data_tools.records.sizing import suited_tiling
from data_tools.records.splitting import split
from tests.support import random_boxes, scene_of, write_raster


def scene(folder, name, boxes, classes=None, east=None):
    """300 px a side; if it is on a map, its left edge is ``east`` pixels along."""
    place = {} if east is None else {"crs": "EPSG:32631", "transform": from_origin(500_000 + east, 5_700_000, 1, 1)}
    image = write_raster(folder / f"{name}.tif", np.zeros((300, 300), np.uint8), **place)
    return replace(scene_of(boxes, classes=classes), name=name, split="", image=image)


def names(scenes, seed=0, wanted="val"):
    return {each.name for each in split(Dataset("", scenes, ("a", "b")), 0.2, seed).scenes if each.split == wanted}


def test_a_fifth_of_the_scenes_is_held_out_by_seed_but_never_a_rare_class(tmp_path):
    scenes = [scene(tmp_path, f"s{n}", random_boxes(n, 2), "ab" if n == 3 else "aa") for n in range(10)]
    draws = [names(scenes, seed) for seed in range(12)]
    assert {len(held) for held in draws} == {2}
    assert len(set(map(frozenset, draws))) > 5
    assert names(scenes[::-1]) == draws[0]
    assert not any("s3" in held for held in draws)


@pytest.mark.parametrize("kind", ["tiles", "roboflow", "overlapping"])
def test_images_of_one_ground_stay_together(tmp_path, kind):
    def member(group, copy):
        name = {"tiles": f"{group}__1__{copy}___0", "roboflow": f"{group}_jpg.rf.{copy}f"}.get(kind, f"{group}-{copy}")
        return scene(
            tmp_path, name, random_boxes(0, 2), east=5000 * group + 200 * copy if kind == "overlapping" else None
        )

    scenes = [member(group, copy) for group in range(5) for copy in range(3)]
    for seed in range(4):
        held = names(scenes, seed)
        assert (len(held), len({name[0] for name in held})) == (3, 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["one scene", "on a map", "tiles"])
def test_few_scenes_are_cut_into_blocks_that_share_no_ground(tmp_path, kind, seed):
    starts = [0] if kind == "one scene" else [0, 200, 400]
    boxes = random_boxes(seed, 120, 300, longest=50) * [(starts[-1] + 300) / 300, 1, 1, 1, 1]
    scenes = [
        scene(tmp_path, f"s__1__{x}___0" if kind == "tiles" else f"s{x}", inside - [x, 0, 0, 0, 0], None, east)
        for x in starts
        for inside, east in [(boxes[np.abs(boxes[:, 0] - x - 150) <= 180], x if kind == "on a map" else None)]
    ]
    offsets, ground, objects = dict(zip((each.name for each in scenes), starts, strict=True)), {}, {}
    for name in ("train", "val"):
        parts = [each for each in split(Dataset("", scenes, ("a",)), 0.2, seed).scenes if each.split == name]
        ground[name] = shapely.union_all([shapely.affinity.translate(p.area, offsets[p.name]) for p in parts])
        objects[name] = shapely.polygons(np.concatenate([np.add(p.polygons, [offsets[p.name], 0]) for p in parts]))
    assert ground["train"].distance(ground["val"]) > 31.9
    assert 0.1 < len(objects["val"]) / (len(objects["val"]) + len(objects["train"])) < 0.3
    for name, other in (("train", "val"), ("val", "train")):
        assert shapely.area(shapely.intersection(objects[name], ground[other])).max() < 0.01
        # Whatever shows in a block is labelled there, or it would be learnt as background.
        shown = shapely.intersection(shapely.polygons(to_polygons(boxes)), ground[name])
        assert shapely.area(shapely.difference(shown, shapely.union_all(objects[name]))).max() < 0.01


def test_a_handful_of_objects_is_all_for_training(tmp_path):
    assert names([scene(tmp_path, name, random_boxes(0, 4)) for name in "ab"], wanted="train") == {"a", "b"}


@pytest.mark.parametrize(
    ("length", "width", "image", "expected"),
    [
        (60, 20, 4000, (1, 600)),
        (60, 20, 250, (1, 256)),
        (60, 20, 640, (1, 640)),
        (60, 20, 1024, (1, 1024)),
        (60, 20, 1100, (1, 600)),
        (660, 100, 4000, (0.5, 600)),
        (500, 8, 4000, (1, 896)),
        (9, 4, 4000, (2, 600)),
        (3, 1, 100, (3, 320)),
        (220, 2, 4000, (1.5, 600)),
        (500, 4, 4000, (1, 896)),
    ],
)
def test_tiles_suit_the_objects_and_the_images(length, width, image, expected):
    source = Dataset("", [replace(scene_of([[0, 0, length, width, 0]]), split="train")], ("a",))
    assert suited_tiling(source, 600, image)[:2] == expected
