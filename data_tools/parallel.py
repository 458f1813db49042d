"""Runs one function on many scenes: in this process, on local processes, or on a Dask cluster."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from types import ModuleType

from data_tools.errors import InputError
from data_tools.progress import progress

SCHEDULER_TIMEOUT = 20


def core_count() -> int:
    """The cores that this process may use."""
    return os.process_cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """Where jobs run: on ``count`` local processes, or on the Dask cluster whose ``scheduler`` has this address.

    Local processes take the ``gpus`` in turn, one each. ``threads`` stand in for them, and start at once.
    """

    count: int = 1
    scheduler: str | None = None
    gpus: tuple[str, ...] = ()
    threads: bool = False

    def run[Job, Result](
        self, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[tuple[Job, Result | InputError]]:
        """Each job with its result, or with what was wrong with its input, as they finish."""
        guarded = partial(_guarded, function)
        if self.scheduler and jobs:
            results = _on_cluster(guarded, jobs, self.scheduler)
        elif (count := min(self.count, len(jobs))) > 1:
            pool = ThreadPoolExecutor(count) if self.threads else _processes(count, self.gpus)
            results = _on_pool(guarded, jobs, pool)
        else:
            results = enumerate(map(guarded, jobs))
        for index, result in progress(results, len(jobs), "scene"):
            yield jobs[index], result


def _guarded[Job, Result](function: Callable[[Job], Result], job: Job) -> Result | InputError:
    try:
        return function(job)
    except InputError as error:
        return error


def _processes(count: int, gpus: Sequence[str]) -> Executor:
    # Neither TensorFlow nor GDAL survives a fork.
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(count, context, _start_worker, (gpus, context.Value("i", 0)))


def _on_pool[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], pool: Executor
) -> Iterator[tuple[int, Result]]:
    try:
        with _main_hidden(function, jobs[0]) if isinstance(pool, ProcessPoolExecutor) else nullcontext():
            futures = {pool.submit(function, job): index for index, job in enumerate(jobs)}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenProcessPool:
        raise InputError("a worker was killed, perhaps for memory; run again, with fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _main_hidden(*sent: object) -> Iterator[None]:
    """Keeps new processes from running the caller's script again, unless what they are sent is defined in it."""
    main = sys.modules["__main__"]
    if b"__main__" not in pickle.dumps(sent):
        sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _start_worker(gpus: Sequence[str], started: Synchronized[int]) -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if gpus:
        with started.get_lock():
            os.environ["CUDA_VISIBLE_DEVICES"] = gpus[started.value % len(gpus)]
            started.value += 1


def _end_with_parent() -> None:
    """A worker that outlived a killed command would write on, in a folder that the next command holds."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _on_cluster[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], address: str
) -> Iterator[tuple[int, Result]]:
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


@contextmanager
def read_ahead[Result](items: Iterable[Result]) -> Iterator[Iterator[Result]]:
    """The same items, of which a thread makes the next while the caller works on this one. It starts at once."""
    source = iter(items)

    def handed_over(coming: Future[Result | None]) -> Iterator[Result]:
        while (item := coming.result()) is not None:
            coming = thread.submit(next, source, None)
            yield item

    with ThreadPoolExecutor(1) as thread:
        yield handed_over(thread.submit(next, source, None))
