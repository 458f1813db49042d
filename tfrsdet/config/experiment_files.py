"""Reads an experiment from a YAML file, its bases and ``--set``, with errors that name the line."""

import os
from collections.abc import Iterable, Mapping
from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any

import pydantic

from data_tools import limits
from data_tools.errors import InputError
from data_tools.files.yaml_texts import line_of, parse_yaml, read_yaml
from tfrsdet.config.settings import (
    DataSettings,
    Experiment,
    RotatedSettings,
    ScanSettings,
    Settings,
    YoloSettings,
    kind_of,
)

# Changes to an experiment, by names such as ``train.batch``.
Overrides = Mapping[str, Any]

_NETWORKS: dict[str, type[Settings]] = {"rotated": RotatedSettings, "yolov2": YoloSettings, "scan": ScanSettings}


def named_experiments() -> dict[str, Path]:
    """The experiments installed with the package, by name."""
    folder = Path(str(resources.files("tfrsdet.experiments")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_experiment(name: str, overrides: Overrides | None = None) -> Experiment:
    """Reads a named experiment or a YAML file, then applies the overrides."""
    path, overrides = _locate(name, Path()), overrides or {}
    values = reduce(_merged, [*_read_with_bases(path, ()).values(), *_nested(overrides)])
    try:
        experiment = Experiment.model_validate(_without_nulls(values))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        keys = [str(part) for part in problem["loc"] if part not in _NETWORKS]
        setting = ".".join(keys[:2])
        given = [f"{key}={value}" for key, value in overrides.items() if f"{key}.".startswith(f"{setting}.")]
        where = f"--set {given[-1]}" if given else f"{path}:{line_of(path, keys)}"
        raise InputError(f"{where}: {_explain(problem['type'], problem['msg'], keys, values)}") from None
    return experiment.model_copy(update={"data": _heeding(experiment.data, stated_settings(name, overrides))})


def parse_overrides(texts: Iterable[str]) -> dict[str, Any]:
    """The values of ``--set``, each written as ``section.key=value`` with the value in YAML."""
    overrides = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and "." in name):
            raise InputError(f"--set {text}: expected section.key=value, such as train.batch=8")
        overrides[name] = parse_yaml(value, f"--set {text}")
    return overrides


def stated_settings(name: str | None, overrides: Overrides) -> frozenset[str]:
    """The names of what the user states, in overrides or in files of their own: not what a named experiment holds."""
    files = _read_with_bases(_locate(name, Path()), ()) if name else {}
    own = [values for path, values in files.items() if path not in named_experiments().values()]
    groups = _without_nulls(reduce(_merged, [*own, *_nested(overrides)], {}))
    return frozenset(f"{group}.{key}" for group, values in groups.items() for key in values)


def _heeding(data: DataSettings, stated: frozenset[str]) -> DataSettings:
    """The settings, without the automatic choices that would replace a stated one."""
    tiling = {"data.mode", "data.size", "data.overlap", "data.scales"}
    if "data.scales" in stated and data.scales != (1.0,) and data.mode != "tile":
        raise InputError("data.scales needs data.mode: tile; whole images are resized to data.size")
    if "data.scales" in stated:
        data = data.model_copy(update={"adapt": False, "fit": None})
    return data.model_copy(update={"adapt": False}) if stated & tiling and "data.adapt" not in stated else data


def _explain(kind: str, message: str, keys: list[str], values: dict[str, Any]) -> str:
    if kind.startswith("union_tag"):
        return f"network.kind: choose from {', '.join(_NETWORKS)}"
    if kind != "extra_forbidden":
        return f"{'.'.join(keys[:2]) or 'the experiment'}: {message.removeprefix('Value error, ')}"
    group: type[Settings] = Experiment if len(keys) == 1 else type(getattr(Experiment(), keys[0]))
    group = _NETWORKS[kind_of(values["network"])] if group is RotatedSettings else group
    return f"unknown setting {'.'.join(keys)!r}; choose from {', '.join(group.model_fields)}"


def _locate(name: str, folder: Path) -> Path:
    named = named_experiments()
    if name in named:
        return named[name]
    if os.path.isfile(folder / name):  # noqa: PTH113 - Path.is_file raises for an overlong name.
        return folder / name
    raise InputError(f"{name}: no such experiment; give a YAML file or one of {', '.join(named)}")


def _read_with_bases(path: Path, children: tuple[Path, ...]) -> dict[Path, dict[str, Any]]:
    """The values in a file and in each of its bases, the deepest base first."""
    if path.resolve() in children:
        raise InputError(f"{path}: the experiment is its own base")
    limits.check(path, len(children), limits.DEEPEST_NESTING, "experiments based on it, one on another")
    values = read_yaml(path)
    if "base" not in values:
        return {path: values}
    try:
        base = _locate(str(values.pop("base")), path.parent)
    except InputError as error:
        raise InputError(f"{path}:{line_of(path, ['base'])}: {error}") from None
    return {**_read_with_bases(base, (*children, path.resolve())), path: values}


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, dict) and isinstance(base.get(key), dict)
        # Another kind of network has other settings, so it inherits none.
        inherits = both_groups and value.get("kind", kind_of(base[key])) == kind_of(base[key])
        merged[key] = _merged(base[key], value) if inherits else value
    return merged


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    """Without the settings that are ``null``, which stands for the default."""
    return {
        name: {key: value for key, value in group.items() if value is not None} if isinstance(group, dict) else group
        for name, group in values.items()
    }


def _nested(overrides: Overrides) -> list[dict[str, Any]]:
    """Each override in the shape of a file's values."""
    nested = []
    for name, value in overrides.items():
        section, dot, key = name.partition(".")
        if not dot:
            raise InputError(f"unknown setting {name!r}; a setting is named with its section, as in train.batch")
        nested.append({section: {key: os.fspath(value) if isinstance(value, os.PathLike) else value}})
    return nested
