import struct

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp
from rasterio.vrt import WarpedVRT

from data_tools.errors import InputError
from data_tools.raster import pieces
from data_tools.raster.input_spec import PAD_VALUE, BandSelection
from data_tools.raster.reading import Raster, resize
from data_tools.synthetic import draw_scene
from tests.support import UTM, write, write_picture, write_raster

RGB = draw_scene(0, 120, 90)[0]


def read(path, **colouring):
    with Raster(path, BandSelection(**colouring)) as raster:
        return raster.read()


@pytest.mark.parametrize(
    ("driver", "suffix", "options"),
    [
        ("GTiff", "TIF", {}),
        ("COG", "tif", {}),
        ("JP2OpenJPEG", "jp2", {"REVERSIBLE": "YES", "QUALITY": 100}),
        ("VRT", "vrt", {}),
        ("PNG", "png", {}),
        ("BMP", "bmp", {}),
    ],
)
def test_lossless_formats_read_exactly(tmp_path, driver, suffix, options):
    path = tmp_path / f"bäy 1.a!b#c.{suffix}"
    rasterio.shutil.copy(write_raster(tmp_path / "source.tif", RGB, **UTM), path, driver, **options)
    np.testing.assert_array_equal(read(path), RGB)


def test_grey_and_palette(tmp_path):
    np.testing.assert_array_equal(read(write_raster(tmp_path / "grey.tif", RGB[..., 0])), RGB[..., [0, 0, 0]])
    path = write_raster(tmp_path / "palette.tif", np.array([[0, 1, 2]], np.uint8), nodata=2)
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {0: (10, 20, 30), 1: (200, 100, 0), 2: (1, 1, 1)})
    assert read(path).tolist() == [[[10, 20, 30], [200, 100, 0], [PAD_VALUE] * 3]]


def test_one_scaling_for_the_whole_scene(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "STRIP_PIXELS", 500)
    values = np.linspace(100, 4000, 200).astype(np.uint16)[:, None].repeat(50, 1)
    values[:, 0] = 2050
    with Raster(write_raster(tmp_path / "ramp.tif", values)) as raster:
        strips = list(raster.strips(raster.size))
    assert len(strips) == 20
    assert set(np.concatenate(strips)[:, 0].ravel().tolist()) <= {127, 128}


@pytest.mark.parametrize("gap", ["alpha", "mask", "nodata", "nan", "undeclared"])
def test_gaps_are_not_data(tmp_path, gap):
    path, valid = tmp_path / "scene.tif", np.arange(120) >= 40
    opacity = np.tile(valid * np.uint8(255), (90, 1))
    values = RGB.astype(np.float32) * 8 + 1
    if gap == "alpha":
        write_raster(path, np.dstack([RGB, opacity]), photometric="RGB", alpha="YES")
    elif gap == "mask":
        with rasterio.open(write_raster(path, RGB), "r+") as file:
            file.write_mask(opacity)
    else:
        values[:, ~valid] = {"nodata": 60000, "nan": np.nan, "undeclared": -9999}[gap]
        write_raster(path, values, nodata=60000 if gap == "nodata" else None)
    pixels = read(path)
    assert (pixels[:, ~valid] == PAD_VALUE).all()
    expected = RGB[:, valid] if gap in ("alpha", "mask") else read(values[:, valid])
    np.testing.assert_array_equal(pixels[:, valid], expected)


def test_one_saturated_band_is_not_nodata(tmp_path):
    path = write_raster(tmp_path / "scene.tif", np.array([[[255, 9, 9], [255, 255, 255]]], np.uint8), nodata=255)
    assert read(path).tolist() == [[[255, 9, 9], [PAD_VALUE] * 3]]


@pytest.mark.parametrize("count", [2, 4, 8])
def test_unclear_bands_name_the_option(tmp_path, count):
    path = write_raster(tmp_path / "many.tif", np.ones((8, 8, count), np.uint16))
    with pytest.raises(InputError, match=rf"many\.tif: has {count} bands.*--bands"):
        read(path)
    with pytest.raises(InputError, match=f"1 to {count}"):
        read(path, bands=(1, 2, 9))


