"""XML elements that know their file and line, for HRSC2016's and VOC's labels."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from data_tools import limits
from data_tools.boxes import Floats, to_polygons
from data_tools.errors import InputError
from data_tools.formats.folder import Folder
from data_tools.texts import is_number, parse_numbers, read_bytes, read_head, read_text


@dataclass(frozen=True)
class Element:
    """An XML element of a file."""

    file: Path
    node: etree._Element

    @classmethod
    def root_of(cls, file: Path) -> "Element":
        """Parses a file, expanding no entities."""
        content = read_bytes(file, limits.LABEL_BYTES)
        content = re.sub(rb"^(?:\xef\xbb\xbf)?(\s+)(<\?xml[^>]*>)", rb"\2\1", content)  # Nothing may come before it.
        try:
            return cls(file, etree.fromstring(content, etree.XMLParser(resolve_entities=False)))
        except etree.XMLSyntaxError as error:
            read_text(file)  # It has the better message for another encoding.
            raise InputError(f"{file}:{error.lineno}: not valid XML: {error.msg}") from None

    @property
    def where(self) -> str:
        """The file and line."""
        return f"{self.file}:{self.node.sourceline}"

    def all(self, path: str) -> list["Element"]:
        """The elements at a path below this one."""
        return [Element(self.file, node) for node in self.node.findall(path)]

    def text(self, tag: str, default: str | None = None) -> str:
        """The text of a child, which must be there unless there is a default."""
        text = (self.node.findtext(tag) or "").strip() or default
        if text is None:
            raise InputError(f"{self.where}: <{self.node.tag!s}> has no <{tag}>")
        return text

    def numbers(self, *tags: str) -> list[float]:
        """The numbers in some children."""
        return [parse_numbers([self.text(tag)], self.all(tag)[0].where)[0] for tag in tags]

    def rotated_box(self, *tags: str) -> Floats:
        """The corners of the box whose centre, sides and clockwise angle in radians are in five children."""
        x, y, w, h, angle = self.numbers(*tags)
        corners: Floats = to_polygons([x, y, w, h, math.degrees(angle)])[0]
        return corners

    def size(self, width: str, height: str) -> tuple[int, int] | None:
        """An image's size from two children, if they hold one."""
        texts = self.text(width, ""), self.text(height, "")
        if not all(is_number(text) and float(text) >= 1 for text in texts):
            return None
        return int(float(texts[0])), int(float(texts[1]))

    def is_difficult(self) -> bool:
        """Whether an object is marked as difficult."""
        return self.text("difficult", "0").casefold() not in ("0", "false")


def xml_files(folder: Folder) -> list[Path]:
    """The XML files, but not the sidecars that GDAL and ArcGIS leave beside rasters and layers."""
    sidecars = (".aux", ".tif", ".shp")
    return [file for file in folder.with_suffix(".xml") if not file.stem.casefold().endswith(sidecars)]


def has_root(folder: Folder, tag: str) -> bool:
    """Whether one of the first XML files has this element."""
    return any(f"<{tag}".encode() in read_head(file, 4096).replace(b"\0", b"") for file in xml_files(folder)[:50])


def labelled_roots(folder: Folder, files: list[Path], tag: str) -> list[tuple[Element, str]]:
    """The ``tag`` root element of each file and its split. Where ``ImageSets`` has lists, only what they name."""
    listed = folder.listed_splits()
    if listed:
        by_stem = {file.stem: file for file in reversed(files)}
        folder.notes["listed in ImageSets, but without labels"] += [stem for stem in listed if stem not in by_stem]
        folder.notes["labels left out for being in no ImageSets list"] += sorted(set(by_stem) - set(listed))
        files = [by_stem[stem] for stem in sorted(listed) if stem in by_stem]
    roots = [(Element.root_of(file), listed.get(file.stem) or folder.split_of(file)) for file in files]
    folder.notes["XML files that are not labels"] += [str(root.file) for root, _ in roots if root.node.tag != tag]
    return [(root, split) for root, split in roots if root.node.tag == tag]
