"""Names for scenes and classes that are safe to use in file names and never collide."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from data_tools.files.writing import fingerprint

# Leaves room for a suffix within the 255 bytes that file systems allow.
_LONGEST_NAME = 230
_TILE_NAME = re.compile(r"(?P<scene>.+)__(?P<scale>\d{1,9}(?:\.\d*)?)__(?P<x>\d{1,9})___(?P<y>\d{1,9})")


def folded(name: str) -> str:
    """A name without its letter case, and with each accent in one form: macOS stores them apart from their letters."""
    return unicodedata.normalize("NFC", name.casefold())


def unique_names(paths: Sequence[Path], taken: Collection[str] = ()) -> list[str]:
    """Each file's stem or, where stems clash in any letter case, a longer name such as ``north__scene``."""
    used = {folded(name) for name in taken}
    names: dict[int, str] = {}
    paths, namesakes = [path.absolute() for path in paths], defaultdict(list)
    for path in paths:
        namesakes[folded(path.stem)].append(path.parent)
    roots = {stem: Path(os.path.commonpath(folders)) for stem, folders in namesakes.items()}
    options = [_names_for(path, roots[folded(path.stem)]) for path in paths]
    for attempt in range(len(options[0]) if options else 0):
        waiting = {index: choices[attempt] for index, choices in enumerate(options) if index not in names}
        counts = Counter(folded(name) for name in waiting.values())
        for index, name in waiting.items():
            if counts[folded(name)] == 1 and folded(name) not in used and len(name.encode()) <= _LONGEST_NAME:
                names[index] = name
                used.add(folded(name))
    return [names.get(index, f"{path.stem[:40]}__{index}") for index, path in enumerate(paths)]


def _names_for(path: Path, root: Path) -> list[str]:
    """``root`` holds the file and its namesakes. Names within it come before the one that changes when it is moved."""
    return [
        path.stem,
        f"{path.parent.name}__{path.stem}",
        f"{path.stem}_{path.suffix[1:]}",
        "__".join([*path.parent.relative_to(root).parts, path.stem]),
        f"{path.stem[:40]}__{fingerprint(str(path))[:8]}",
    ]


def possible_names(path: Path) -> set[str]:
    """The ``folded`` names that ``unique_names`` may have given a file, whichever others it stood among."""
    path = path.absolute()
    return {folded(name) for root in path.parents for name in _names_for(path, root)}


def locate_tile(name: str) -> tuple[str, float, int, int] | None:
    """The scene, scale, x and y in a devkit tile name such as ``P0003__0.5__450___900``, if it is one."""
    match = _TILE_NAME.fullmatch(name)
    if not match or float(match["scale"]) < 1e-6:
        return None
    return match["scene"], float(match["scale"]), int(match["x"]), int(match["y"])


def escape(name: str) -> str:
    """A class name with what a file name cannot hold percent-encoded; ``urllib.parse.unquote`` undoes it."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda match: f"%{ord(match[0]):02X}", name)
