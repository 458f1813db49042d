"""Carries on a folder of results of format 2, which release 0.3.0 wrote.

That release kept one digest of the model and the options, and another of each image's path, size and time. Both are
worked out again here as it did, to learn which of its scenes are finished.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_tools.files.writing import checksum, fingerprint
from tfrsdet.inference.output_folder import FinishedScene, OutputFolder
from tfrsdet.inference.scaling import PredictOptions
from tfrsdet.model_file import Model, digest_of, stored_description

# What it left out of a model's digest. No key is in two groups, but for those that depend on the kind of network.
_DEFAULTS: dict[str, Any] = {
    **{"version": 3, "scale": 1.0, "resolution": None, "min_score": 0.3, "trained_on": [], "held_out": {}},
    **{"our_scale": False, "steps_to_go": 0, "colouring": {}, "bands": None, "band_counts": [], "stretch": [0.1, 99.9]},
    **{"kind": "rotated", "fusion": "bidirectional", "first_level": 3, "top_level": 7, "batch_norm": False},
    **{"attention": "mfsm", "share_attention": True, "subnet_depth": 4, "share_subnets": True, "separable_p3": False},
    **{"output_kernel": 3, "objective": "aligned", "anchors": [], "angle": "csl", "csl_window": "gaussian"},
    **{"csl_radius": 6, "maps": [136, 272, 544], "dropout": 0.05},
}
_DEFAULTS_OF_KINDS: dict[str, dict[str, Any]] = {
    "rotated": {"backbone": "resnet50", "width": 256, "nms_iou": 0.3},
    "yolov2": {"backbone": "darknet19", "width": 1024, "nms_iou": 0.45},
}


def settings_in_0_3(path: Path, model: Model, runtime: str, search: PredictOptions, min_score: float | None) -> str:
    """Its digest of the model that is stored at ``path``, and of these options."""
    description = _without_defaults(json.loads(stored_description(path)))
    digest = digest_of(json.dumps(description, separators=(",", ":"), ensure_ascii=False), model.weights)
    options = {name: getattr(search, name) for name in ("tile", "overlap", "scale", "bands", "flips", "zooms", "step")}
    options["zooms"] = search.zooms or (1.0,)
    return fingerprint(
        digest, runtime, _Verbatim(f"Search({', '.join(f'{k}={v!r}' for k, v in options.items())})"), min_score
    )


def upgrade(folder: OutputFolder, images: Sequence[Path], digest: str, old_settings: str, settings: str) -> None:
    """Gives its scenes an identity, and today's digest of the settings where the old one stands for the same."""
    namesakes = defaultdict(list)
    for image in images:
        namesakes[image.name].append(image)
    all_settings = set()
    for name, text in folder.index.scenes.items():
        if (finished := FinishedScene.read(folder.path, name)) is None:
            continue
        changes: dict[str, Any] = {"settings": settings} if finished.settings == old_settings else {}
        image = Path(text)
        for candidate in [image] if image.exists() else namesakes[image.name]:
            status = candidate.stat()
            if finished.image == fingerprint((str(image.resolve()), status.st_size, status.st_mtime_ns)):
                # It watched no other file, so a scene that has more of them will be searched again.
                changes |= {"image": text, "identity": (checksum(candidate),)}
        finished = finished.model_copy(update=changes)
        finished.save(folder.path, name)
        all_settings.add(finished.settings)
    if all_settings <= {settings}:
        folder.index.model = digest


class _Verbatim(str):
    __repr__ = str.__str__


def _without_defaults(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_defaults, value))
    if not isinstance(value, dict):
        return value
    defaults = _DEFAULTS | _DEFAULTS_OF_KINDS.get(value.get("kind", ""), {})
    kept = {key: _without_defaults(each) for key, each in value.items()}
    return {key: each for key, each in kept.items() if key not in defaults or each != defaults[key]}
