"""Imports point one way, and every library that is imported is a declared dependency."""

import ast
import configparser
import re
import sys
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each may import only those before it.
ORDER = [
    "data_tools",
    *(f"tfrsdet.{name}" for name in ("settings", "experiment_files", "geometry", "layers", "models")),
]
ORDER += [f"tfrsdet.{name}" for name in ("inference", "evaluation", "training", "studies", "cli", "__main__")]


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{name.name}" for name in node.names))


IMPORTS = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): set(imports_of(file))
    for package in ("data_tools", "tfrsdet")
    for file in ROOT.glob(f"{package}/**/*.py")
    if file.stem != "__init__"
}


def rank(module):
    return next(index for index, package in enumerate(ORDER) if f"{module}.".startswith(f"{package}."))


def test_imports_point_one_way():
    ours = {module: names & IMPORTS.keys() for module, names in IMPORTS.items()}
    assert [(module, name) for module, names in ours.items() for name in names if rank(name) > rank(module)] == []
    assert not [
        module for module, names in IMPORTS.items() if "tfrsdet" in names and rank(module) < rank("tfrsdet.cli")
    ]
    TopologicalSorter(ours).prepare()  # Raises for a cycle.


def test_every_library_is_declared():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg")
    declared = set(re.findall(r"(?m)^[\w-]+", settings["options"]["install_requires"].lower().replace("_", "-")))
    used = {name.partition(".")[0] for names in IMPORTS.values() for name in names}
    used -= {*sys.stdlib_module_names, "tfrsdet", "data_tools", "distributed"}
    providers = packages_distributions()
    assert [name for name in used if not declared & {each.lower().replace("_", "-") for each in providers[name]}] == []
