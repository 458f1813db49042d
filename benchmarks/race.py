"""Times tfrsdet and its peers in turn, on the same machine and inputs. ``make benchmark`` runs this."""

import argparse
import compileall
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.inputs import lay_out
from benchmarks.timing import CORES, TFRSDET, measure

OURS = (sys.executable, "-m", "benchmarks.ours")
_UNITS: dict[str, Callable[[float], float]] = {"s": float, "ms": lambda s: 1000 * s, "images/s": lambda s: 1 / s}


class Row(NamedTuple):
    """Commands by name, of which the first is ours. Unless the unit is ``s``, each prints its seconds an image."""

    title: str
    unit: str
    target: float | None
    commands: dict[str, Sequence[object]]


def rows(work: Path, peers: Path) -> dict[str, Row]:
    """By the names that ``--rows`` takes. ``out`` is empty before each command, and so is our cache for ``cold``."""
    out, models, photos = work / "out", work / "models", work / "photos"
    peer, devkit = (peers / "python", Path(__file__).with_name("peers") / "run.py"), peers / "dotadevkit"
    photo, ships = min(photos.iterdir()), (*TFRSDET, "predict", "--model", "ships", "--out", out)
    yolo = (peers / "yolo", "predict", "task=obb", f"source={photo}", f"project={out}")
    light, yolo_data = (*OURS, "train", "hrsc_light", work / "records"), work / "ships" / "yolo" / "data.yaml"
    tiles = ("--scale", 1, "--tile", 640, "--overlap", 128, "--format", "json")
    scored = (work / "results" / "Task1_{:s}.txt", work / "labels" / "{:s}.txt", work / "names.txt", "1.0")

    def tiling(title: str, scenes: Path) -> Row:
        commands = {
            "tfrsdet": (*TFRSDET, "convert", scenes / "dota", "--exp", "dota", "--out", out),
            "dotadevkit": (*peer, "devkit_split", scenes / "dota" / "train", out),
            "Ultralytics": (*peer, "ultralytics_split", scenes / "yolo", out),
        }
        return Row(title, "s", 2, commands)

    latency = {
        "tfrsdet": (*OURS, "latency", "auto", photos),
        "YOLO26n, 640 x 640": (*peer, "latency", models, "square", photos),
        "YOLO26n, any shape": (*peer, "latency", models, "dynamic", photos),
        "YOLO26n, fixed 640 x 448": (*peer, "latency", models, "wide", photos),
    }
    runtimes = {name: (*OURS, "latency", name, photos) for name in ("openvino", "openvino-float32", "tensorflow")}
    runtimes["SavedModel"] = (*OURS, "serve", work / "savedmodel", photos)
    scene = {
        "tfrsdet": (*ships, work / "mosaic.jpg", *tiles),
        "SAHI": (*peer, "sliced", models, work / "mosaic.jpg", out / "found.json"),
    }
    cold = {
        "tfrsdet": ("env", f"XDG_CACHE_HOME={out}/cache", *ships, photo),
        "yolo predict, PyTorch": (*yolo, f"model={models}/square.pt"),
        "yolo predict, OpenVINO": (*yolo, f"model={models}/square_openvino_model"),
    }
    training = {"tfrsdet": (*light, "whole"), "YOLO26n": (*peer, "train", yolo_data, out)}
    scoring = {
        "tfrsdet": (*TFRSDET, "evaluate", work / "labels", "--detections", work / "results"),
        "dotadevkit": (devkit, "evaluate", *scored),
    }
    merging = {
        "tfrsdet": (*TFRSDET, "merge", work / "tile-results", "--out", out),
        "dotadevkit, a process a core": (devkit, "merge", work / "tile-results", out, CORES, 0.1),
        "dotadevkit, one process": (devkit, "merge", work / "tile-results", out, 1, 0.1),
    }
    paper = {"tfrsdet": (*OURS, "paper", "default"), "float32, dense angles": (*OURS, "paper", "dense")}
    pipeline = {"the pipeline, on one core": (*light, "pipeline"), "the step, on all": (*light, "step")}
    return {
        "latency": Row("File to boxes", "ms", 2, latency),
        "scene": Row("6000 x 4000 scene", "s", 3, scene),
        "cold": Row("Cold start", "s", 2, cold),
        "training": Row("Training", "images/s", 2, training),
        "scoring": Row("Scoring", "s", 4, scoring),
        "merging": Row("Merging", "s", 4, merging),
        "tiling": tiling("Tiling", work / "scenes1"),
        "tiling10": tiling("Tiling ten times as much", work / "scenes10"),
        "paper": Row("The paper's network", "ms", 3, paper),
        "pipeline": Row("Input pipeline", "images/s", 1, pipeline),
        "runtimes": Row("Our other runtimes", "ms", None, runtimes),
    }


def race(row: Row, rounds: int, out: Path, environment: dict[str, str]) -> list[str]:
    """A table line for each contender. They take turns, so that a busy spell of the machine slows them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in row.commands}
    peaks = dict.fromkeys(row.commands, 0)
    for _ in range(rounds):
        for name, words in row.commands.items():
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            taken = measure(words, environment)
            seconds[name].append(taken.seconds if row.unit == "s" else float(taken.words[-1]))
            peaks[name] = max(peaks[name], taken.peak)
    lines, ours = [], statistics.median(next(iter(seconds.values())))
    for name, times in seconds.items():
        least, median, most = (f(map(_UNITS[row.unit], times)) for f in (min, statistics.median, max))
        ratio = f"{statistics.median(times) / ours:.1f}" if lines else ""
        cells = ["" if lines else row.title, name, f"{median:.3g} {row.unit}", f"{least:.3g} to {most:.3g}"]
        lines.append(f"| {' | '.join(cells)} | {peaks[name] / 1e9:.2f} | {ratio} | {(ratio and row.target) or ''} |")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' environment")
    parser.add_argument("--data", type=Path, help="the public data sets (default: drawn inputs)")
    parser.add_argument("--rows", nargs="+", help="only these rows")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="keep the inputs in this folder, and use them again")
    arguments = parser.parse_args()
    for package in ("data_tools", "tfrsdet"):  # As pip does for the peers.
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        work, peers = (arguments.keep or Path(scratch)).absolute(), arguments.peers.absolute() / "bin"
        quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "OPENVINO_TELEMETRY_OPTOUT": "1"}
        environment = {**quiet, "YOLO_CONFIG_DIR": str(work), "CUDA_VISIBLE_DEVICES": ""}
        if not (work / "savedmodel").exists():
            (work / "models").mkdir(parents=True)
            lay_out(arguments.data, work)
            measure([peers / "yolo", "settings", "sync=False"], environment)
            measure(
                [peers / "python", Path(__file__).with_name("peers") / "run.py", "export", work / "models"], environment
            )
            measure([*TFRSDET, "convert", work / "ships" / "dota", "--exp", "hrsc_light", "--out", work / "records"])
            measure([*TFRSDET, "export", "ships", "--out", work / "savedmodel"])
        print(f"{CORES} cores, {'public' if arguments.data else 'drawn'} data, {arguments.rounds} rounds\n")
        print("| Work | By | Median | Range | Peak GB | We are faster by | Target |" + "\n" + "| --- " * 7 + "|")
        for name, row in rows(work, peers).items():
            if name in (arguments.rows or [name]):
                print(*race(row, arguments.rounds, work / "out", environment), sep="\n", flush=True)


if __name__ == "__main__":
    main()
