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
PEER = Path(__file__).with_name("peers") / "run.py"
_UNITS: dict[str, Callable[[float], float]] = {
    "s": float,
    "ms": lambda s: 1e3 * s,
    "ns a pixel": lambda s: 1e9 * s,
    "images/s": lambda s: 1 / s,
}
_OFFLINE = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1"}


class Entry(NamedTuple):
    """A command, and the aim for its time or its ratio to ours. Unless it is timed ``whole``, it prints seconds."""

    words: Sequence[object]
    aim: str = ""
    whole: bool = True


class Row(NamedTuple):
    """Entries by name, of which the first is ours. One that trains may be too ``slow`` to run more than once."""

    title: str
    unit: str
    entries: dict[str, Entry]
    slow: bool = False


def printing(*words: object, aim: str = "") -> Entry:
    """A command that times itself."""
    return Entry(words, aim, whole=False)


def prediction_rows(work: Path, peers: Path) -> dict[str, Row]:
    """By the names that ``--rows`` takes. ``out`` is empty before each command, and so is our cache for ``cold``."""
    out, models, photos, peer = work / "out", work / "models", work / "photos", (peers / "python", PEER)
    photo, ships = min(photos.iterdir()), (*TFRSDET, "predict", "--model", "ships", "--out", out)
    yolo, found = (peers / "yolo", "predict", "task=obb", f"source={photo}", f"project={out}"), out / "found.json"
    aerial = (*TFRSDET, "predict", work / "crowded", "--format", "json", "--out", out)

    def on_tiles(export: str, folder: str) -> Entry:
        return Entry((*peer, "tiles", models, export, work / folder, found), "2")

    crowded = {
        "tfrsdet": Entry(aerial),
        "tfrsdet, down to a score of 0.01": Entry((*aerial, "--min-score", 0.01)),
        "our network alone": printing(*OURS, "network", work / "crowded", aim="0.75"),
        "YOLO26n, our tiles": on_tiles("tiles", "same-tiles"),
        "YOLO26n in int8, fixed shapes": on_tiles("{}_int8", "plain-tiles"),
        "SAHI": Entry((*peer, "sliced", models, "1024x1024_int8", 1024, work / "crowded", found), "4"),
    }
    latency = {
        "tfrsdet": printing(*OURS, "latency", "auto", photos),
        "YOLO26n, 640 x 640": printing(*peer, "latency", models, "square", photos, aim="2"),
        "YOLO26n, fixed 640 x 448": printing(*peer, "latency", models, "wide", photos, aim="1.6"),
        "YOLO26n in int8, fixed 640 x 448": printing(*peer, "latency", models, "wide_int8", photos),
    }
    names = "openvino", "openvino-float32", "tensorflow"
    runtimes = {name: printing(*OURS, "latency", name, photos) for name in names}
    runtimes["SavedModel"] = printing(*OURS, "serve", work / "savedmodel", photos)
    scene = {
        "tfrsdet": Entry((*ships, work / "mosaic.jpg", "--scale=1", "--tile=640", "--overlap=128", "--format=json")),
        "SAHI": Entry((*peer, "sliced", models, "square", 640, work / "mosaic.jpg", found), "3"),
    }
    cold = {
        "tfrsdet": Entry(("env", f"XDG_CACHE_HOME={out}/cache", *ships, photo)),
        "yolo predict, PyTorch": Entry((*yolo, f"model={models}/square.pt"), "2"),
        "yolo predict, OpenVINO": Entry((*yolo, f"model={models}/square_openvino_model"), "2"),
    }
    paper = {
        "tfrsdet": printing(*OURS, "paper", "default"),
        "float32, dense angles": printing(*OURS, "paper", "dense", aim="3"),
    }
    wide = {
        "80,000 px wide": printing(*OURS, "wide", work / "80000.tif"),
        "8,000 px wide": printing(*OURS, "wide", work / "8000.tif", aim="1"),
    }
    return {
        "crowded": Row("Crowded scenes", "s", crowded),
        "latency": Row("File to boxes", "ms", latency),
        "scene": Row("6000 x 4000 scene", "s", scene),
        "cold": Row("Cold start", "s", cold),
        "wide": Row("Reading a compressed scene", "ns a pixel", wide),
        "paper": Row("The paper's network", "ms", paper),
        "runtimes": Row("Our runtimes, file to boxes", "ms", runtimes),
    }


