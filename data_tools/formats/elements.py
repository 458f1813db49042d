"""XML elements that know their file and line, for the labels of HRSC2016, VOC and CVAT."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lxml import etree

from data_tools import limits
from data_tools.boxes import Floats, front_first, to_polygons
from data_tools.errors import InputError
from data_tools.files.texts import is_number, parse_numbers, parse_size, read_bytes, read_text
from data_tools.formats.folder import Folder, Label

_FIRST_ELEMENT = re.compile(r"(?><!--.*?-->|[^<]+|<[^\w>][^<>]*)*+<([\w.:-]+)", re.DOTALL)


@dataclass(frozen=True)
class Element:
    """An XML element of a file."""

    file: Path
    node: etree._Element

    @classmethod
    def root_of(cls, file: Path, tag: str | None = None) -> Element:
        """Parses a file, expanding no entities. Its first element must be ``tag``, if that is given."""
        content = read_bytes(file, limits.LABEL_BYTES)
        content = re.sub(rb"^(?:\xef\xbb\xbf)?(\s+)(<\?xml[^>]*>)", rb"\2\1", content)  # Nothing may come before it.
        try:
            root = cls(file, etree.fromstring(content, etree.XMLParser(resolve_entities=False)))
        except etree.XMLSyntaxError as error:
            read_text(file)  # It has the better message for another encoding.
            raise InputError(f"{file}:{error.lineno}: not valid XML: {error.msg}") from None
        if tag not in (None, root.tag):
            raise InputError(f"{root.where}: expected <{tag}>, as in the files beside it, but found <{root.tag}>")
        return root

    @property
    def where(self) -> str:
        """The file and line."""
        return f"{self.file}:{self.node.sourceline}"

    @property
    def tag(self) -> str:
        """The element's name."""
        return str(self.node.tag)

    def attribute(self, name: str, default: str | None = None) -> str:
        """The value of an attribute, which must be there unless there is a default."""
        value = self.node.get(name, default)
        if value is None:
            raise InputError(f"{self.where}: <{self.tag}> has no attribute {name!r}")
        return value

    def all(self, path: str) -> list[Element]:
        """The elements at a path below this one."""
        return [Element(self.file, node) for node in self.node.findall(path)]

    def text(self, tag: str, default: str | None = None) -> str:
        """The text of a child, which must be there unless there is a default."""
        text = (self.node.findtext(tag) or "").strip() or default
        if text is None:
            raise InputError(f"{self.where}: <{self.tag}> has no <{tag}>")
        return text

    def numbers(self, *tags: str) -> list[float]:
        """The numbers in some children."""
        return [parse_numbers([self.text(tag)], self.all(tag)[0].where)[0] for tag in tags]

    def rotated_box(self, *tags: str) -> Floats:
        """The corners of the box whose centre, sides and clockwise angle in radians are in five children."""
        x, y, w, h, angle = self.numbers(*tags)
        if abs(angle) > 2 * math.pi + 0.01:
            raise InputError(f"{self.where}: <{tags[-1]}> is in radians, but {angle:g} looks like degrees")
        corners: Floats = to_polygons([x, y, w, h, math.degrees(angle)])[0]
        return corners

    def size(self, width: str, height: str) -> tuple[int, int] | None:
        """An image's size from two children, if they hold one."""
        return parse_size(self.text(width, ""), self.text(height, ""))

    def is_difficult(self) -> bool:
        """Whether an object is marked as difficult."""
        return is_set(self.text("difficult", ""))

    def facing_header(self, label: Label) -> Label:
        """The label with its front edge first, if this object marks its bow as HRSC2016's do."""
        texts = self.text("header_x", ""), self.text("header_y", "")
        if not all(map(is_number, texts)) or max(map(float, texts)) <= 0:
            return label
        corners = np.reshape(np.asarray(label.corners, np.float64), (1, 4, 2))
        x, y = np.subtract(self.numbers("header_x", "header_y"), corners[0].mean(0))
        return label._replace(corners=front_first(corners, np.degrees([math.atan2(y, x)]))[0], front=True)


def is_set(flag: str) -> bool:
    """Whether a flag's text says yes."""
    return flag.strip().casefold() not in ("", "0", "false", "no", "unspecified")


def with_root(folder: Folder, tag: str) -> list[Path]:
    """The XML files whose first element is this one."""
    starts = {file: _FIRST_ELEMENT.match(folder.head(file)) for file in folder.with_suffix(".xml")}
    return [file for file, start in starts.items() if start and start[1] == tag]
