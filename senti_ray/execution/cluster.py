"""Joining or starting a Ray cluster, and querying its resources.

Ray is imported only when it is needed, which small jobs never do.
"""

import logging
import os
import re
import socket
import sys
import textwrap
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, get_args

from senti_ray.errors import InputError, Message, Parameter, RetryableError
from senti_ray.execution.gpus import count_usable_gpus
from senti_ray.execution.ray_private import JOB_VARIABLE, configure_embedded_node
from senti_ray.progress import SILENT, Progress
from senti_ray.storage import local_cache
from senti_ray.storage.location import Location

Device = Literal["auto", "cpu", "cuda"]
NODE_QUERY_TIMEOUT_SECONDS = 15  # a node that is shutting down never answers
WATCH_SECONDS = 5
MAX_CAUSE_CHARACTERS = 600  # Ray's out-of-memory messages are several pages long
QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
EMBEDDED_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: loopback only, on Linux too
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # No server has port 0. Ray Train then learns at once, and not in 12 s, that there is no API.
    "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:0",
}


def check_request(workers: int | None, device: str) -> None:
    if workers is not None and workers < 1:
        raise InputError(Message("{workers} must be at least 1, not {}.", workers))
    if device not in get_args(Device):
        choices = ", ".join(get_args(Device))
        raise InputError(Message("{device} must be one of {}, not {!r}.", choices, device))


def check_output_is_persistent(output: Location) -> None:
    """A job runs in Ray's copy of the working directory, which Ray deletes to free disk space."""
    output.require_writable()
    in_job = JOB_VARIABLE in os.environ
    if in_job and output.is_local and "/runtime_resources/" in output.real().path:
        raise InputError(
            f"{output} is inside the job's uploaded working directory, which Ray deletes. "
            + Message("Set {output} to an absolute path on shared storage, or a URI.")
        )


def has_named_cluster(address: str | None) -> bool:
    """Return whether `address`, the environment or the calling program selects a cluster."""
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return bool(address or os.environ.get("RAY_ADDRESS") or JOB_VARIABLE in os.environ or running)


@dataclass(frozen=True)
class Cluster:
    embedded: bool
    progress: Progress

    def get_total_resources(self, resource: str) -> int:
        import ray

        return int(ray.cluster_resources().get(resource, 0))

    def has_autoscaler(self) -> bool:
        """Return whether a launcher or KubeRay made the cluster, or it has no CPUs yet."""
        import ray

        grouped = any(node["Labels"].get("ray.io/node-group") for node in ray.nodes())
        return not self.embedded and (grouped or not self.get_total_resources("CPU"))

    @contextmanager
    def request_cpus(self, cpus: int) -> Iterator[None]:
        """Request `cpus` in total, as placeholder tasks whose selector excludes every current node.

        Ray Data's own request doubles in steps, and the autoscaler ignores one above its limit.
        """
        import ray

        missing_cpus = cpus - self.get_total_resources("CPU") if self.has_autoscaler() else 0
        new = {"ray.io/node-id": f"!in({','.join(node['NodeID'] for node in ray.nodes())})"}
        placeholder = ray.remote(num_cpus=1, max_retries=0, label_selector=new)(lambda: None)
        placeholder_tasks = [placeholder.remote() for _ in range(missing_cpus)]
        try:
            yield
        finally:
            for task in placeholder_tasks if ray.is_initialized() else ():
                ray.cancel(task)

    def get_available_resources(self, resource: str) -> int:
        import ray

        return int(ray.available_resources().get(resource, 0))

    def has_gpus(self) -> bool:
        """Ray counts a machine's GPUs even where PyTorch cannot use them."""
        return bool(self.get_total_resources("GPU")) and self._has_cuda

    @cached_property
    def _has_cuda(self) -> bool:
        if self.embedded:
            return bool(count_usable_gpus())
        return all(count for _, count in _run_on_nodes("GPU", count_usable_gpus))

    def require_shared(self, output: Location | None, inputs: Sequence[Location]) -> None:
        """Raise InputError unless every live node can see the local `inputs` and `output`."""
        if self.embedded:
            return
        paths_by_location = {location: location for location in inputs if location.is_local}
        with ExitStack() as stack, translate_worker_errors():
            if output and output.is_local:
                directory = output
                while not directory.is_directory():
                    directory = directory.parent
                paths_by_location[output] = probe = (
                    directory / f".{uuid.uuid4().hex}.senti-ray-probe"
                )
                probe.write(b"")
                stack.callback(probe.delete)
            find_missing = partial(
                _find_missing_paths, [location.path for location in paths_by_location.values()]
            )
            for node, missing_indices in (
                _run_on_nodes("CPU", find_missing) if paths_by_location else ()
            ):
                if missing_indices:
                    raise InputError(
                        f"The node {node} cannot see {[*paths_by_location][missing_indices[0]]}. "
                        "Use storage that every node mounts at one path, or a URI such as s3://."
                    )

    def trains_on_gpus(self, device: Device, workers: int) -> bool:
        """Also refuses more workers than there can be."""
        gpu = device == "cuda"  # `auto` means CPUs, since GPU training is unmeasured
        self.require(workers, "GPU" if gpu else "CPU")
        return gpu

    def require(self, workers: int, resource: str) -> None:
        """Raise InputError if `workers` can never be scheduled, since Ray would wait forever."""
        total_count = (
            0 if resource == "GPU" and not self.has_gpus() else self.get_total_resources(resource)
        )
        if workers <= total_count:
            if (
                resource == "GPU"
                and (busy_count := workers - self.get_available_resources("GPU")) > 0
            ):
                self.progress.note(f"Waiting for {busy_count} GPU(s) that other work holds.")
            return
        shortfall = (
            f"{workers} worker(s) need a usable {resource} each, and this "
            f"{'machine' if self.embedded else 'cluster'} has {total_count}."
        )
        if total_count < self.get_total_resources(resource) or not self.has_autoscaler():
            advice = (
                Message("Use {} or fewer.", Parameter("workers", total_count))
                if total_count
                else Message("Use {}.", Parameter("device", "cpu"))
            )
            raise InputError(Message("{} {}", shortfall, advice))
        self.progress.note(f"{shortfall} Waiting for nodes to join.")