def training_rows(work: Path, peers: Path) -> dict[str, Row]:
    """As ``prediction_rows``."""
    out, light = work / "out", (*OURS, "train", "hrsc_light", work / "records")
    tuning = ("--data", work / "site-records", "--out", out / "run", "--from", "aerial")
    training = {
        "tfrsdet": printing(*light, "whole"),
        "YOLO26n": printing(peers / "python", PEER, "train", work / "ships" / "yolo" / "data.yaml", out, aim="2"),
    }
    pipeline = {
        "the pipeline, on one core": printing(*light, "pipeline"),
        "the step, on all": printing(*light, "step", aim="1"),
    }
    start = {"tfrsdet": Entry((*OURS, "second_step", *tuning), "10 s")}
    barely_trained = {"tfrsdet": printing(*OURS, "barely_trained", out, aim="100 ms")}
    return {
        "training": Row("Training", "images/s", training),
        "pipeline": Row("Input pipeline", "images/s", pipeline),
        "start": Row("train, to its second step", "s", start),
        "candidates": Row("evaluate, a barely trained model", "ms", barely_trained, slow=True),
        "tuning": Row("Fine-tuning", "s", {"tfrsdet": Entry((*TFRSDET, "train", *tuning), "156 s")}, slow=True),
    }


def devkit_rows(work: Path, peers: Path) -> dict[str, Row]:
    """As ``prediction_rows``."""
    out, peer, devkit = work / "out", (peers / "python", PEER), peers / "dotadevkit"
    scored = (work / "results" / "Task1_{:s}.txt", work / "labels" / "{:s}.txt", work / "names.txt", "1.0")

    def tiling(scenes: Path) -> dict[str, Entry]:
        return {
            "tfrsdet": Entry((*TFRSDET, "convert", scenes / "dota", "--exp", "dota", "--out", out)),
            "dotadevkit": Entry((*peer, "devkit_split", scenes / "dota" / "train", out), "2"),
            "Ultralytics": Entry((*peer, "ultralytics_split", scenes / "yolo", out), "2"),
        }

    scoring = {
        "tfrsdet": Entry((*TFRSDET, "evaluate", work / "labels", "--detections", work / "results")),
        "dotadevkit": Entry((devkit, "evaluate", *scored), "4"),
    }
    merging = {
        "tfrsdet": Entry((*TFRSDET, "merge", work / "tile-results", "--out", out)),
        "dotadevkit, a process a core": Entry((devkit, "merge", work / "tile-results", out, CORES, 0.1), "4"),
        "dotadevkit, one process": Entry((devkit, "merge", work / "tile-results", out, 1, 0.1), "4"),
    }
    return {
        "scoring": Row("Scoring", "s", scoring),
        "merging": Row("Merging", "s", merging),
        "tiling": Row("Tiling", "s", tiling(work / "scenes1")),
        "tiling10": Row("Tiling ten times as much", "s", tiling(work / "scenes10")),
    }


def race(row: Row, rounds: int, out: Path, environment: dict[str, str]) -> list[str]:
    """A table line for each entry. They take turns, so that a busy spell of the machine slows them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in row.entries}
    peaks = dict.fromkeys(row.entries, 0)
    for _ in range(1 if row.slow else rounds):
        for name, entry in row.entries.items():
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            taken = measure(entry.words, environment)
            seconds[name].append(taken.seconds if entry.whole else float(taken.words[-1]))
            peaks[name] = max(peaks[name], taken.peak)
    lines, ours = [], statistics.median(next(iter(seconds.values())))
    for name, times in seconds.items():
        least, median, most = (f(map(_UNITS[row.unit], times)) for f in (min, statistics.median, max))
        spread = f"{least:.3g} to {most:.3g}" if len(times) > 1 else "one run"
        ratio = f"{statistics.median(times) / ours:.2f}" if lines else ""
        cells = ["" if lines else row.title, name, f"{median:.3g} {row.unit}", spread, f"{peaks[name] / 1e9:.2f}"]
        lines.append(f"| {' | '.join(cells)} | {ratio} | {row.entries[name].aim} |")
    return lines


def prepare(data: Path | None, work: Path, peers: Path, environment: dict[str, str]) -> None:
    """The inputs, and each side's exported models."""
    (work / "models").mkdir(parents=True)
    lay_out(data, work)
    measure([peers / "yolo", "settings", "sync=False"], environment)
    measure([peers / "python", PEER, "export", work / "models", work / "ships" / "yolo" / "data.yaml"], environment)
    measure([*TFRSDET, "convert", work / "ships" / "dota", "--exp", "hrsc_light", "--out", work / "records"])
    measure([*TFRSDET, "convert", work / "sites", "--out", work / "site-records"])
    measure([*TFRSDET, "export", "ships", "--out", work / "savedmodel"])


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
        environment = {**_OFFLINE, "YOLO_CONFIG_DIR": str(work), "CUDA_VISIBLE_DEVICES": ""}
        if not (work / "savedmodel").exists():
            prepare(arguments.data, work, peers, environment)
        rows = prediction_rows(work, peers) | training_rows(work, peers) | devkit_rows(work, peers)
        print(f"{CORES} cores, {'public' if arguments.data else 'drawn'} data, {arguments.rounds} rounds\n")
        print("| Work | By | Median | Range | Peak GB | Ratio | Aim |" + "\n" + "| --- " * 7 + "|")
        for name in arguments.rows or rows:
            print(*race(rows[name], arguments.rounds, work / "out", environment), sep="\n", flush=True)


if __name__ == "__main__":
    main()
