"""A source -> a folder of sharded TFRecords. A rerun does only the scenes that are new, changed or unfinished."""

import json
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from data_tools.errors import InputError, raise_all
from data_tools.files import STATE_FOLDER, fingerprint, holding, replacing, write_text
from data_tools.framing import Framing
from data_tools.rasters import Raster
from data_tools.samples import MANIFEST, Manifest, Shard, read_manifest
from data_tools.sampling import Extras, SceneJob, longest_side
from data_tools.scenes import Source
from data_tools.texts import read_json
from data_tools.workers import Workers

SCENES_PER_SHARD = 64
MAX_SHARDS = 256
PLAIN = Extras()


def convert(
    source: Source,
    out: Path,
    framing: Framing,
    scales: Sequence[float],
    workers: Workers,
    extras: Extras = PLAIN,
    our_split: bool = False,
    our_scale: bool = False,
    headings: tuple[str, ...] = (),
) -> Manifest:
    """Writes the records of every scene that has an image. Scenes without a split go to ``train``.

    Nothing in ``out`` changes until every scene has been read: finished scenes wait in a hidden folder.

    Args:
        our_split: The source does not say what ``val`` is, so the records must.
        our_scale: As in ``Manifest``.
        headings: Likewise.
    """
    check_convertible(source)
    scenes = [(scene, scene.image.absolute()) for scene in source.scenes if scene.image]
    framing = _with_band_counts(framing, [image for _, image in scenes])
    staging = out.absolute() / STATE_FOLDER / "staging"
    plan = _plan_shards([SceneJob(*pair, source.classes, framing, tuple(scales), extras, staging) for pair in scenes])
    with holding(out, "converting"):
        earlier = {shard.file: shard for shard in read_manifest(out).shards} if (out / MANIFEST).exists() else {}
        finished = {file: earlier[file] for file in plan if file in earlier and (out / file).is_file()}
        jobs = [job for file, members in plan.items() if file not in finished for job in members if not job.summary()]
        failures = [result for _, result in workers.run(SceneJob.run, jobs) if isinstance(result, InputError)]
        raise_all(failures, "No records were written. Mend or remove that and run again; finished scenes are kept.")

        # Should this run be killed, the next one must know which shards are ours to remove.
        listing = staging / "shards.json"
        ours = {*earlier, *plan, *(read_json(listing) if listing.exists() else ())}
        write_text(listing, json.dumps(sorted(ours)))
        shards = tuple(finished.get(file) or _write_shard(out / file, members) for file, members in plan.items())
        manifest = Manifest(
            classes=source.classes,
            framing=framing,
            longest_side=longest_side(framing),
            shards=shards,
            masks=extras.masks,
            held_out=_held_out(shards, plan) if our_split else {},
            our_scale=our_scale,
            headings=headings,
        )
        write_text(out / MANIFEST, manifest.model_dump_json(indent=1))
        for file in ours - plan.keys():
            (out / Path(file).name).unlink(missing_ok=True)
        shutil.rmtree(staging, ignore_errors=True)
    return manifest


def check_convertible(source: Source) -> None:
    """Refuses a source without images or without objects."""
    if not any(scene.image for scene in source.scenes):
        raise InputError(source.notes.missing_images())
    if not any(scene.image and scene.classes for scene in source.scenes):
        raise InputError(f"{source.description}: there is not one labelled object")


def _held_out(shards: Sequence[Shard], plan: dict[str, list[SceneJob]]) -> dict[str, str]:
    return {
        likeness: job.scene.area.wkt if job.scene.area else ""
        for shard in shards
        if shard.split == "val"
        for likeness, job in zip(shard.likenesses, plan[shard.file], strict=False)
    }


def _with_band_counts(framing: Framing, images: list[Path]) -> Framing:
    """Where multispectral scenes are mixed with plain pictures, ``--bands`` is meant for the former."""
    if not framing.colouring.bands:
        return framing
    counts = set()
    for image in images:
        # An unreadable image is reported with the others, once the good ones are done.
        with suppress(InputError), Raster(image) as raster:
            counts.add(raster.band_count)
    chosen = tuple(sorted({count for count in counts if count > 3} or counts))
    return framing.model_copy(update={"colouring": framing.colouring.model_copy(update={"band_counts": chosen})})


def _plan_shards(jobs: list[SceneJob]) -> dict[str, list[SceneJob]]:
    """Deals scenes to shards by a hash of their names. A shard's name is a digest of all that it is made from."""
    splits = defaultdict(list)
    for job in jobs:
        splits[job.scene.split or "train"].append(job)
    plan = {}
    for split, members in sorted(splits.items()):
        count = min(1 << (len(members) // SCENES_PER_SHARD).bit_length(), MAX_SHARDS)
        shards = defaultdict(list)
        for job in sorted(members, key=lambda job: fingerprint(job.scene.name)):
            shards[int(fingerprint(job.scene.name), 16) % count].append(job)
        for index, shard in sorted(shards.items()):
            plan[f"{split}-{index:03}-{fingerprint(*(job.key for job in shard))}.tfrecord"] = shard
    return plan


def _write_shard(path: Path, jobs: list[SceneJob]) -> Shard:
    with replacing(path) as partial, partial.open("wb") as shard:
        for job in jobs:
            with job.records.open("rb") as records:
                shutil.copyfileobj(records, shard, 2**20)
    summaries = [summary for job in jobs if (summary := job.summary())]
    return Shard(
        file=path.name,
        split=jobs[0].scene.split or "train",
        samples=sum(summary.samples for summary in summaries),
        objects=sum(summary.objects for summary in summaries),
        scales=tuple(round(summary.scale, 5) for summary in summaries),
        resolutions=tuple(round(summary.resolution, 5) for summary in summaries if summary.resolution),
        likenesses=tuple(summary.likeness for summary in summaries),
    )
