"""A damaged file is read, or gets an error that names it. ``TFRSDET_FUZZ`` sets how many of each format are tried."""

import json
import os
import random
import re
import warnings

import pytest

from data_tools.errors import InputError
from data_tools.formats.sources import read_sources
from data_tools.inspection import inspect
from tests.inputs.samples import KINDS, files_of, lay_out, read
from tests.support import write

ROUNDS = int(os.environ.get("TFRSDET_FUZZ", "60"))
TOKENS = [
    *[
        "nan",
        "inf",
        "-1",
        "0",
        "1e999",
        "1e30",
        "1e-320",
        "²",
        "٣",
        "1_0",
        "0x1",
        "1,5",
        "null",
        "true",
        "[]",
        "{}",
        "[[]]",
        "[1]",
        "[[1,2]]",
        "''",
        '""',
        '"a"',
        "\\ud800",
    ],
    *[
        "<",
        ">",
        "</a>",
        "&a;",
        "&",
        "*",
        "*a",
        "&a",
        "!!binary",
        "!!set",
        "!!int",
        "?",
        ":",
        "-",
        "#",
        "...",
        "---",
        "<<",
        "../..",
        "/",
        "\\",
        "\x00",
        "\x85",
        "\u2028",
        "\ufeff",
    ],
    *("", "\n", "9" * 5000, "a" * 5000, "2020-13-45", "{1: 2}", '{"a": 1}'),
]


def damaged(text, rng):
    parts = re.findall(r"[\w.]+|\W", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        words = [index for index, part in enumerate(parts) if part.strip()] or [0]
        start = rng.choice(words)
        end = start + rng.choice([1, 1, 1, 3, 20])
        parts[start:end] = rng.choice([[rng.choice(TOKENS)]] * 3 + [[], parts[start:end] * 2, parts[start:end][::-1]])
    return "".join(parts)


def complaint(kind, folder):
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            read(kind, folder)
            if kind not in ("results", "experiment"):
                inspect(read_sources([folder]))
    except InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize("kind", KINDS)
def test_random_damage(tmp_path, kind):
    files = files_of(kind)
    lay_out(tmp_path, files)
    path, text = next(iter(files.items()))
    for seed in range(ROUNDS):
        content = damaged(text, random.Random(seed))
        write(tmp_path / path, content)
        print(seed, repr(content[:2000]))
        assert str(tmp_path) in (complaint(kind, tmp_path) or str(tmp_path))


def test_a_list_is_no_class(tmp_path):
    text = files_of("layer", name="SHIP")["labels.geojson"].replace('"SHIP"', "[1, 2]")
    with pytest.raises(InputError, match="feature 0: the field 'class' is empty, or not one name"):
        read("layer", lay_out(tmp_path, {"labels.geojson": text}))


def test_an_open_ring_is_closed_and_noted(tmp_path):
    layer = json.loads(files_of("layer")["labels.geojson"])
    layer["features"][0]["geometry"]["coordinates"][0].pop()
    source = read_sources([lay_out(tmp_path, {"labels.geojson": json.dumps(layer)})])
    assert source.object_counts() == {"ship": 1}
    assert "Non closed ring" in source.notes["faults that GDAL passed over"][0]
