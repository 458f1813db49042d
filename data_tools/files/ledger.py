"""The one record of which files tfrsdet wrote, so that no other is ever overwritten, removed or hidden.

Each file has a receipt in the hidden folder beside it. Before the file is written, the receipt gets the checksums of
its old and its new content. So it is known as ours wherever a process is killed, and is the user's once it is edited.
"""

from collections.abc import Iterable
from pathlib import Path

from data_tools.errors import InputError
from data_tools.files.texts import read_head
from data_tools.files.writing import STATE_FOLDER, checksum, not_ours, replacing, write_text

_RECEIPTS = Path(STATE_FOLDER, "receipts")
# Release 0.3.0 wrote no receipt for a page, figure or experiment, but put this near its start.
_SIGNATURE = b"Made by tfrsdet"


def written_in(folder: Path) -> list[Path]:
    """The files of a folder that we wrote, whether or not they have been edited since."""
    paths = (folder / receipt.name for receipt in (folder / _RECEIPTS).glob("*"))
    return sorted(path for path in paths if path.is_file())


def is_untouched(path: Path) -> bool:
    """Whether a file is exactly as we wrote it."""
    receipt = _receipt(path)
    if not (receipt.is_file() and path.is_file()):
        return False
    journal = path.with_name(f"{path.name}-wal")  # Edits to a GeoPackage wait here while QGIS has it open.
    if journal.is_file() and journal.stat().st_size:
        return False
    return checksum(path).encode() in receipt.read_bytes().split()


def check(paths: Iterable[Path]) -> None:
    """Refuses to go on if one of the files that are about to be replaced is the user's."""
    for path in paths:
        if not path.exists() or is_untouched(path):
            continue
        if _receipt(path).is_file():
            raise InputError(f"{path}: was changed since tfrsdet wrote it; move it, or write elsewhere")
        if not (path.is_file() and _SIGNATURE in read_head(path, 512)):
            raise not_ours(path)


def announce(path: Path, new_checksum: str) -> None:
    """Records that a file is about to get the content with this checksum."""
    write_text(_receipt(path), f"{checksum(path) if path.is_file() else ''} {new_checksum}")


def write(path: Path, content: bytes) -> None:
    """Writes a file whole or not at all, unless it is the user's."""
    check([path])
    with replacing(path) as partial:
        partial.write_bytes(content)
        announce(path, checksum(partial))


def remove(paths: Iterable[Path]) -> None:
    """Removes those of the files that are exactly as we wrote them."""
    for path in filter(is_untouched, paths):
        path.unlink()
        _receipt(path).unlink()


def _receipt(path: Path) -> Path:
    return path.parent / _RECEIPTS / path.name