def test_bands_by_option_tag_or_description(tmp_path):
    stack = np.dstack([RGB[..., ::-1], RGB[..., :1] // 2 + 1, RGB[..., :1]])
    path = write_raster(tmp_path / "bgr.tif", stack)
    np.testing.assert_array_equal(read(path, bands=(3, 2, 1)), RGB)
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, *[ColorInterp.undefined] * 2]
    np.testing.assert_array_equal(read(path), RGB)
    with rasterio.open(write_raster(path, stack[..., :3]), "r+") as file:
        file.descriptions = ["Blue", "Green", "Red"]
    np.testing.assert_array_equal(read(path), RGB)


def test_a_models_bands_leave_other_kinds_of_scene_alone():
    np.testing.assert_array_equal(read(RGB, bands=(3, 2, 1), band_counts=(4,)), RGB)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_as_opencv_does(tmp_path, orientation):
    jpeg = cv2.imencode(".jpg", RGB[:20, :40, 0])[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)
    path = write(tmp_path / "photo.jpg", jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:])
    with Raster(path) as raster:
        assert raster.size == ((20, 40) if orientation > 4 else (40, 20))
        np.testing.assert_allclose(raster.read(), cv2.imread(str(path)), atol=1)
        np.testing.assert_array_equal(np.concatenate(list(raster.strips(raster.size))), raster.read())


@pytest.mark.parametrize("size", [(53, 40), (300, 225)])
def test_resampled_strips_have_no_seams(monkeypatch, size):
    monkeypatch.setattr(pieces, "STRIP_PIXELS", 2000)
    with Raster(RGB) as raster:
        strips = list(raster.strips(size))
    assert len(strips) > 3
    np.testing.assert_allclose(np.concatenate(strips), resize(RGB, size), atol=1.5)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_truncated_files_are_refused(tmp_path, suffix, kept):
    content = write_picture(tmp_path / f"whole.{suffix}", 200, 200).read_bytes()
    with pytest.raises(InputError, match=rf"cut\.{suffix}: cannot be read"):
        read(write(tmp_path / f"cut.{suffix}", content[: int(len(content) * kept)]))


def test_every_real_raster_is_read_or_needs_its_bands_named(real_data):
    refused = []
    for path in sorted((real_data / "geotiff").glob("*.tif")):
        with Raster(path) as raster:
            try:
                assert raster.read(512).std() > 5, path
            except InputError as error:
                assert "--bands" in str(error)
                assert read(path, bands=(3, 2, 1)).std() > 5
                refused.append(path.stem)
    assert refused == ["ms8_uint16_nogeo_spacenet", "sar_float32_4pol"]


@pytest.mark.parametrize(("suffix", "tolerance"), [("jpg", 2), ("bmp", 0)])
def test_a_photograph_reads_as_gdal_reads_it(tmp_path, monkeypatch, suffix, tolerance):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(path, draw_scene(0, 301, 200)[0])

    def views():
        with Raster(path) as raster:
            return raster._photo is None, raster.read().astype(int), np.concatenate([*raster.strips((100, 66))])

    fast = views()
    monkeypatch.setattr("data_tools.raster.photos.PHOTO_PIXELS", 0)
    plain = views()
    assert (fast[0], plain[0]) == (False, True)
    assert np.abs(fast[1] - plain[1]).mean() <= tolerance
    assert np.abs(fast[2].astype(int) - plain[2]).mean() <= tolerance + 1


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["B02 (blue)", "B03 (green)", "B04 (red)"], [2, 1, 0]),
        (["coastal_blue", "blue", "green_i", "green", "yellow", "red edge", "red", "near infra-red"], [6, 3, 1]),
        (["NIR", "G", "B", "R"], [3, 1, 2]),
        (["B02", "B03", "B04", "B08"], [2, 1, 0]),
        (["SR_B4", "SR_B2", "SR_B3"], [0, 2, 1]),
        (["b1", "b2", "b3", "b4"], [0, 1, 2]),
    ],
)
def test_band_descriptions_as_providers_write_them(tmp_path, names, order):
    path = write_raster(tmp_path / "a.tif", np.arange(1, len(names) + 1, dtype=np.uint8).reshape(1, 1, -1))
    with rasterio.open(path, "r+") as file:
        file.descriptions = names
    assert (read(path)[0, 0] - 1).tolist() == order


