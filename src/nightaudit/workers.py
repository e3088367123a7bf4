"""Runs Dask graphs on this process's threads, or on a cluster.

Workers receive plain functions and import no Prefect, so none of its keys or passwords is sent to them.
"""

import logging
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import psutil
import pyarrow as pa

from nightaudit.errors import NightauditError, UsageError

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

# Each thread holds a partition in memory.
THREAD_COUNT = min(os.process_cpu_count() or 1, 4)
WORKER_TIMEOUT_SECONDS = 120
"""How long a scheduler may be without workers."""

_MIN_PARTITION_BYTES = 32 * 2**20
_PREFERRED_PARTITION_BYTES = 256 * 2**20
"""Larger partitions are no faster, until there are more than _PREFERRED_PARTITION_COUNT of them."""
_PREFERRED_PARTITION_COUNT = 256
"""A shuffle's overhead grows with the square of the partition count."""
_PARTITION_MEMORY_SHARE = 0.25
_SHUFFLE_BUFFER_BYTES = 16 * 2**20
_CGROUP_MEMORY_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
_CHUNK_ROWS = 8192
_MIN_RELEASE_SECONDS = 0.2
"""Work that takes less time has freed too little memory to be worth releasing."""
_ALLOCATORS = pa.default_memory_pool(), pa.system_memory_pool()
"""They differ where Arrow was imported before nightaudit, as on a Dask worker."""


