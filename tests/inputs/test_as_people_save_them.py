import re
from pathlib import Path

import pytest

from data_tools.errors import InputError
from tests.inputs.samples import KINDS, files_of, lay_out, read

HARMLESS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: re.sub(r"(?m)^ +|(?<=\d) (?=[\d.])", "\t", text),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("change", HARMLESS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_reads_like_a_clean_file(tmp_path, kind, change):
    files = files_of(kind)
    changed = lay_out(tmp_path / "changed", {path: HARMLESS[change](text) for path, text in files.items()})
    assert read(kind, changed) == read(kind, lay_out(tmp_path / "clean", files))


@pytest.mark.parametrize("kind", KINDS)
def test_folders_and_suffixes_in_capitals(tmp_path, kind):
    files = files_of(kind)
    shouted = {
        str(Path(str(path.parent).upper(), path.stem + path.suffix.upper())): files[str(path)]
        for path in map(Path, files)
    }
    assert read(kind, lay_out(tmp_path / "changed", shouted)) == read(kind, lay_out(tmp_path / "clean", files))


@pytest.mark.parametrize("kind", KINDS)
def test_names_in_other_scripts(tmp_path, kind):
    stem, name = "Порт 港", "船é"
    ours = repr(read(kind, lay_out(tmp_path / "данные", files_of(kind, stem, name), stem)))
    plain = repr(read(kind, lay_out(tmp_path / "clean", files_of(kind))))
    assert ours.replace(stem, "a").replace(name, "ship") == plain


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("kind", KINDS)
def test_another_encoding_reads_alike_or_is_named(tmp_path, kind, encoding):
    files = files_of(kind, name="pétrolier")
    changed = lay_out(tmp_path / "changed", {path: text.encode(encoding) for path, text in files.items()})
    try:
        understood = read(kind, changed)
    except InputError as error:
        understood = str(error)
        assert re.search(r":\d+: .*(UTF-8|encoding)", understood)
    else:
        assert understood == read(kind, lay_out(tmp_path / "clean", files))


@pytest.mark.parametrize("kind", ["dota", "coco"])
def test_an_image_whose_accents_macos_took_apart_is_found(tmp_path, kind):
    (scene,) = read(kind, lay_out(tmp_path, files_of(kind, "caf\u00e9"), "cafe\u0301"))
    assert scene[:3] == ("caf\u00e9", "", True)
