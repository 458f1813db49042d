"""What one layer, counts, a mosaic, an area and a notebook's results cost, on a small and a ten times larger input.

python -m benchmarks.archive [writing] [searching] [notebook]

``writing`` runs the whole command on 100 and 1,000 scenes in two UTM zones, but each search is replaced by 1,000
made-up objects. ``searching`` uses the ``aerial`` model on drawn scenes. Each figure is one process's CPU time,
with its start, and its peak memory.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partialmethod
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.transform import from_origin
from rasterio.windows import Window

import tfrsdet
from benchmarks.timing import measure
from data_tools.boxes import to_polygons
from data_tools.detections import Detections
from data_tools.raster.reading import Raster
from data_tools.synthetic import draw_scene
from tfrsdet.cli.main import main as command
from tfrsdet.cli.tables import print_table
from tfrsdet.inference.detector import Detector

OBJECTS, SIDE, METRES, WEST, NORTH = 1000, 1024, 0.5, 500_000, 5_700_000
ZONES = ("EPSG:32631", "EPSG:32632")
SERVER = Path(__file__).parents[1] / "tests" / "file_server.py"
Row = list[str]


def made_up(detector: Detector, raster: Raster, *_: object, count: int = OBJECTS, **__: object) -> Detections:
    random = np.random.default_rng(0)
    boxes = random.uniform((0, 0, 12, 4, -90), (SIDE, SIDE, 24, 10, 90), (count, 5))
    boxes[:, :2] += getattr(raster, "offset", 0)  # In a mosaic, the scene lies amid its neighbours.
    labels = random.integers(0, len(detector.classes), count)
    return Detections(to_polygons(boxes), np.full(count, 0.99), labels, detector.classes, None, detector.info.headings)


def write_scene(path: Path, pixels: np.ndarray | None, crs: str, column: int, row: int, repeats: int = 1) -> None:
    """The pixels, repeated along both sides, as one cell of a grid of scenes. Without pixels, the file stores none."""
    transform = from_origin(WEST + column * SIDE * METRES, NORTH - row * SIDE * METRES, METRES, METRES)
    path.parent.mkdir(exist_ok=True)
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "sparse_ok": True, "dtype": "uint8"}
    with rasterio.open(path, "w", "GTiff", SIDE * repeats, SIDE * repeats, 3, crs, transform, **layout) as file:
        for x, y in np.ndindex(repeats, repeats) if pixels is not None else ():
            file.write(pixels, window=Window(x * SIDE, y * SIDE, SIDE, SIDE))
        if repeats > 1:
            file.build_overviews([2, 4, 8, 16])


def write_squares(path: Path, corners: np.ndarray, side: float) -> Path:
    """Zones in the first UTM zone, from corners and a side in pixels."""
    import geopandas

    x, y = (corners * (METRES, -METRES) + (WEST, NORTH)).T
    geopandas.GeoSeries(shapely.box(x, y - side * METRES, x + side * METRES, y), crs=ZONES[0]).to_file(path)
    return path


def cost(mode: str, *words: object) -> str:
    result = measure([sys.executable, "-m", "benchmarks.archive", "--child", mode, *words])
    return f"{float(result.words[-1]):.1f} s, {result.peak / 1e9:.2f} GB"


def writing(folder: Path, size: int) -> Iterator[Row]:
    for index in range(100 * size):
        write_scene(folder / "in" / f"{index}.tif", None, ZONES[index % 2], index // 2 % 10, index // 20)
    zones = write_squares(folder / "zones.gpkg", np.array(list(np.ndindex(10, 5 * size))) * SIDE + 100, 700)
    for suffix in ("gpkg", "geojson", "csv"):
        yield [f"100 scenes to .{suffix}", cost("made-up", folder / "in", "--out", folder / f"{suffix}.{suffix}")]
    yield ["again, all finished", cost("made-up", folder / "in", "--out", folder / "gpkg.gpkg")]
    yield ["with --count-by, 50 zones", cost("made-up", folder / "in", "--count-by", zones, "--out", folder / "c.gpkg")]
    yield ["with --mosaic", cost("made-up", folder / "in", "--mosaic", "--out", folder / "m.gpkg")]


def searching(folder: Path, size: int) -> Iterator[Row]:
    pixels = draw_scene(0, SIDE, SIDE)[0].transpose(2, 0, 1)
    for column, row in np.ndindex(2, 2) if size == 1 else np.ndindex(8, 5):
        write_scene(folder / "in" / f"{column}-{row}.tif", pixels, ZONES[0], column, row)
    yield ["4 scenes of 1,024 px", cost("real", folder / "in", "--out", folder / "apart.gpkg")]
    yield ["with --mosaic", cost("real", folder / "in", "--mosaic", "--out", folder / "mosaic.gpkg")]

    write_scene(scene := folder / "large.tif", pixels, ZONES[0], 0, 0, round(5 * size**0.5))
    area = write_squares(folder / "area.gpkg", np.array([[2000, 2000]]), 500)
    yield ["a scene of 5,120 px", cost("real", scene, "--out", folder / "whole.gpkg")]
    yield ["with an --area of 500 px", cost("real", scene, "--area", area, "--out", folder / "part.gpkg")]
    with subprocess.Popen(
        [sys.executable, SERVER, folder], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/{scene.name}"
            yield ["the same by URL", cost("real", url, "--area", area, "--out", folder / "url.gpkg")]
        finally:
            server.kill()
    sent = sum(json.loads(line)[1] for line in (folder / "log").read_text().splitlines())
    yield ["fetched", f"{sent / 1e6:.0f} of {scene.stat().st_size / 1e6:.0f} MB"]


def notebook(folder: Path, size: int) -> Iterator[Row]:
    write_scene(scene := folder / "a.tif", draw_scene(0, SIDE, SIDE)[0].transpose(2, 0, 1), ZONES[0], 0, 0)
    for call in ("to_geodataframe", "plot", "save"):
        yield [f"{call}() of 10,000 objects", cost("call", scene, 10_000 * size, call)]


def child(mode: str, words: Sequence[str]) -> None:
    if mode == "call":
        scene, count, call = words
        Detector.search = partialmethod(made_up, count=int(count))
        getattr(tfrsdet.load().predict(scene), call)(*[f"{scene}.gpkg"] * (call == "save"))
    else:
        if mode == "made-up":
            Detector.search = made_up
        if command(["predict", *words]):
            raise SystemExit(1)
    print(time.process_time())


def main() -> None:
    os.environ["no_proxy"] = "127.0.0.1"
    parts = {"writing": writing, "searching": searching, "notebook": notebook}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            pairs = zip(parts[name](Path(small), 1), parts[name](Path(large), 10), strict=True)
            print_table([name, "as named", "ten times that"], [[*first, second[1]] for first, second in pairs])


if __name__ == "__main__":
    child(sys.argv[2], sys.argv[3:]) if sys.argv[1:2] == ["--child"] else main()
