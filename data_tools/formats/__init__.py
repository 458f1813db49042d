"""One module a format. A label format has ``recognise(folder)`` and ``read(folder)``; ``sources`` lists them."""

# Each is a module of this package, with ``_`` for ``-``. The names stand here so that ``--help`` imports none of them.
LABEL_FORMATS = ("dota", "hrsc", "yolo", "coco", "voc", "cvat", "label-studio", "labelme", "layers", "cutouts")
