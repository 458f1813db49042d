import io

import numpy as np
import pytest
import rasterio

from data_tools.raster import opening, pieces
from data_tools.raster.reading import Raster
from tests.support import write_raster


class Counted(io.FileIO):
    total = 0

    def read(self, size=-1):
        Counted.total += len(content := super().read(size))
        return content


@pytest.mark.parametrize(("scale", "most_reads"), [(1, 1.1), (0.6, 1.5), (1.5, 1.5)])
def test_a_scene_too_wide_for_the_cache_is_decoded_about_once(tmp_path, monkeypatch, scale, most_reads):
    pixels = np.random.default_rng(0).integers(0, 256, (400, 6000, 3), np.uint8)
    path = write_raster(tmp_path / "wide.tif", pixels, tiled=True, blockxsize=64, blockysize=64, compress="lzw")
    size = round(6000 * scale), round(400 * scale)
    with Raster(path) as raster:
        plain = np.concatenate(list(raster.strips(size)))
    monkeypatch.setattr(opening, "CACHE_BYTES", 2**20)
    monkeypatch.setattr(pieces, "STRIP_PIXELS", 80_000)
    with rasterio.open(path, opener=Counted) as dataset, Raster(dataset) as raster:
        Counted.total = 0
        in_pieces = np.concatenate(list(raster.strips(size)))
    assert 0.9 < Counted.total / path.stat().st_size < most_reads
    assert np.abs(in_pieces.astype(int) - plain).max() <= 1
