"""Installs the package as a user would, and uses it outside the checkout: ``python -m tests.installing PYTHON``."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from data_tools.synthetic import write_scenes

ROOT = Path(__file__).parents[1]


def run(*words, cwd=None):
    result = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert not result.returncode, result.stdout + result.stderr
    return result


def build_wheel(folder):
    """From a copy, so that nothing is left in the checkout, and nothing stale is taken from it."""
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "work", "build", "*.egg-info"))
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", folder, folder / "source")
    shutil.rmtree(folder / "source")
    return next(folder.glob("*.whl"))


def use(environment, folder):
    """Predicts, trains a named experiment and writes a report, which between them need every kind of packaged file."""
    write_scenes(folder / "scenes", {"train": range(2), "val": range(2, 3)}, 128, 128)
    where = run(environment / "bin" / "python", "-c", "import tfrsdet; print(tfrsdet.__file__)", cwd=folder).stdout
    assert Path(where.strip()).is_relative_to(environment)
    small = "--steps 1 --set train.batch=2 train.optimizer=adamw train.validate_every=0"
    printed = "".join(
        run(environment / "bin" / "tfrsdet", *line.split(), cwd=folder).stderr
        for line in (
            "predict scenes/val --out found",
            "convert scenes --out records",
            f"train dota_light --data records --out run --from aerial {small}",
            "evaluate scenes --model aerial --report report.html",
        )
    )
    assert json.loads((folder / "found" / "scene0002.json").read_text())["width"] == 128
    return printed


if __name__ == "__main__":
    for way in ("wheel", "git URL"):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            run(sys.argv[1], "-m", "venv", folder / "env")
            run(folder / "env/bin/pip", "install", build_wheel(folder) if way == "wheel" else f"git+{ROOT.as_uri()}")
            print(use(folder / "env", folder))
            demo = run(folder / "env/bin/tfrsdet", "demo", cwd=folder)
            print(
                run(sys.argv[1], "--version").stdout.strip(), f"from a {way}:", demo.stdout.splitlines()[-1], flush=True
            )
