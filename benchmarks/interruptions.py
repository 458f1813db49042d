"""Kills each command that writes at random moments, and fills the disk under it.

python -m benchmarks.interruptions --small-disk FOLDER

FOLDER must be a small file system of its own, such as ``mount -t tmpfs -o size=200m``, because it is filled.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import TFRSDET
from data_tools.records.samples import read_manifest
from data_tools.synthetic import write_scenes
from tfrsdet.model_file import read_arrays

LARGEST_DISK = 10**9
SMALL = ("network.width=16", "train.batch=2", "augment.crop=64", "train.optimizer=adamw", "train.checkpoint_every=3")


def contents(folder: Path) -> dict[str, bytes]:
    """The visible files. TensorBoard's logs and a SavedModel's program are not the same bytes twice."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pb")
    names = (file.relative_to(folder) for file in files)
    return {str(n): (folder / n).read_bytes() for n in names if not any(p[0] == "." or p == "logs" for p in n.parts)}


def start(words: Sequence[object], out: Path) -> subprocess.Popen[str]:
    return subprocess.Popen([*TFRSDET, *map(str, words), "--out", out], stderr=subprocess.PIPE, text=True)


def finish(words: Sequence[object], out: Path) -> None:
    process = start(words, out)
    messages = process.communicate()[1]
    assert not process.returncode, messages


def until_it_writes(process: subprocess.Popen[str], out: Path) -> None:
    """Start-up takes most of a short command's time, and a kill there shows nothing."""
    while process.poll() is None and not any(out.parent.glob("**/.tfrsdet-partial-*")):
        time.sleep(0.001)


def check_whole(name: str, out: Path, earlier: dict[str, bytes], expected: dict[str, bytes]) -> None:
    """Each file is still there, and is the earlier one or the final one."""
    left = contents(out)
    if name == "train":
        for file in ("checkpoint.safetensors", "model.safetensors"):
            read_arrays(out / file)
    elif name == "export":
        assert left in (earlier, expected)
    else:
        assert earlier.keys() & expected.keys() <= left.keys()
        assert all(content in (earlier.get(file), expected.get(file)) for file, content in left.items())
    if name == "convert":
        assert all((out / shard.file).is_file() for shard in read_manifest(out).shards)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--small-disk", type=Path)
    parser.add_argument("--commands", nargs="+", default=["convert", "predict", "export", "train"])
    arguments, rng = parser.parse_args(), random.Random(0)
    disk = arguments.small_disk
    if disk and shutil.disk_usage(disk).total > LARGEST_DISK:
        raise SystemExit(f"{disk}: is on a disk of over {LARGEST_DISK:,} bytes, which will not be filled")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        write_scenes(work / "in", {"train": range(24)}, 512, 512)
        finish(["convert", work / "in", "--tile", 128], work / "records")
        training = ["train", "demo", "--data", work / "records", "--set", *SMALL]
        # What left the earlier output, the command to interrupt, and for how long it writes.
        plans = {
            "convert": (["convert", work / "in", "--tile", 200], ["convert", work / "in", "--tile", 256], 0.3),
            "predict": (["predict", work / "in"], ["predict", work / "in", "--min-score", 0.05], 1.0),
            "export": (["export", "ships"], ["export", "aerial"], 0.5),
            "train": ([*training, "--steps", 3], [*training, "--steps", 120], 0.15),
        }
        for name in arguments.commands:
            interrupt(name, *plans[name], work / name, arguments.kills, disk, rng)


def interrupt(
    name: str,
    first: Sequence[object],
    second: Sequence[object],
    seconds: float,
    work: Path,
    kills: int,
    disk: Path | None,
    rng: random.Random,
) -> None:
    """A training run is killed again and again on its way to the end; any other command starts afresh each time."""

    def copy_earlier(parent: Path) -> Path:
        shutil.rmtree(parent, ignore_errors=True)
        return shutil.copytree(work / "earlier" / "out", parent / "out")

    finish(first, work / "earlier" / "out")
    finish(second, copy_earlier(work / "expected"))
    earlier, expected = (contents(work / folder / "out") for folder in ("earlier", "expected"))
    out, killed = copy_earlier(work / "tried"), 0

    def recover(out: Path) -> None:
        finish(second, out)
        assert contents(out) == expected
        assert not any(out.parent.glob("**/.tfrsdet-partial-*"))

    while killed < kills:
        for leftover in list(out.glob(".tfrsdet-partial-*")):
            leftover.unlink()
        process = start(second, out)
        until_it_writes(process, out)
        if name == "train":  # It writes its settings long before its first step.
            time.sleep(0.5)
            until_it_writes(process, out)
        time.sleep(rng.uniform(0, seconds))
        process.kill()
        process.communicate()
        killed += process.returncode == -signal.SIGKILL
        check_whole(name, out, earlier, expected)
        if name != "train" or killed == kills or not process.returncode:
            recover(out)
            out = copy_earlier(work / "tried")
    print(f"{name}: {kills} kills lost nothing, and the reruns gave the same files", flush=True)

    for share in (0, 0.3, 0.7) if disk else ():
        out, ballast = copy_earlier(disk / "tried"), disk / "ballast"
        room = share * max(map(len, expected.values()))
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, int(shutil.disk_usage(disk).free - room))
        process = start(second, out)
        messages = process.communicate()[1]
        ballast.unlink()
        assert process.returncode == 1, messages
        assert "Traceback" not in messages, messages
        check_whole(name, out, earlier, expected)
        recover(out)
        print(f"{name}, with {room:.0f} bytes free: {messages.splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    main()
