"""`senti-ray serve`: deploy a model, follow its path or alias, and clean up on exit."""

import logging
import os
import signal
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any

import psutil

from senti_ray.errors import InputError, Message, RetryableError
from senti_ray.execution import ray_private
from senti_ray.execution.cluster import (
    Cluster,
    connect,
    environment,
    has_named_cluster,
    translate_worker_errors,
)
from senti_ray.model.threads import get_allowed_thread_count
from senti_ray.progress import SILENT, Progress
from senti_ray.serving import loopback
from senti_ray.serving.guards import require_body_limit, require_token
from senti_ray.serving.model_watcher import ModelWatcher, PinnedModel
from senti_ray.serving.upload_directory import delete_orphans
from senti_ray.storage.location import Location, PathLike

APPLICATION_NAME = "senti-ray"
ROUTE_TIMEOUT_SECONDS = 60


def serve(
    model: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    jobs_root: Sequence[str] | None = None,
    max_replicas: int | None = None,
    address: str | None = None,
    progress: Progress = SILENT,
) -> None:
    """Serve `model` over HTTP until interrupted.

    Args:
        model: A path or registry URI. When it resolves to another model, that one is served.
        host: The address to listen on. Beyond loopback, `SENTI_RAY_TOKEN` must be set.
        port: The port to listen on.
        jobs_root: The directories or URIs that bulk jobs may use. Without any, jobs are off.
        max_replicas: The autoscaling limit. The default is the number of CPUs minus one.
        address: The Ray cluster to join. By default, Ray is started on this machine.
        progress: Receives a note for each model that is served or rejected.

    Raises:
        InputError: The model or an option is invalid, or `host` lacks its token or body limit.
        RetryableError: The first replica did not start.
    """
    host = "127.0.0.1" if host == "localhost" else host
    watcher = ModelWatcher(os.fspath(model))
    require_token(host)
    roots = [_resolve_root(root) for root in jobs_root or ()]
    if not has_named_cluster(address):
        _check_port(host, port)

    def report_error(error: Exception) -> None:
        progress.note(Message("The served model stays. {}", error))

    with suppress(KeyboardInterrupt), start_serve(host, port, address) as cluster:
        arguments = {
            "jobs_roots": roots,
            "max_replicas": max_replicas or max(1, cluster.get_total_resources("CPU") - 1),
            "threads": get_allowed_thread_count()
            if cluster.embedded
            else 1,  # A cluster's CPUs are shared.
        }
        _deploy_model(watcher.initial_model, arguments)
        if cluster.embedded:
            _wait_for_route(host, port)
        progress.note(f"Serving model {watcher.initial_model.model_id} at http://{host}:{port}")

        def deploy_update(pinned_model: PinnedModel) -> None:
            _deploy_model(pinned_model, arguments)
            progress.note(f"Now serving model {pinned_model.model_id}")

        watcher.watch(deploy_update, report_error)


@contextmanager
def start_serve(host: str, port: int, address: str | None) -> Iterator[Cluster]:
    """Start Ray Serve. On exit, stop an embedded one, or delete the application from a cluster."""
    with ExitStack() as stack:
        stack.callback(delete_orphans)  # This runs last, when no local replica holds a lock.
        runtime_env = None
        if not has_named_cluster(address):
            directory = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
            stack.enter_context(environment(loopback.build_environment(directory)))
            hook = f"{ray_private.__name__}.{ray_private.keep_serve_on_loopback.__name__}"
            runtime_env = {"worker_process_setup_hook": hook}
        existing_processes = set(psutil.Process().children(recursive=True))
        cluster = stack.enter_context(connect(address, runtime_env))
        from ray import serve

        stack.callback(_kill_descendants, existing_processes)
        # A process that a shell script starts in the background inherits SIGINT as ignored.
        for signal_number in signal.SIGINT, signal.SIGTERM:
            signal.signal(signal_number, signal.default_int_handler)
        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        with translate_worker_errors():
            serve.start(http_options={"host": host, "port": port})
        if not cluster.embedded:
            # Each replica checks this too, but Serve retries a replica before it reports the error.
            require_body_limit(ray_private.get_serve_host())
            stack.callback(ray_private.delete_without_waiting, APPLICATION_NAME)
        yield cluster


def _kill_descendants(excluded_processes: set[psutil.Process]) -> None:
    """Serve would drain for 30 seconds, and HAProxy and bulk jobs would outlive Ray."""
    for process in set(psutil.Process().children(recursive=True)) - excluded_processes:
        with suppress(psutil.NoSuchProcess):
            if process.ppid() != os.getpid():  # `ray.shutdown` stops the direct children.
                process.kill()


def _deploy_model(pinned_model: PinnedModel, arguments: dict[str, Any]) -> None:
    from ray import serve

    from senti_ray.serving.deployment import Arguments, bind_application

    application = bind_application(Arguments(model=pinned_model.name, **arguments), pinned_model)
    try:
        serve.run(application, name=APPLICATION_NAME)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise RetryableError(f"The model did not start: {cause}") from None


def _wait_for_route(host: str, port: int) -> None:
    """HAProxy routes to a replica shortly after Serve has reported it ready."""
    deadline = time.monotonic() + ROUTE_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError, HTTPException), closing(HTTPConnection(host, port, 5)) as connection:
            connection.request("GET", "/healthz")
            if connection.getresponse().status == 200:
                return
        time.sleep(0.1)
    raise RetryableError(f"The model started, but nothing responds on {host}:{port}.")


def _resolve_root(root: str) -> str:
    location = Location.from_uri(root)
    if not location.is_directory():
        raise InputError(Message("{jobs_root} {} is not a directory.", location))
    return root if "://" in root else str(location)


def _check_port(host: str, port: int) -> None:
    """HAProxy binds with SO_REUSEPORT, so two servers would otherwise share `port` silently."""
    try:
        if not port:
            raise OSError("choose a port from 1 to 65535")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}") from None
