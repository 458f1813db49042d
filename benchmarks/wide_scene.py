"""What a pixel costs to read from a tiled, compressed GeoTIFF that is 8,000 pixels wide, and from one of 80,000.

python -m benchmarks.wide_scene

Both have the same number of pixels, and are read from top to bottom as ``predict`` reads them.
"""

import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from data_tools.raster.reading import Raster
from data_tools.synthetic import draw_scene
from tfrsdet.cli.tables import print_table

WIDTHS, PIXELS, BLOCK = (8_000, 80_000), 80_000 * 2048, 512
KINDS = {"8-bit RGB": (np.uint8, 3), "16-bit, 4 bands": (np.uint16, 4)}


def write_scene(path: Path, width: int, dtype: type, count: int) -> None:
    height, ground = PIXELS // width, draw_scene(0, WIDTHS[0], BLOCK)[0]
    bands = ground.transpose(2, 0, 1)[np.arange(count) % 3].astype(dtype)
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "compress": "deflate", "zlevel": 1}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=dtype, photometric="RGB", **layout) as file:
        for y, x in product(range(0, height, BLOCK), range(0, width, WIDTHS[0])):
            file.write(bands, window=Window(x, y, WIDTHS[0], BLOCK))


def nanoseconds_a_pixel(path: Path, scale: float) -> float:
    start = time.process_time()
    with Raster(path) as raster:
        for _ in raster.strips((round(raster.size[0] * scale), round(raster.size[1] * scale))):
            pass
    return 1e9 * (time.process_time() - start) / PIXELS


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for kind, (dtype, count) in KINDS.items():
            paths = [Path(folder, f"{width}.tif") for width in WIDTHS]
            for path, width in zip(paths, WIDTHS, strict=True):
                write_scene(path, width, dtype, count)
            for scale in (1, 0.6):
                narrow, wide = (nanoseconds_a_pixel(path, scale) for path in paths)
                rows.append([kind, str(scale), f"{narrow:.1f}", f"{wide:.1f}", f"{wide / narrow:.2f}"])
    print_table(["CPU ns a pixel", "scale", *(f"{width:,} wide" for width in WIDTHS), "ratio"], rows)


if __name__ == "__main__":
    main()
