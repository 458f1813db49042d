"""A damaged file is read, or gets an ``InputError``. ``TFRSDET_FUZZ`` sets how many of each format are tried."""

import os
import random
import re
import warnings
from contextlib import suppress

import pytest

from data_tools.errors import InputError
from data_tools.inspection import inspect
from data_tools.sources import read_sources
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


def damaged(text, chance):
    parts = re.findall(r"[\w.]+|\W", text)
    for _ in range(chance.choice([1, 1, 2, 4])):
        words = [index for index, part in enumerate(parts) if part.strip()] or [0]
        start = chance.choice(words)
        end = start + chance.choice([1, 1, 1, 3, 20])
        parts[start:end] = chance.choice(
            [[chance.choice(TOKENS)]] * 3 + [[], parts[start:end] * 2, parts[start:end][::-1]]
        )
    return "".join(parts)


def survives(kind, folder):
    with suppress(InputError), warnings.catch_warnings(action="error", category=RuntimeWarning):
        read(kind, folder)
        if kind not in ("results", "experiment"):
            inspect(read_sources([folder]))
    return True


@pytest.mark.parametrize("kind", KINDS)
def test_random_damage(tmp_path, kind):
    files = files_of(kind)
    lay_out(tmp_path, files)
    path, text = next(iter(files.items()))
    for seed in range(ROUNDS):
        content = damaged(text, random.Random(seed))
        write(tmp_path / path, content)
        print(seed, repr(content[:2000]))
        assert survives(kind, tmp_path)
