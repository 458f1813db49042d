"""Imports point one way, and every library that is imported is a declared dependency."""

import ast
import configparser
import re
import sys
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each may import only those before it, and those on its own line.
ORDER = [
    ("config", "devices"),
    ("geometry",),
    ("ops",),
    ("layers",),
    ("models", "model_file"),
    ("inference",),
    ("exporting",),
    ("evaluation",),
    ("training",),
    ("studies",),
    ("api",),
    ("cli", "__main__"),
]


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
    top, package, *_ = module.split(".")
    return -1 if top == "data_tools" else next(index for index, line in enumerate(ORDER) if package in line)


def test_imports_point_one_way():
    ours = {module: names & IMPORTS.keys() for module, names in IMPORTS.items()}
    assert [(module, name) for module, names in ours.items() for name in names if rank(name) > rank(module)] == []
    assert not [
        module for module, names in IMPORTS.items() if "tfrsdet" in names and rank(module) < rank("tfrsdet.api")
    ]
    TopologicalSorter(ours).prepare()  # Raises for a cycle.


def test_every_library_is_declared():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg")
    required = settings["options"]["install_requires"] + settings["options.extras_require"]["export"]
    declared = set(re.findall(r"(?m)^[\w-]+", required.lower().replace("_", "-")))
    used = {name.partition(".")[0] for names in IMPORTS.values() for name in names}
    used -= {*sys.stdlib_module_names, "tfrsdet", "data_tools", "distributed"}
    providers = packages_distributions()
    assert [name for name in used if not declared & {each.lower().replace("_", "-") for each in providers[name]}] == []
