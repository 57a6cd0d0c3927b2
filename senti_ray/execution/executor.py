"""Running a function over shards, on Ray Data or in this process.

The Dataset holds only descriptions of shards. Reading and writing happen inside the function, so
no rows pass through Ray, and no stage can starve another of CPUs.
"""

import logging
import operator
import os
import pickle
import queue
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import pyarrow as pa

from senti_ray.errors import InputError, RetryableError
from senti_ray.execution.cluster import Cluster, connect, has_named_cluster, translate_worker_errors
from senti_ray.execution.ray_private import disable_data_actors
from senti_ray.progress import Progress
from senti_ray.readers.shards import Shard, group_into_tasks

type ShardFunction[Result] = Callable[[Sequence[Shard]], Iterator[Result]]  # one for each shard

TASK_RETRIES = 5  # Ray Data's default has no limit, and a shard may kill its worker every time
SHARDS_PER_NEW_CPU = 64  # about a minute of work, which is what a node takes to start
MAX_REQUESTED_CPUS = 4096
SMALL_JOB_SHARDS = 128  # 2 GB; on two cores, threads are about a quarter quicker than Ray


@dataclass(frozen=True)
class Mapper:
    cluster: Cluster | None = None  # None: in this process
    workers: int | None = None  # None: as many as the cluster has or gains

    def map[Result](
        self, function: ShardFunction[Result], shards: Sequence[Shard]
    ) -> Iterator[Result]:
        """Yield the result of `function` for each of `shards`, in any order."""
        if self.cluster and shards:
            return self._map_on_ray(self.cluster, function, shards)
        return _map_on_threads(function, shards, self.workers or os.process_cpu_count() or 1)

    def call[Result](self, jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        """Run `jobs` in parallel. On a cluster they run on workers, since the head is small."""
        if not self.cluster:
            with ThreadPoolExecutor(os.process_cpu_count()) as pool:
                yield from pool.map(operator.call, jobs)
            return
        import ray

        run = ray.remote(lambda job: job())
        waiting = [run.remote(job) for job in jobs]
        with translate_worker_errors():
            while waiting:
                [ready], waiting = ray.wait(waiting)
                yield ray.get(ready)

    def _map_on_ray[Result](
        self, cluster: Cluster, function: ShardFunction[Result], shards: Sequence[Shard]
    ) -> Iterator[Result]:
        import ray

        requested_cpus = min(len(shards) // SHARDS_PER_NEW_CPU, self.workers or MAX_REQUESTED_CPUS)
        cpus = max(1, cluster.get_total_resources("CPU"), requested_cpus * cluster.has_autoscaler())
        workers = min(self.workers or cpus, len(shards))
        shared = [ray.put(function)]  # in a list, so that Ray passes it on and does not fetch it
        if cluster.embedded:
            # Idle workers do their imports while the driver and Ray Data's own actors do theirs.
            for _ in range(workers):
                ray.remote(_warm_up).remote(shared)
        pending_shards, tasks = (
            {shard.number: shard for shard in shards},
            group_into_tasks(shards, workers),
        )
        data_context = disable_data_actors if cluster.embedded else nullcontext
        while tasks:
            with cluster.request_cpus(min(requested_cpus, len(tasks))), data_context():
                for number, result in self._iterate_results(shared, tasks):
                    if pending_shards.pop(number, None):
                        yield result
            # A shard that kills its worker also fails its task's later shards, so retry each.
            tasks = [
                [s] for task in tasks if len(task) > 1 for s in task if s.number in pending_shards
            ]
        for done, shard in enumerate(pending_shards.values()):
            yield _run_final_attempt(shared, shard, len(pending_shards) - done)

    def _iterate_results(
        self, shared: list[Any], tasks: list[list[Shard]]
    ) -> Iterator[tuple[int, Any]]:
        """Yield (shard index, result). A task that exhausts its retries does not stop others."""
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        items = [{"shards": pickle.dumps(task)} for task in tasks]
        dataset = ray.data.from_items(items, override_num_blocks=len(items))
        dataset.context.enable_progress_bars = False
        dataset.context.max_errored_blocks = -1
        dataset.context.target_max_block_size = 1  # hand each result over as soon as it exists
        # Ray 2.61 deprecates `max_retries` here, and has no other way to set it.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated", module=__name__)
        dataset = dataset.map_batches(
            _run_task,
            fn_args=[shared],
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=self.workers and min(self.workers, len(items))),
            num_cpus=1,
            max_retries=TASK_RETRIES,
        )
        with translate_worker_errors():
            for row in dataset.iter_rows():
                yield _raise_if_error(pickle.loads(row["result"]))


def _run_final_attempt(function: list[Any], shard: Shard, pending_count: int) -> Any:
    """Run `shard` as a plain Ray task, since Ray Data does not report why a task failed."""
    import ray

    run = ray.remote(max_retries=0)(lambda function: next(_fetch_function(function[0])([shard])))
    try:
        with translate_worker_errors():
            return ray.get(run.remote(function))
    except RetryableError as error:
        raise RetryableError(
            f"Every try failed on {shard}, and all but {pending_count:,} shard(s) are done. {error}"
        ) from error


@contextmanager
def open_mapper(
    shards: Sequence[Shard],
    address: str | None,
    progress: Progress,
    workers: int | None = None,
    needs_ray: bool = False,
) -> Iterator[Mapper]:
    """Yield a Mapper, on Ray only if that is requested or the job is large enough."""
    if workers is None:
        alone = len(shards) <= SMALL_JOB_SHARDS
    else:
        alone = min(workers, len(shards)) <= 1 and workers <= (os.process_cpu_count() or 1)
    if alone and not (needs_ray or has_named_cluster(address)):
        yield Mapper(workers=workers)
        return
    with connect(address, progress=progress) as cluster:
        cluster.require(workers or 1, "CPU")
        yield Mapper(cluster, workers)


def _map_on_threads[Result](
    function: ShardFunction[Result], shards: Sequence[Shard], workers: int
) -> Iterator[Result]:
    """Arrow, the tokenizer and the engines all release the GIL."""
    if workers == 1:
        yield from function(shards)
        return
    results, stop_event = queue.SimpleQueue[Any](), threading.Event()

    def work(task: list[Shard]) -> None:
        try:
            for result in function(task):
                results.put(result)
                if stop_event.is_set():
                    return
        except Exception as error:
            results.put(error)

    pool = ThreadPoolExecutor(workers)
    try:
        for task in group_into_tasks(shards, workers):
            pool.submit(work, task)
        yield from (_raise_if_error(results.get()) for _ in shards)
    finally:
        stop_event.set()
        pool.shutdown(cancel_futures=True)


def _raise_if_error[Result](result: Result | Exception) -> Result:
    if isinstance(result, Exception):
        raise result
    return result


def _warm_up(function: list[Any]) -> None:
    import_module("ray.data")
    _fetch_function(function[0])


@lru_cache(maxsize=1)
def _fetch_function(reference: Any) -> ShardFunction[Any]:
    """A worker keeps the function between tasks, and with it the model's engine."""
    import ray

    return ray.get(reference)


def _run_task(batch: pa.Table, function: list[Any]) -> Iterator[pa.Table]:
    """Errors are returned as results, which keeps Ray's tracebacks out of their messages."""
    try:
        for shards in map(pickle.loads, batch["shards"].to_pylist()):
            for shard, result in zip(shards, _fetch_function(function[0])(shards), strict=True):
                yield pa.table({"result": [pickle.dumps((shard.number, result))]})
    except Exception as error:
        if not isinstance(error, InputError | RetryableError | OSError):
            error.add_note(traceback.format_exc())
        yield pa.table({"result": [_pickle_error(error)]})


def _pickle_error(error: Exception) -> bytes:
    """Pickle `error`, or else its traceback. A pickling failure would look like a dead worker."""
    try:
        pickle.loads(content := pickle.dumps(error))
    except Exception:  # whatever its own class raises
        return pickle.dumps(RuntimeError("".join(traceback.format_exception(error))))
    return content
