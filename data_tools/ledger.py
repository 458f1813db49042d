"""The record that an output folder keeps of which files in it are ours, so that no other is ever overwritten."""

from collections.abc import Iterable
from pathlib import Path

import pydantic

from data_tools.errors import InputError
from data_tools.files import STATE_FOLDER, write_text

LEDGER = Path(STATE_FOLDER, "ledger.json")


class Ledger(pydantic.BaseModel):
    """The names of the files that we wrote in a folder, and the image that each scene name there stands for."""

    version: int = 1
    files: set[str] = set()
    scenes: dict[str, str] = {}

    @classmethod
    def of(cls, folder: Path) -> "Ledger":
        """A folder's ledger, which is empty if we never wrote there."""
        path = folder / LEDGER
        try:
            return cls.model_validate_json(path.read_bytes()) if path.is_file() else cls()
        except pydantic.ValidationError:
            raise InputError(f"{path}: is damaged; choose another --out") from None

    def claim(self, folder: Path, names: Iterable[str]) -> None:
        """Notes files that are about to be written, and refuses if one of them is someone else's."""
        new = set(names) - self.files
        for name in sorted(new):
            if (folder / name).exists():
                raise InputError(
                    f"{folder / name}: was not written by tfrsdet and would be overwritten; choose another --out"
                )
        self.files |= new
        write_text(folder / LEDGER, self.model_dump_json())
