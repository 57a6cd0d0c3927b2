"""Every private name of Ray's that senti-ray touches. Check them all when Ray is upgraded."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # Ray sets it for a submitted job
NAMESPACE = "senti-ray"  # in the cluster's key-value store


@contextmanager
def _patch_attributes(owner: Any, **values: Any) -> Iterator[None]:
    before = {name: vars(owner)[name] for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


@contextmanager
def configure_embedded_node() -> Iterator[None]:
    """A node that starts within this listens on loopback, and has only the processes it needs.

    With no dashboard, the API server's one job is usage statistics, for which it asks cloud
    metadata addresses even when they are off. The autoscaler and the log relay have none, and
    take a second to start. No option of Ray's leaves them out.
    """
    from ray._private import ray_constants
    from ray._private.node import Node

    unused = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), _do_nothing)
    with (
        _patch_attributes(
            ray_constants, ENABLE_RAY_CLUSTER=False
        ),  # it read its variable when imported
        _patch_attributes(Node, **unused),
    ):
        yield


@contextmanager
def disable_data_actors() -> Iterator[None]:
    """For an embedded Ray, which has no dashboard to show statistics, and no nodes to add.

    Ray Data would start an actor for each, and wait for both to import it.
    """
    import ray
    from ray.data import ExecutionResources
    from ray.data._internal.execution import streaming_executor
    from ray.data._internal.stats import _StatsManager

    everything = ExecutionResources.from_resource_dict(ray.cluster_resources())
    fixed = SimpleNamespace(
        get_total_resources=lambda: everything,
        try_trigger_scaling=_do_nothing,
        on_executor_shutdown=_do_nothing,
    )
    with (
        _patch_attributes(streaming_executor, create_cluster_autoscaler=lambda *_, **__: fixed),
        _patch_attributes(
            _StatsManager,
            gen_dataset_id_from_stats_actor=lambda: uuid.uuid4().hex,
            register_dataset_to_stats_actor=_do_nothing,
            update_execution_metrics=_do_nothing,
            update_iteration_metrics=_do_nothing,
        ),
    ):
        yield


def keep_serve_on_loopback() -> None:
    """Runs in each worker before it imports Serve, two of whose ports ignore its host."""
    from ray._common import tls_utils
    from ray._private.authentication import http_token_authentication as http

    add_port = tls_utils.add_port_to_grpc_server

    def add_local_port(server: Any, address: str) -> int:
        return add_port(server, address.replace("[::]", "127.0.0.1"))

    tls_utils.add_port_to_grpc_server = add_local_port
    http.start_metrics_wsgi_server = partial(http.start_metrics_wsgi_server, addr="127.0.0.1")


def get_serve_host() -> str | None:
    from ray.serve.context import _get_global_client

    return _get_global_client().http_config.host


def read_serve_environment_variable(name: str, timeout_seconds: float) -> list[str | None]:
    """Return the variable `name` in Serve's controller, and in each proxy that answers in time."""
    import ray
    from ray.serve.context import _get_global_client

    def request_value(actor: Any) -> Any:
        return actor.__ray_call__.remote(lambda _: os.environ.get(name))

    controller = _get_global_client()._controller
    values = [ray.get(request_value(controller))]
    requests = [request_value(proxy) for proxy in ray.get(controller.get_proxies.remote()).values()]
    if requests:
        responses, _ = ray.wait(requests, num_returns=len(requests), timeout=timeout_seconds)
        for response in responses:
            with suppress(ray.exceptions.RayActorError):  # a dead proxy reads no body
                values.append(ray.get(response))
    return values


def delete_without_waiting(application: str) -> None:
    from ray import serve

    serve.delete(application, _blocking=False)


def is_startup_timeout(error: Exception) -> bool:
    """Return whether Ray Train timed out while waiting for its workers' CPUs or GPUs."""
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    return isinstance(getattr(error, "controller_failure", None), WorkerGroupStartupTimeoutError)


def create_job_manager() -> Any:
    """Return Ray's JobManager, which needs an event loop and no dashboard."""
    from ray._private.worker import global_worker
    from ray.dashboard.modules.job.job_manager import JobManager

    return JobManager(global_worker.gcs_client, global_worker.node.get_logs_dir_path())


class ClusterStore:
    """JSON values that every process of the cluster can see."""

    def __init__(self) -> None:
        from ray.experimental import internal_kv

        self._store = internal_kv

    def put(self, key: str, value: Any) -> None:
        self._store._internal_kv_put(key, json.dumps(value), namespace=NAMESPACE)

    def get(self, key: str) -> Any:
        return json.loads(self._store._internal_kv_get(key, namespace=NAMESPACE) or "null")

    def keys(self, prefix: str) -> list[str]:
        return sorted(map(bytes.decode, self._store._internal_kv_list(prefix, namespace=NAMESPACE)))