def test_pages_are_bands_and_a_thumbnail_is_not(tmp_path):
    pages = [Image.fromarray(band) for band in (*RGB.transpose(2, 0, 1)[::-1], RGB[..., 0] // 2)]
    pages[0].save(path := tmp_path / "a & b.tiff", save_all=True, append_images=pages[1:])
    with pytest.raises(InputError, match=r"has 4 bands.*--bands"):
        read(path)
    np.testing.assert_array_equal(read(path, bands=(3, 2, 1)), RGB)
    Image.fromarray(RGB).save(path, save_all=True, append_images=[Image.fromarray(RGB[::4, ::4])])
    np.testing.assert_array_equal(read(path), RGB)


@pytest.mark.parametrize(("driver", "bits"), [("GTiff", 4), ("GTiff", 2), ("GTiff", 1), ("PNG", 4), ("PNG", 1)])
def test_few_bits_span_the_full_range(tmp_path, driver, bits):
    levels = np.arange(2**bits, dtype=np.uint8)[None]
    pixels = read(write_raster(tmp_path / "a", levels, driver, nbits=bits))
    np.testing.assert_array_equal(pixels[..., 1], levels * (255 // (2**bits - 1)))


@pytest.mark.parametrize("suffix", ["tif", "png", "webp"])
@pytest.mark.parametrize("orientation", [3, 5, 6, 8])
def test_the_orientation_tag_of_other_formats_is_applied_as_pillow_does(tmp_path, suffix, orientation):
    image = Image.fromarray(RGB)
    image.getexif()[274] = orientation
    image.save(path := tmp_path / f"a.{suffix}", exif=image.getexif(), lossless=True)
    shown = ImageOps.exif_transpose(image)
    with Raster(path) as raster:
        assert raster.size == shown.size
        np.testing.assert_array_equal(np.concatenate(list(raster.strips(raster.size))), shown)
    np.testing.assert_array_equal(read(image), shown)


@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xda", b"\xff\xd9"])
@pytest.mark.parametrize("pixels", [RGB, RGB[..., 0]], ids=["colour", "grey"])
def test_stray_bytes_in_a_jpeg_are_passed_over_unless_it_is_cut_short(tmp_path, marker, pixels):
    clean = cv2.imencode(".jpg", pixels)[1].tobytes()
    stray = clean.replace(marker, bytes(20) + marker, 1)
    np.testing.assert_array_equal(read(write(tmp_path / "a.jpg", stray)), read(write(tmp_path / "b.jpg", clean)))
    with pytest.raises(InputError, match="cannot be read"):
        read(write(tmp_path / "cut.jpg", stray[:-300]))


@pytest.mark.parametrize(("driver", "suffix"), [("COG", "tif"), ("JP2OpenJPEG", "jp2"), ("WEBP", "webp")])
@pytest.mark.parametrize("kept", [0.02, 0.9])
def test_a_download_that_was_cut_short_is_refused(tmp_path, driver, suffix, kept):
    rasterio.shutil.copy(write_picture(tmp_path / "a.png", 600, 600), whole := tmp_path / f"whole.{suffix}", driver)
    content = whole.read_bytes()
    with pytest.raises(InputError, match=rf"cut\.{suffix}: cannot be read"):
        read(write(tmp_path / f"cut.{suffix}", content[: int(len(content) * kept)]))


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble, ">u2", np.int64])
def test_arrays_of_any_numbers(dtype):
    np.testing.assert_allclose(read(RGB.astype(dtype)), read(RGB.astype(np.float32)), atol=1)


def test_bands_may_come_first_and_be_masked():
    bands = RGB.transpose(2, 0, 1)
    np.testing.assert_array_equal(read(bands), RGB)
    np.testing.assert_array_equal(read(bands[:1]), RGB[..., [0, 0, 0]])
    hidden = np.broadcast_to(np.arange(120) < 7, bands.shape)
    np.testing.assert_array_equal(read(np.ma.array(bands, mask=hidden)), np.where(hidden[0, ..., None], PAD_VALUE, RGB))
    for wrong in (bands[None], np.zeros((50, 50, 50)), None, np.zeros((0, 9, 3))):
        with pytest.raises(InputError, match="expected an image"):
            read(wrong)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1", "CMYK", "YCbCr"])
def test_a_pil_image_of_any_mode(mode):
    image = Image.fromarray(RGB).convert(mode)
    np.testing.assert_array_equal(read(image), image.convert("RGB"))


def test_an_open_dataset_keeps_its_place_and_stays_open(tmp_path):
    with rasterio.open(write_raster(tmp_path / "a.tif", RGB, **UTM)) as dataset:
        with Raster(dataset) as raster:
            np.testing.assert_array_equal(raster.read(), RGB)
            assert raster.georeference.to_map(np.array([2.0, 4])).tolist() == [500_001, 5_699_998]
        with WarpedVRT(dataset, crs="EPSG:3857") as warped, Raster(warped) as raster:
            assert (raster.georeference.crs, raster.read().shape[:2]) == ("EPSG:3857", warped.shape)
        assert not dataset.closed
    with pytest.raises(InputError, match="closed"):
        read(dataset)


@pytest.mark.parametrize("size", [(120, 90), (53, 40), (300, 225)])
def test_bounds_are_a_part_of_the_whole(size):
    with Raster(RGB) as raster:
        whole, part = (np.concatenate(list(raster.strips(size, bounds))) for bounds in (None, (11, 7, 50, 33)))
    np.testing.assert_allclose(part, whole[7:33, 11:50], atol=1)
