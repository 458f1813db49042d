import numpy as np
import pytest
import rasterio
import rasterio.shutil

from data_tools.raster.opening import scene_files
from tests.support import UTM, write, write_picture, write_raster

WORLD = "0.5\n0\n0\n-0.5\n500000.25\n5699999.75\n"


@pytest.mark.parametrize(("image", "world"), [("a.jpg", "a.jgw"), ("a.bmp", "a.BPW"), ("a.tif", "a.wld")])
def test_a_scenes_files_include_its_sidecars(tmp_path, image, world):
    sidecars = {world: WORLD, "a.prj": "", f"{image}.aux.xml": "<PAMDataset/>"}
    path = write_picture(tmp_path / image)
    for name, text in (sidecars | {"a.txt": "labels", "b.jgw": WORLD}).items():
        write(tmp_path / name, text)
    first, *others = scene_files(path)
    assert (first, sorted(file.name for file in others)) == (path, sorted(sidecars))


def test_a_mosaics_files_include_those_of_its_sources(tmp_path, monkeypatch):
    source = write_raster(tmp_path / "parts" / "a.tif", np.ones((8, 8), np.uint8), **UTM)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(source, "r+") as file:
        file.write_mask(True)
    rasterio.shutil.copy(source, tmp_path / "inner.vrt", "VRT")
    write(tmp_path / "outer.vrt", (tmp_path / "inner.vrt").read_text().replace("parts/a.tif", "inner.vrt"))
    monkeypatch.chdir(tmp_path)
    names = ["outer.vrt", "inner.vrt", "parts/a.tif", "parts/a.tif.msk"]
    assert scene_files(tmp_path.joinpath("outer.vrt").relative_to(tmp_path)) == [tmp_path / name for name in names]


def test_a_file_that_is_no_image_is_listed_alone(tmp_path):
    assert scene_files(write(tmp_path / "a.tif", "text")) == [tmp_path / "a.tif"]
