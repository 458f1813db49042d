"""Runs one function on many scenes: in this process, on local processes, or on a Dask cluster."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from typing import TypeVar

from data_tools.errors import InputError
from data_tools.progress import progress

Job = TypeVar("Job")
Result = TypeVar("Result")

SCHEDULER_TIMEOUT = 20


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """Where jobs run: on ``count`` local processes, or on the Dask cluster whose ``scheduler`` has this address.

    Local processes take the ``gpus`` in turn, one each.
    """

    count: int = 1
    scheduler: str | None = None
    gpus: tuple[str, ...] = ()

    def run(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[tuple[Job, Result | InputError]]:
        """Each job with its result, or with what was wrong with its input, as they finish."""
        guarded = partial(_guarded, function)
        if self.scheduler and jobs:
            results = _on_cluster(guarded, jobs, self.scheduler)
        elif min(self.count, len(jobs)) > 1:
            results = _on_processes(guarded, jobs, min(self.count, len(jobs)), self.gpus)
        else:
            results = enumerate(map(guarded, jobs))
        for index, result in progress(results, len(jobs), "scene"):
            yield jobs[index], result


def _guarded(function: Callable[[Job], Result], job: Job) -> Result | InputError:
    try:
        return function(job)
    except InputError as error:
        return error


def _on_processes(
    function: Callable[[Job], Result], jobs: Sequence[Job], count: int, gpus: Sequence[str]
) -> Iterator[tuple[int, Result]]:
    # Neither TensorFlow nor GDAL survives a fork.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, _take_gpu, (gpus, context.Value("i", 0)))
    try:
        futures = {pool.submit(function, job): index for index, job in enumerate(jobs)}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenProcessPool:
        raise InputError("a worker was killed, perhaps for memory; run again, with fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _take_gpu(gpus: Sequence[str], started: "Synchronized[int]") -> None:
    if gpus:
        with started.get_lock():
            os.environ["CUDA_VISIBLE_DEVICES"] = gpus[started.value % len(gpus)]
            started.value += 1


def _on_cluster(function: Callable[[Job], Result], jobs: Sequence[Job], address: str) -> Iterator[tuple[int, Result]]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: install tfrsdet with its dask extra") from None
    try:
        client = distributed.Client(address, timeout=SCHEDULER_TIMEOUT)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: cannot connect ({error})") from None
    with client:
        futures = {client.submit(function, job, pure=False): index for index, job in enumerate(jobs)}
        try:
            for future, result in distributed.as_completed(futures, with_results=True):
                yield futures.pop(future), result
                future.release()
        except distributed.KilledWorker:
            raise InputError("a scene killed every worker that tried it, perhaps for memory") from None


def read_ahead(items: Iterator[Result]) -> Iterator[Result]:
    """The same items, with the next one made in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
