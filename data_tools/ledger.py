"""The record that an output folder keeps of which files in it are ours, so that no other is ever overwritten.

Before a file is written, its receipt gets the checksums of its old and its new content. So it is known as ours wherever
a process is killed, and is ours no longer once someone has edited or replaced it.
"""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path

from data_tools.errors import InputError
from data_tools.files import STATE_FOLDER, not_ours, write_bytes, write_text
from data_tools.texts import read_json

LEDGER, RECEIPTS = Path(STATE_FOLDER, "ledger.json"), Path(STATE_FOLDER, "receipts")
LEDGER_VERSION = 2


class Ledger:
    """An output folder's ledger, which is empty if we never wrote there.

    Attributes:
        scenes: The image that each scene name there stands for.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            values = read_json(folder / LEDGER) if (folder / LEDGER).is_file() else {"files": [], "scenes": {}}
            self.scenes: dict[str, str] = dict(values["scenes"])
            self._unreceipted = set(values["files"])  # Format 1 knew its files by name alone.
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{folder / LEDGER}: is damaged; choose another --out") from None

    def save(self) -> None:
        """Stores the scenes' names."""
        values = {"version": LEDGER_VERSION, "files": sorted(self._unreceipted), "scenes": self.scenes}
        write_text(self.folder / LEDGER, json.dumps(values))

    def names(self) -> set[str]:
        """Of the files that we have written."""
        return self._unreceipted | {receipt.name for receipt in (self.folder / RECEIPTS).glob("*")}

    def check(self, names: Iterable[str]) -> None:
        """Refuses to go on if one of the files that are about to be written is someone else's."""
        for name in names:
            self._checksum_if_ours(name)

    def write(self, name: str, content: bytes) -> None:
        """Writes a file whole or not at all, unless it is someone else's."""
        write_text(self.folder / RECEIPTS / name, f"{self._checksum_if_ours(name)} {_checksum(content)}")
        write_bytes(self.folder / name, content)

    def _checksum_if_ours(self, name: str) -> str:
        path, receipt = self.folder / name, self.folder / RECEIPTS / name
        if not path.exists():
            return ""
        if not (path.is_file() and (receipt.is_file() or name in self._unreceipted)):
            raise not_ours(path)
        checksum = _checksum(path.read_bytes())
        if receipt.is_file() and checksum.encode() not in receipt.read_bytes().split():
            raise InputError(f"{path}: was changed since tfrsdet wrote it; move it, or write elsewhere")
        return checksum


def _checksum(content: bytes) -> str:
    return f"{len(content)}:{zlib.crc32(content)}"
