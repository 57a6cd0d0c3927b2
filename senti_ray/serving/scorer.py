"""Online scoring. Concurrent small requests share a batch, and large ones run on a thread."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from senti_ray.model.predictions import build_predictions
from senti_ray.model.trained import Model
from senti_ray.serving.metrics import MetricsCollector

MAX_INLINE_BYTES = 16 << 10  # Scoring this much blocks the event loop for about a millisecond.
type Texts = Sequence[str | None]
type Predictions = list[dict[str, Any]]


class Scorer:
    def __init__(self, model: Model, metrics: MetricsCollector) -> None:
        self.model = model
        self._metrics = metrics
        self._pending: list[tuple[Texts, asyncio.Future[Predictions]]] = []
        self._executor = ThreadPoolExecutor(2)
        model.predict(["good"])  # Compile the kernels before the first request.
        if model.network.pools:
            model.explain("good")

    async def predict(self, texts: Texts, byte_count: int) -> Predictions:
        """Return a prediction for each of `texts`, whose request has `byte_count` bytes."""
        if byte_count > MAX_INLINE_BYTES or self.model.engine != "cpu":
            return await self._run_on_thread(self._score_texts, texts)
        loop = asyncio.get_running_loop()
        if not self._pending:  # There is no timer: the batch holds the requests that are ready now.
            loop.call_soon(self._flush_batch)
        future: asyncio.Future[Predictions] = loop.create_future()
        self._pending.append((texts, future))
        return await future

    async def explain(self, texts: Texts) -> Predictions:
        """Return predictions with an `explanation`, which is None for a text with an `error`."""
        return await self._run_on_thread(self._explain_texts, texts)

    async def _run_on_thread(
        self, function: Callable[[Texts], Predictions], texts: Texts
    ) -> Predictions:
        return await asyncio.get_running_loop().run_in_executor(self._executor, function, texts)

    def _explain_texts(self, texts: Texts) -> Predictions:
        predictions = self._score_texts(texts)
        for text, prediction in zip(texts, predictions, strict=True):
            explanation = None if prediction["error"] else self.model.explain(text or "")
            prediction["explanation"] = explanation and asdict(explanation)
        return predictions

    def _score_texts(self, texts: Texts) -> Predictions:
        scores = self.model.scores(texts)
        predictions = build_predictions(self.model, scores)
        self._metrics.record_rows(predictions, float(scores.unknown_share.sum()))
        self._metrics.record_unsupported_languages(scores.count_unsupported_languages())
        return predictions

    def _flush_batch(self) -> None:
        batch = [(texts, future) for texts, future in self._pending if not future.done()]
        self._pending = []
        try:
            predictions = iter(self._score_texts([text for texts, _ in batch for text in texts]))
        except Exception as error:  # Otherwise the batch's requests would never complete.
            for _, future in batch:
                future.set_exception(error)
        else:
            for texts, future in batch:
                future.set_result([next(predictions) for _ in texts])
