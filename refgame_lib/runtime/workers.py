"""Tasks distributed over local processes or a Dask cluster."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import cache
from operator import call
from typing import Any, TypeVar

import psutil
from joblib import Parallel, cpu_count, delayed, parallel_config
from joblib.externals.loky import process_executor
from tqdm import tqdm

from refgame_lib.runtime.errors import InputError

T = TypeVar("T")
MAX_DEFAULT_WORKERS = 16  # each takes about 1 GB
CLUSTER_TIMEOUT = 15  # seconds


def create_progress_bar(label: str, total: int) -> tqdm:
    """Return a bar of `total` steps, which appears after one second unless `label` is empty."""
    layout = "  {desc}: {percentage:3.0f}% |{bar:20}| {n}/{total} [{elapsed}<{remaining}]{postfix}"
    return tqdm(desc=label, total=total, delay=1, mininterval=1, bar_format=layout, disable=not label)


@cache
def connect_cluster(address: str) -> Any:
    """Return this process's client of the Dask scheduler at `address`, once that has a worker."""
    try:
        from distributed import Client

        client = Client(address, timeout=CLUSTER_TIMEOUT, set_as_default=False)
    except ImportError as error:
        raise InputError("`scheduler` needs Dask: in the checkout, run pip install '.[cluster]'") from error
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler at {address} ({error}); see docs/cluster.md") from error
    try:
        client.wait_for_workers(1, timeout=CLUSTER_TIMEOUT)
    except TimeoutError:
        client.close()
        raise InputError(f"the Dask scheduler at {address} has no workers; start one with `dask worker`") from None
    return client


def _initialize_worker(parent_pid: int) -> None:
    """Leave Ctrl-C to the parent process, and exit when that process ends, however it ends."""

    def exit_with_parent() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    # loky would replace a worker that has grown by 300 MB, as each does when it imports torch.
    process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


@dataclass(frozen=True)
class Workers:
    """`jobs` local processes of one thread each (None: one per core), or the workers of a Dask `scheduler`."""

    jobs: int | None = 1
    scheduler: str | None = None

    @property
    def process_count(self) -> int:
        return self.jobs if self.jobs and self.jobs > 0 else min(cpu_count(), MAX_DEFAULT_WORKERS)

    def count_workers(self) -> int:
        """Return the number of tasks that can run at once, here or on the cluster."""
        return len(connect_cluster(self.scheduler).nthreads()) if self.scheduler else self.process_count

    def map(self, tasks: Sequence[Callable[[], T]], label: str = "") -> list[T]:
        """Call each of `tasks` and return the results in order. A `label` turns on a progress bar."""
        results = []
        with create_progress_bar(label, len(tasks)) as bar:
            for result in self._map_on_cluster(tasks) if self.scheduler and tasks else self._map_locally(tasks):
                results.append(result)
                bar.update()
        return results

    def _map_on_cluster(self, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
        client = connect_cluster(self.scheduler)
        return (future.result() for future in [client.submit(call, task, pure=False) for task in tasks])

    def _map_locally(self, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
        if len(tasks) < 2 or self.process_count == 1:
            yield from map(call, tasks)
            return
        # The same pool size and initializer for all stages, so that the workers start once.
        options = {"initializer": _initialize_worker, "initargs": (os.getpid(),), "idle_worker_timeout": 3600}
        config = parallel_config("loky", n_jobs=self.process_count, inner_max_num_threads=1, max_nbytes=None, **options)
        with config:
            try:
                yield from Parallel(return_as="generator", batch_size=1)(delayed(task)() for task in tasks)
            except BrokenExecutor as error:
                raise InputError(
                    f"a worker process failed ({str(error).splitlines()[0]}) If memory ran out, lower `jobs`. "
                    "Finished work is kept: run again to resume."
                ) from error
