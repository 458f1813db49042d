"""Ground with painted rectangles, and a stand-in for a network that finds exactly what it is shown of them."""

import cv2
import geopandas
import numpy as np
import rasterio.features
import rasterio.warp
import shapely
from rasterio.transform import Affine

from data_tools.boxes import normalise, to_polygons
from data_tools.raster.input_spec import InputSpec
from tests.support import NO_WEIGHTS, UTM, write_raster
from tfrsdet.config.settings import PredictSettings, RotatedSettings
from tfrsdet.model_file import Model, ModelInfo

CLASSES = ("ship", "plane", "storage-tank")
INFO = ModelInfo(
    classes=CLASSES,
    network=RotatedSettings(),
    framing=InputSpec(mode="tile", size=160, overlap=64),
    predict=PredictSettings(resolutions=(0.5, 0.5)),
    headings=("plane",),
)


class Finder:
    """A runtime for which a patch of red is a ship, and one of green a plane. It counts the tiles that it is given."""

    device, shared, tiles = "nothing", False, 0

    def __init__(self, folder):
        self.model = folder / "painted.safetensors"
        Model(INFO, NO_WEIGHTS).save(self.model)

    def each(self, images, *_):
        for image in images:
            self.tiles += 1
            rows = [
                (*centre, *np.add(sides, 0.3), angle, label)
                for label in (0, 1)
                for outline in cv2.findContours(np.uint8(image[..., label] > 145), cv2.RETR_EXTERNAL, 1)[0]
                for centre, sides, angle in [cv2.minAreaRect(np.float32(outline + 0.5))]
            ]
            table = np.reshape(rows, (-1, 6))
            boxes = normalise(table[:, :5])
            yield [boxes, np.full(len(boxes), 0.9), table[:, 5].astype(int), boxes[:, 4] % 360]


class World:
    """40 objects on 640 x 400 pixels of UTM ground, 80 apart. Every fourth is a plane."""

    def __init__(self, seed=0):
        random = np.random.default_rng(seed)
        centres = 40 + 80 * np.mgrid[:8, :5].reshape(2, -1).T + random.uniform(-8, 8, (40, 2))
        sides = random.uniform((36, 12), (56, 18), (40, 2))
        self.paint(np.column_stack([centres, sides, random.uniform(-90, 90, 40)]), np.arange(40) % 4 == 3)

    def paint(self, boxes, labels):
        self.polygons, self.labels = to_polygons(boxes), np.array(labels, int)
        self.pixels = np.random.default_rng(0).integers(20, 60, (400, 640, 3), np.uint8)
        for polygon, label in zip(self.polygons, self.labels, strict=True):
            covered = rasterio.features.rasterize([shapely.Polygon(polygon)], (400, 640)) > 0
            self.pixels[covered] = 40 + 210 * np.eye(3)[label]
        return self

    def write(self, path, bounds=(0, 0, 640, 400), crs=None, ground=UTM):
        """A scene of these pixels. In another CRS it is turned, and has corners without data."""
        left, top, right, bottom = bounds
        pixels, transform = self.pixels[top:bottom, left:right], ground["transform"] * Affine.translation(left, top)
        if not crs:
            return write_raster(path, pixels, crs=ground["crs"], transform=transform)
        source = {"src_crs": ground["crs"], "src_transform": transform, "resampling": rasterio.warp.Resampling.bilinear}
        warped, transform = rasterio.warp.reproject(pixels.transpose(2, 0, 1), dst_crs=crs, dst_nodata=0, **source)
        return write_raster(path, warped.transpose(1, 2, 0), crs=crs, transform=transform, nodata=0)

    def inside(self, shape):
        return shapely.contains_xy(shape, self.polygons.mean(1))

    def matches(self, layer, ground=UTM):
        """For each object of a GeoDataFrame, the painted one of its class that it matches closely, or -1."""
        found = layer.to_crs(ground["crs"]).geometry.affine_transform((~ground["transform"]).to_shapely()).to_numpy()
        truth = shapely.polygons(self.polygons)
        shared = shapely.area(shapely.intersection(found[:, None], truth))
        ious = shared / (shapely.area(found)[:, None] + shapely.area(truth) - shared)
        ious *= layer["class"].to_numpy()[:, None] == np.array(CLASSES)[self.labels]
        return sorted(np.where(ious.max(1) > 0.8, ious.argmax(1), -1).tolist())


def zones(shapes, crs="EPSG:4326", ground=UTM, **fields):
    """Shapes in the world's pixels as a GeoDataFrame."""
    placed = geopandas.GeoSeries(shapes, crs=ground["crs"]).affine_transform(ground["transform"].to_shapely())
    return geopandas.GeoDataFrame(fields, geometry=placed).to_crs(crs)


def read_layer(path):
    return geopandas.read_file(path, layer="detections" if path.suffix == ".gpkg" else None)
