"""The Ray Serve application. A Serve config imports `build`."""

import os
from copy import replace
from functools import cached_property
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict, Field
from ray import serve

from senti_ray.execution.ray_private import get_serve_host
from senti_ray.model.loading import load_trained
from senti_ray.serving.guards import PROXY_CALLBACK_VARIABLE, require_body_limit, require_token
from senti_ray.serving.jobs import JobService
from senti_ray.serving.metrics import MetricsCollector
from senti_ray.serving.model_watcher import PinnedModel, pin_model
from senti_ray.serving.routes import build_app
from senti_ray.serving.scorer import Scorer

MAX_ONGOING_REQUESTS = 64  # for each replica
MAX_QUEUED_REQUESTS = 256  # for each proxy
SCRAPE_TIMEOUT_SECONDS = 5
CPUS_PER_REPLICA = 0.5  # Two cores then fit a replica, its replacement and a bulk job.


class Arguments(BaseModel):
    """The `args` of the application in a Serve config."""

    model_config = ConfigDict(extra="forbid")

    model: str
    jobs_roots: list[str] = []
    max_replicas: int = Field(default=8, ge=1)
    threads: int = Field(default=1, ge=1)  # for one large request
    gpu_share: float = Field(default=0, ge=0, le=1)


@serve.ingress()
class Sentiment:
    def __init__(self, arguments: Arguments, pinned_model: PinnedModel) -> None:
        host = get_serve_host()
        token = require_token(host)
        # In HAProxy mode the replica runs an HTTP server too, which reads its own environment.
        require_body_limit(host, [os.environ.get(PROXY_CALLBACK_VARIABLE)])
        self._context = serve.get_replica_context()
        model = replace(load_trained(*pinned_model), threads=arguments.threads)
        if arguments.gpu_share:
            model = replace(model, engine=model.gpu_engine)
        jobs = None
        if arguments.jobs_roots:
            jobs = JobService(
                arguments.jobs_roots, pinned_model.name, model.id, self._context.app_name
            )
        self._metrics = MetricsCollector(model, self._collect_all_replicas)
        scorer = Scorer(model, self._metrics)
        self._app = build_app(scorer, pinned_model.name, self._metrics, jobs, token)

    async def collect_metrics(self) -> list[Any]:
        return self._metrics.collect_families()

    @cached_property
    def _deployment_handle(self) -> Any:
        return serve.get_deployment_handle(self._context.deployment, self._context.app_name)

    async def _collect_all_replicas(self) -> list[list[Any]]:
        """Omit dead replicas. If any replica times out, return only this replica's metrics."""
        broadcast = self._deployment_handle.broadcast("collect_metrics")
        try:
            results = await broadcast.results_async(
                timeout_s=SCRAPE_TIMEOUT_SECONDS, return_exceptions=True
            )
        except TimeoutError:
            return [self._metrics.collect_families()]
        return [result for result in results if not isinstance(result, Exception)]

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._app


def build(arguments: Arguments) -> Any:
    """Return the application. A model that does not load fails here, and replaces no replica."""
    return bind_application(arguments, pin_model(arguments.model))


def bind_application(arguments: Arguments, pinned_model: PinnedModel) -> Any:
    """Return the application that serves the model `pinned_model`."""
    deployment = serve.deployment(
        Sentiment,
        ray_actor_options={"num_cpus": CPUS_PER_REPLICA, "num_gpus": arguments.gpu_share},
        max_ongoing_requests=MAX_ONGOING_REQUESTS,
        max_queued_requests=MAX_QUEUED_REQUESTS,
        max_surge_percent=100,  # Otherwise Serve stops the old replica before starting the new one.
        autoscaling_config={
            "min_replicas": 1,
            "max_replicas": arguments.max_replicas,
            "target_ongoing_requests": 8,
        },
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(arguments, pinned_model)
