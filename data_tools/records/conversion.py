"""A data set -> a folder of sharded TFRecords. A rerun does only the scenes that are new, changed or unfinished."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from data_tools.dataset import Dataset
from data_tools.errors import InputError, raise_all
from data_tools.files import ledger
from data_tools.files.writing import STATE_FOLDER, checksum, fingerprint, holding, replacing, write_text
from data_tools.parallel import Workers
from data_tools.raster.identity import identities
from data_tools.raster.input_spec import InputSpec
from data_tools.raster.reading import Raster
from data_tools.records.crops import Extras, SceneJob, longest_side
from data_tools.records.held_out import SplitScene
from data_tools.records.samples import MANIFEST, Manifest, Shard, read_manifest

SCENES_PER_SHARD = 64
MAX_SHARDS = 256
PLAIN = Extras()


def convert(
    dataset: Dataset,
    out: Path,
    framing: InputSpec,
    scales: Sequence[float],
    workers: Workers,
    extras: Extras = PLAIN,
    our_split: bool = False,
    headings: tuple[str, ...] = (),
) -> Manifest:
    """Writes the records of every scene that has an image. Scenes without a split go to ``train``.

    Nothing in ``out`` changes until every scene has been read: finished scenes wait in a hidden folder.

    Args:
        our_split: The data set does not say what ``val`` is, so the records must.
        headings: As in ``Manifest``.
    """
    check_convertible(dataset)
    scenes = [scene for scene in dataset.scenes if scene.image]
    images = [scene.image.absolute() for scene in scenes if scene.image]
    framing = _with_band_counts(framing, images)
    staging = out.absolute() / STATE_FOLDER / "staging"
    plan = _plan_shards(
        [
            SceneJob(scene, image, identity, dataset.classes, framing, tuple(scales), extras, staging)
            for scene, image, identity in zip(scenes, images, identities(images), strict=True)
        ]
    )
    with holding(out, "converting"):
        before = read_manifest(out) if (out / MANIFEST).exists() else None
        earlier = before.shards if before else ()
        wanted = {_made_from(stem, members): stem for stem, members in plan.items()}
        finished = {
            wanted[shard.made_from]: shard for shard in earlier if shard.made_from in wanted and shard.is_whole(out)
        }
        jobs = [job for stem, members in plan.items() if stem not in finished for job in members if not job.summary()]
        failures = [result for _, result in workers.run(SceneJob.run, jobs) if isinstance(result, InputError)]
        raise_all(failures, "No records were written. Mend or remove that and run again; finished scenes are kept.")

        shards = tuple(finished.get(stem) or _write_shard(out, stem, members) for stem, members in plan.items())
        if before and (before.classes, before.framing.size) == (dataset.classes, framing.size):
            shards = tuple(_with_former_file(shard, earlier) for shard in shards)
        manifest = Manifest(
            classes=dataset.classes,
            framing=framing,
            longest_side=longest_side(framing),
            shards=shards,
            masks=extras.masks,
            our_split=_split_of(shards, dataset) if our_split else (),
            headings=headings,
        )
        write_text(out / MANIFEST, manifest.model_dump_json(indent=1))
        current = {out / shard.file for shard in shards}
        ledger.remove(path for path in ledger.written_in(out) if path.suffix == ".tfrecord" and path not in current)
        for path in {out / Path(shard.file).name for shard in earlier} - current:  # Damaged, or without a receipt.
            path.unlink(missing_ok=True)
        shutil.rmtree(staging, ignore_errors=True)
    return manifest


def check_convertible(dataset: Dataset) -> None:
    """Refuses a data set without images or without objects."""
    if not any(scene.image for scene in dataset.scenes):
        raise InputError(dataset.notes.missing_images())
    if not any(scene.image and scene.classes for scene in dataset.scenes):
        raise InputError(f"{dataset.description}: there is not one labelled object")


def _with_former_file(shard: Shard, earlier: Sequence[Shard]) -> Shard:
    """Lets a run of release 0.3.0 resume when the same scenes have been converted again."""
    summary = attrgetter("split", "likenesses", "scales", "samples", "objects")
    for old in earlier:
        if summary(old) == summary(shard) and old.checksum in ("", shard.checksum):
            return shard.model_copy(update={"former_file": old.former_file if old.checksum else old.file})
    return shard


def _split_of(shards: Sequence[Shard], dataset: Dataset) -> tuple[SplitScene, ...]:
    likenesses = {
        name: likeness for shard in shards for name, likeness in zip(shard.scenes, shard.likenesses, strict=True)
    }
    areas = {scene.name: scene.area for scene in dataset.scenes if scene.split == "val"}
    return tuple(
        SplitScene(
            name=name, likeness=likeness, held_out=name in areas, block=area.wkt if (area := areas.get(name)) else ""
        )
        for name, likeness in sorted(likenesses.items())
    )


def _with_band_counts(framing: InputSpec, images: list[Path]) -> InputSpec:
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
    """Deals scenes to shards by a hash of their names. The keys are the stems of the shards' names."""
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
            plan[f"{split}-{index:03}"] = shard
    return plan


def _made_from(stem: str, jobs: list[SceneJob]) -> str:
    return fingerprint(stem, *(job.key for job in jobs))


def _write_shard(out: Path, stem: str, jobs: list[SceneJob]) -> Shard:
    """A run knows its records by their names, so it resumes for as long as they come out the same."""
    content = checksum(*(job.records for job in jobs))
    path = out / f"{stem}-{fingerprint(content)}.tfrecord"
    ledger.announce(path, content)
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
        scenes=tuple(job.scene.name for job in jobs),
        likenesses=tuple(summary.perceptual_hash for summary in summaries),
        made_from=_made_from(stem, jobs),
        checksum=content,
    )