def _run_on_nodes(resource: str, function: Callable[[], Any]) -> Iterator[tuple[str, Any]]:
    """Run `function` on each node that has `resource`, and yield (node address, result)."""
    import ray

    remote_function = ray.remote(num_cpus=0, max_retries=0)(lambda: function())
    nodes_by_task = {
        remote_function.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(): node
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get(resource)
    }
    if nodes_by_task:
        for task in ray.wait(
            list(nodes_by_task), num_returns=len(nodes_by_task), timeout=NODE_QUERY_TIMEOUT_SECONDS
        )[0]:
            with suppress(ray.exceptions.RayError):
                yield nodes_by_task[task]["NodeManagerAddress"], ray.get(task)


def _find_missing_paths(paths: list[str]) -> list[int]:
    return [index for index, path in enumerate(paths) if not os.path.exists(path)]


@contextmanager
def translate_worker_errors(*others: type[Exception]) -> Iterator[None]:
    """Convert Ray's errors and `others` to the worker's InputError, or to a RetryableError."""
    import ray

    try:
        yield
    except (ray.exceptions.RayError, *others) as error:
        if isinstance(input_error := getattr(error, "cause", None), InputError):
            raise input_error from None
        raise RetryableError(f"A Ray worker failed: {describe_failure(error)}") from error


def describe_failure(error: Exception) -> str:
    """Return the worker's error, with its traceback unless it is a storage error."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip()  # Ray colours it
    if isinstance(cause := getattr(error, "cause", None), OSError | RetryableError):
        return str(cause)
    if re.search(r'^ +File ".*", line [0-9]+', text, re.MULTILINE):
        return f"{text.splitlines()[-1]}\n{text}"
    return textwrap.shorten(text, MAX_CAUSE_CHARACTERS)


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables` in os.environ, and restore the whole environment on exit."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def connect(
    address: str | None, runtime_env: dict[str, Any] | None = None, progress: Progress = SILENT
) -> Iterator[Cluster]:
    """Join the cluster at `address`, or start a local one. An existing connection stays open."""
    import ray

    address = (
        address or os.environ.get("RAY_ADDRESS") or ("auto" if has_named_cluster(None) else "local")
    )
    embedded = address == "local" and not ray.is_initialized()
    with ExitStack() as stack:
        if embedded:
            stack.enter_context(environment(EMBEDDED_ENVIRONMENT))
            stack.enter_context(configure_embedded_node())
            stack.callback(ray.shutdown)
            ray.init("local", include_dashboard=False, runtime_env=runtime_env, **QUIET)
            stack.callback(local_cache.delete_copies, local_cache.mapped_copy_names)
        else:
            if not ray.is_initialized():
                stack.callback(ray.shutdown)
                _join(address)
            stack.callback(_clear_local_caches)
            stack.enter_context(_report_lost_nodes(progress))
        yield Cluster(embedded, progress)


def _join(address: str) -> None:
    import ray

    try:
        if named := re.fullmatch(r"([^:]+):([0-9]+)", address):  # Ray would try for minutes
            socket.create_connection((named[1], int(named[2])), timeout=10).close()
        ray.init(address, **QUIET)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None


def _clear_local_caches() -> None:
    """Delete the driver's cached files, and the same files on every worker node."""
    if names := set(local_cache.mapped_copy_names):
        local_cache.delete_copies(names)
        list(_run_on_nodes("CPU", partial(local_cache.delete_copies, names)))


@contextmanager
def _report_lost_nodes(progress: Progress) -> Iterator[None]:
    """Report each node that leaves, since Ray retries its tasks or waits without a message."""
    import ray

    def get_live_nodes() -> dict[str, str]:
        return {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}

    def watch(before: dict[str, str]) -> None:
        is_last_poll = False
        while not is_last_poll:
            is_last_poll = stop_event.wait(WATCH_SECONDS)
            now = get_live_nodes() if ray.is_initialized() else before
            for node in before.keys() - now.keys():
                cpus = int(ray.cluster_resources().get("CPU", 0))
                rest = f"{cpus} CPU(s) remain." if cpus else "Waiting for nodes to join."
                progress.note(f"The node {before[node]} has left the cluster. {rest}")
            before = now

    stop_event = threading.Event()
    watcher = threading.Thread(target=watch, args=[get_live_nodes()], daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop_event.set()
        watcher.join(WATCH_SECONDS)
