"""The first paper's Tables 1 to 3: each row changes one thing from RetinaNet."""

from dataclasses import replace
from typing import NamedTuple

from data_tools.dataset import Dataset
from data_tools.errors import InputError
from data_tools.parallel import Workers
from tfrsdet.evaluation.scores import Scores
from tfrsdet.studies.trials import run_trials
from tfrsdet.training.job import TrainingJob

# Under focal loss, most of the 21 anchors of every cell can score above 0.01.
RETINANET_LOWEST_SCORE = 0.05
RETINANET = {"objective": "paper", "fusion": "fpn", "attention": "none", "angle": "regression"}


class Row(NamedTuple):
    """A row's name, its changes to RetinaNet, and the paper's mAP on six classes of DOTA."""

    name: str
    changes: dict[str, str]
    published: float | None

    def settings(self) -> dict[str, str]:
        """The settings of its network."""
        return {f"network.{key}": value for key, value in (RETINANET | self.changes).items()}


def rows(mfsm: str) -> list[Row]:
    """The tables' rows, the whole method, and that with our objective. ``mfsm`` is the full or the light module."""
    proposed = {"fusion": "bidirectional", "attention": mfsm, "angle": "csl"}
    return [
        Row("retinanet", {}, 0.611),
        Row("bidirectional", {"fusion": "bidirectional"}, 0.625),
        Row("se", {"attention": "se"}, 0.619),
        Row("cbam", {"attention": "cbam"}, 0.623),
        Row("mfsm", {"attention": mfsm}, 0.624),
        Row("csl", {"angle": "csl"}, 0.631),
        Row("proposed", proposed, 0.651),
        Row("proposed-aligned", {**proposed, "objective": "aligned"}, None),
    ]


def ablate(base: TrainingJob, dataset: Dataset, seeds: int, workers: Workers) -> list[tuple[Row, Scores]]:
    """Trains and scores every row. RetinaNet is trained with ``seeds`` seeds, to show the noise.

    The user's own fusion and attention each change RetinaNet in a row of their own. An own loss has to fit the
    experiment's priors, so its row changes the whole method with the experiment's objective.
    """
    own = {name: code for name, code in base.overrides.items() if callable(code) and name != "network.backbone"}
    base = replace(base, overrides={name: value for name, value in base.overrides.items() if name not in own})
    experiment = base.experiment()
    if experiment.network.kind != "rotated":
        raise InputError(f"{base.name}: the ablation is of the rotated detector, not of {experiment.network.kind}")
    mfsm = "mfsm_light" if experiment.network.attention == "mfsm_light" else "mfsm"
    base.refuse_overrides(
        f"network.{key}" for key in RETINANET if not (key == "attention" and experiment.network.attention == mfsm)
    )
    first, *others = rows(mfsm)
    seed = experiment.train.seed
    repeats = [(Row(f"{first.name}-seed{seed + n}", {}, None), seed + n) for n in range(1, seeds)]
    plan = [(first, seed), *repeats, *((row, seed) for row in others)]
    jobs = [base.varied(row.name, {"train.seed": seed, **row.settings()}) for row, seed in plan]
    for name, code in own.items():
        changes = {**others[-1].changes, "objective": experiment.network.objective} if name == "train.loss" else {}
        row = Row(f"own-{name.partition('.')[2]}", changes, None)
        plan.append((row, seed))
        jobs.append(base.varied(row.name, {**row.settings(), name: code}))
    trials = run_trials(jobs, dataset, workers, RETINANET_LOWEST_SCORE)
    return [(row, trial.results.scores()) for (row, _), trial in zip(plan, trials, strict=True)]
