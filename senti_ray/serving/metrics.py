"""Prometheus metrics. Each replica records its own, and any replica serves those of all."""

import time
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import prometheus_client as prometheus
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from senti_ray.model.trained import Model

PREDICT_PATH = "/v1/predict"
LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)  # seconds


class MetricsCollector:
    """One replica's metrics. `collect_all_replicas` returns each replica's `collect_families()`."""

    def __init__(
        self,
        model: Model,
        collect_all_replicas: Callable[[], Awaitable[list[list[prometheus.Metric]]]],
    ) -> None:
        prometheus.disable_created_metrics()
        self._registry = prometheus.CollectorRegistry()
        self._collect_all_replicas = collect_all_replicas
        self._common_labels = uuid.uuid4().hex[:8], model.id

        def register_metric(
            metric_type: Any, name: str, description: str, *label_names: str, **options: Any
        ) -> Any:
            label_names = "replica", "model", *label_names
            return metric_type(
                f"senti_ray_{name}", description, label_names, registry=self._registry, **options
            )

        def register_counter(name: str, description: str, *label_names: str) -> Any:
            return register_metric(prometheus.Counter, name, description, *label_names)

        self._requests = register_counter("requests", "Requests completed.", "route", "status")
        self._scored_rows = register_counter("rows", "Texts scored.", "label")
        self._skipped_rows = register_counter("rows_set_aside", "Texts with no score.", "reason")
        self._unsupported_rows = register_counter(
            "unsupported_language_rows", "Texts in an unsupported language.", "language"
        )
        self._unknown_share = register_counter(
            "unknown_share", "The sum of rows' fractions of out-of-vocabulary tokens."
        ).labels(*self._common_labels)
        self._latency = register_metric(
            prometheus.Histogram, "predict_seconds", "Time in the replica.", buckets=LATENCY_BUCKETS
        ).labels(*self._common_labels)
        training_unknown_share = register_metric(
            prometheus.Gauge, "training_unknown_share", "That fraction's mean in validation."
        )
        if "unknown_share" in model.training:
            training_unknown_share.labels(*self._common_labels).set(model.training["unknown_share"])

    def record_rows(self, predictions: list[dict[str, Any]], unknown_share_sum: float) -> None:
        self._unknown_share.inc(unknown_share_sum)
        row_counts = Counter(map(itemgetter("error", "label"), predictions))
        for (error, label), row_count in row_counts.items():
            counter = self._skipped_rows if error else self._scored_rows
            counter.labels(*self._common_labels, error or label).inc(row_count)

    def record_unsupported_languages(self, row_counts: Mapping[str, int]) -> None:
        for language, row_count in row_counts.items():
            self._unsupported_rows.labels(*self._common_labels, language).inc(row_count)

    def record_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(*self._common_labels, route, status).inc()
        if route == PREDICT_PATH:
            self._latency.observe(seconds)

    def collect_families(self) -> list[prometheus.Metric]:
        return list(self._registry.collect())

    async def scrape(self) -> bytes:
        """Return every replica's samples, with each family declared once as Prometheus requires."""
        families_by_name: dict[str, prometheus.Metric] = {}
        for families in await self._collect_all_replicas():
            for family in families:
                if families_by_name.setdefault(family.name, family) is not family:
                    families_by_name[family.name].samples += family.samples
        return prometheus.generate_latest(SimpleNamespace(collect=families_by_name.values))


@dataclass
class MetricsMiddleware:
    app: ASGIApp
    metrics: MetricsCollector

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                # An unmatched path is not a label value, because clients could create any number.
                static_path = scope["path"] if "endpoint" in scope else "other"
                route = str(getattr(scope.get("route"), "path", static_path))
                seconds = time.perf_counter() - start_time
                self.metrics.record_request(route, message["status"], seconds)
            await send(message)

        await self.app(scope, receive, record_and_send)
