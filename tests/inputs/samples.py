"""One small, clean file of each text format that we parse, and what reads it."""

import json

import numpy as np

from data_tools.formats.sources import read_sources
from data_tools.results.tasks import read_task1
from tests.support import UTM, write, write_picture, write_raster
from tfrsdet.config.experiment_files import load_experiment

_VOC_OBJECT = """<object>
  <name>{name}</name>
  <difficult>0</difficult>
  <robndbox><cx>50</cx><cy>40.5</cy><w>30</w><h>10</h><angle>0.5</angle></robndbox>
 </object>"""
_HRSC = """<?xml version="1.0" encoding="UTF-8"?>
<HRSC_Image>
 <Img_SizeWidth>100</Img_SizeWidth><Img_SizeHeight>100</Img_SizeHeight>
 <HRSC_Objects><HRSC_Object>
  <Class_ID>100000001</Class_ID><difficult>0</difficult>
  <mbox_cx>50</mbox_cx><mbox_cy>40.5</mbox_cy><mbox_w>30</mbox_w><mbox_h>10</mbox_h><mbox_ang>0.5</mbox_ang>
 </HRSC_Object></HRSC_Objects>
</HRSC_Image>
"""
_FAIR1M = """<annotation><objects>
 <object><coordinate>pixel</coordinate><possibleresult><name>{name}</name></possibleresult>
  <points><point>10,10</point><point>50,10</point><point>50,30.5</point><point>10,10</point></points>
 </object>
</objects></annotation>
"""
_CVAT = """<annotations>
 <image name="{stem}.png" subset="Train" width="100" height="100">
  <box label="{name}" xtl="10" ytl="10" xbr="50" ybr="30.5" rotation="20"/>
  <ellipse label="{name}" cx="50" cy="50" rx="9" ry="4"/>
  <polygon label="{name}" group_id="1" points="1,1;9,1;9,5"/>
  <mask label="{name}" group_id="1" rle="1, 5, 1, 5" left="10" top="20" width="6" height="2"/>
 </image>
</annotations>
"""
_RING = [[500010, 5699990], [500030, 5699990], [500030, 5699980], [500010, 5699980], [500010, 5699990]]


def files_of(kind, stem="a", name="ship"):
    """By path. The first is the one that is most worth damaging."""
    coco = {
        "images": [{"id": 1, "file_name": f"{stem}.png", "width": 100, "height": 100}],
        "categories": [{"id": 7, "name": name}],
        "annotations": [{"image_id": 1, "category_id": 7, "segmentation": [[10, 10, 50, 10, 50, 30]], "iscrowd": 0}],
    }
    layer = {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": "EPSG:32631"}},
        "features": [
            {"type": "Feature", "properties": {"class": name}, "geometry": {"type": "Polygon", "coordinates": [_RING]}}
        ],
    }
    mask = {"image_id": 1, "category_id": 7, "segmentation": {"size": [3, 4], "counts": "138"}, "iscrowd": 1}
    coco["annotations"].append(mask)
    value = {"x": 10, "y": 10, "width": 40, "height": 20, "rotation": 20, "rectanglelabels": [name]}
    result = {"id": "a", "original_width": 100, "original_height": 100, "value": value}
    tasks = [{"data": {"image": f"/data/upload/1/{stem}.png"}, "annotations": [{"result": [result]}]}]
    points = {"circle": [[50, 50], [55, 50]], "polygon": [[10, 10], [50, 10], [50, 30]], "rectangle": [[1, 2], [9, 7]]}
    shapes = [{"label": name, "shape_type": key, "points": value, "group_id": 1} for key, value in points.items()]
    yolo = f"labels/{stem}.txt", "0 0.1 0.1 0.5 0.1 0.5 0.3 0.1 0.3\n1 .6 .6 .9 .6 .9 .7 .6 .7\n"
    return {
        "dota": {f"labelTxt/{stem}.txt": f"gsd:0.5\n10 10 50 10 50 30 10 30 {name} 0\n1 2 9 2 9 7.5 1 7.5 car 1\n"},
        "yolo": dict([yolo, ("classes.txt", f"{name}\ncar\n")]),
        "yolo's yaml": dict(
            [("data.yaml", f"path: .\ntrain: [images]\nval: images\nnames:\n  0: {name}\n  1: car\n"), yolo]
        ),
        "voc": {f"{stem}.xml": f"<annotation>\n {_VOC_OBJECT.format(name=name)}\n</annotation>\n"},
        "hrsc": {f"Annotations/{stem}.xml": _HRSC, "ImageSets/train.txt": f"{stem}\n"},
        "coco": {"labels.json": json.dumps(coco, indent=1, ensure_ascii=False)},
        "fair1m": {f"labelXml/{stem}.xml": _FAIR1M.format(name=name)},
        "cvat": {"annotations.xml": _CVAT.format(stem=stem, name=name)},
        "label studio": {"export.json": json.dumps(tasks, indent=1, ensure_ascii=False)},
        "labelme": {f"{stem}.json": json.dumps({"shapes": shapes}, indent=1, ensure_ascii=False)},
        "layer": {"labels.geojson": json.dumps(layer, indent=1, ensure_ascii=False)},
        "results": {f"Task1_{name}.txt": f"{stem} 0.9 10 10 50 10 50 30 10 30\nb 1e-1 1 2 9 2 9 7.5 1 7.5\n"},
        "experiment": {"mine.yaml": f"base: hrsc\ndata:\n  classes: [{name}]\ntrain:\n  rate: 1.0e-3\n  batch: 3\n"},
    }[kind]


KINDS = ("dota", "yolo", "yolo's yaml", "voc", "hrsc", "coco", "fair1m", "cvat", "label studio", "labelme", "layer")
KINDS += ("results", "experiment")


def lay_out(folder, files, stem="a"):
    picture = write_picture(folder / "images" / f"{stem}.png")
    if any(path.lower().endswith(".geojson") for path in files):
        write_raster(picture, np.ones((100, 100), np.uint8), **UTM)
    for path, content in files.items():
        write(folder / path, content)
    return folder


def read(kind, folder):
    """All that was understood, as plain values."""
    if kind == "experiment":
        return load_experiment(str(next(folder.glob("*.[yY]*")))).model_dump()
    if kind == "results":
        rows = read_task1(folder)
        return rows.scenes, rows.found.names, rows.found.scores.tolist(), rows.found.polygons.tolist()
    return [
        (scene.name, scene.split, scene.image is not None, scene.classes, scene.polygons.tolist(), [*scene.difficult])
        for scene in read_sources([folder]).scenes
    ]