class Workers:
    """The scheduler that `dask`, the setting compute.dask, names. A cluster is connected on first use.

    Temporary files of this process go to `scratch_directory`, or else to the system's temporary directory.
    """

    def __init__(self, dask: int | str = 0, scratch_directory: Path | None = None) -> None:
        self.scratch_directory = scratch_directory
        self._cluster = dask
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def copy_for_child_process(self) -> Workers:
        """Return a picklable copy that connects to the same cluster, and so starts no second local one."""
        is_local_cluster = isinstance(self._cluster, int) and not self.uses_threads
        dask = self._client.scheduler.address if is_local_cluster else self._cluster
        return Workers(dask, self.scratch_directory)

    @property
    def uses_threads(self) -> bool:
        return not self._cluster

    @property
    def shuffle_method(self) -> str:
        """Both methods spill to the local disk of the process that runs them."""
        return "disk" if self.uses_threads else "p2p"

    def choose_partition_bytes(self, total_bytes: float) -> float:
        """Return the memory that one partition may take, of work that takes `total_bytes` in all."""
        thread_count, bytes_per_thread = self._measure_capacity()
        # Two partitions for each thread keep all threads busy to the end.
        size = np.clip(total_bytes / (2 * thread_count), _MIN_PARTITION_BYTES, _PREFERRED_PARTITION_BYTES)
        size = max(size, total_bytes / max(_PREFERRED_PARTITION_COUNT, 2 * thread_count))
        return min(size, max(_PARTITION_MEMORY_SHARE * bytes_per_thread, _MIN_PARTITION_BYTES))

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Return the results in order. If a worker dies, another repeats its tasks."""
        items = list(items)
        if self.uses_threads or not items:
            return map_in_threads(function, items)
        with _allow_large_graphs():
            futures = self._client.map(function, items, pure=False)
        return [self._wait_for_result(future) for future in futures]

    def map_locally[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """As `map`, for work that needs this machine's files. A remote cluster is not used."""
        return (
            map_in_threads(function, items) if isinstance(self._cluster, str) else self.map(function, items)
        )

    def compute_partitions(self, frame: dd.DataFrame, consume: Callable[[int, pd.DataFrame], object]) -> None:
        """Compute `frame`, and call `consume` in this process with each partition's index and contents.

        Partitions come in any order and from any thread, and each is released once it is consumed.
        """
        if self.uses_threads:
            self._compute_in_threads(frame, consume)
        else:
            with _allow_large_graphs():
                futures = self._client.futures_of(self._client.persist(frame))
            for future in sorted(futures, key=lambda future: future.key[1]):
                consume(future.key[1], self._wait_for_result(future))
                future.release()
        release_memory()

    def _compute_in_threads(
        self, frame: dd.DataFrame, consume: Callable[[int, pd.DataFrame], object]
    ) -> None:
        import partd
        from dask.task_spec import DataNode
        from dask.threaded import get

        frame = frame.optimize()
        graph = dict(frame.__dask_graph__())
        outputs = {
            ("consume", index): (partial(consume, index), key)
            for index, key in enumerate(frame.__dask_keys__())
        }
        with (
            TemporaryDirectory(prefix="shuffle-", dir=self.scratch_directory) as directory,
            ThreadPoolExecutor(THREAD_COUNT) as pool,
        ):
            # Dask has no setting for the store of a disk shuffle. Its own buffers 1 GB in memory, and is
            # created by a task that may run after all the shuffle's inputs have been computed and held.
            for key in graph:
                if isinstance(key, tuple) and str(key[0]).startswith("zpartd-"):
                    files = partd.File(mkdtemp(dir=directory))
                    store = partd.PandasBlocks(partd.Buffer(partd.Dict(), files, _SHUFFLE_BUFFER_BYTES))
                    graph[key] = DataNode(key, store)
            get(graph | outputs, list(outputs), pool=pool)

    def _measure_capacity(self) -> tuple[int, float]:
        """Return the number of threads, and the least memory in bytes that one of them has."""
        if self.uses_threads:
            return THREAD_COUNT, _measure_available_memory() / THREAD_COUNT
        self._wait_for_worker(self._client)
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        # A worker whose limit is switched off reports 0.
        limits = [(worker["memory_limit"] or np.inf) / worker["nthreads"] for worker in workers]
        return max(sum(worker["nthreads"] for worker in workers), 1), min(limits, default=np.inf)

    def _wait_for_result(self, future: Any) -> Any:
        while True:
            try:
                future.exception(timeout=WORKER_TIMEOUT_SECONDS / 10)
            except TimeoutError:
                self._wait_for_worker(self._client)
            else:
                return future.result()

    def _wait_for_worker(self, client: Any) -> None:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise NightauditError(
                f"The Dask scheduler that compute.dask names had no workers for {WORKER_TIMEOUT_SECONDS} "
                "seconds. Start a worker with `dask worker`, or set compute.dask = 0 in nightaudit.toml."
            ) from None

    @cached_property
    def _client(self) -> Any:
        if not find_spec("distributed"):
            raise UsageError(
                "compute.dask needs the dask extra: run pip install '.[dask]' in nightaudit's directory."
            )
        from distributed import Client, LocalCluster

        address = self._cluster
        if isinstance(address, int):
            loopback_only: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
            # The scheduler logs the start and end of every shuffle as a warning.
            address = self._resources.enter_context(
                LocalCluster(
                    n_workers=address, threads_per_worker=1, silence_logs=logging.ERROR, **loopback_only
                )
            )
        return self._resources.enter_context(Client(address, set_as_default=False))


@contextmanager
def _allow_large_graphs() -> Iterator[None]:
    """Constants are part of the graph, because scattered data is lost with the worker that holds it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _measure_available_memory() -> int:
    """In a container, psutil reports the memory of the host."""
    available = psutil.virtual_memory().available
    for path in _CGROUP_MEMORY_LIMITS:
        # The file is missing outside a container, and holds "max" where there is no limit.
        with suppress(OSError, ValueError):
            available = min(available, int(path.read_text()) - psutil.Process().memory_info().rss)
    return available


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    start = time.monotonic()
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        results = list(pool.map(function, items))
    if time.monotonic() - start > _MIN_RELEASE_SECONDS:
        release_memory()
    return results


def map_chunks(function: Callable[[slice], np.ndarray], row_count: int) -> np.ndarray:
    """Apply `function` in threads to slices of `row_count` rows that fit the CPU cache, and concatenate."""
    chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, max(row_count, 1), _CHUNK_ROWS)]
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return np.concatenate(list(pool.map(function, chunks)))


def release_memory() -> None:
    """Return freed memory to the system. Both allocators would keep it, and the next step would add to it."""
    for allocator in _ALLOCATORS:
        allocator.release_unused()
