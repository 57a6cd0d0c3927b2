"""Logging runs to MLflow on a background thread, so that an outage never blocks training.

The queue holds each run's complete state, not its events. The first request after an outage
therefore sends everything that was missed, and so does rerunning a finished command.
"""

import math
import threading
import time
from dataclasses import dataclass, replace
from typing import Any, Literal

from senti_ray.integrations.experiments import get_or_create_experiment
from senti_ray.integrations.mlflow_client import (
    MODEL_ID_TAG,
    format_error,
    import_mlflow,
    open_client,
)
from senti_ray.progress import Progress
from senti_ray.storage.versioned_json import hash_json

RUN_KEY_TAG = "senti_ray_run"
RETRY_INTERVAL_SECONDS = 5
CLOSE_TIMEOUT_SECONDS = 10  # for each unsent run

type RunStatus = Literal["RUNNING", "FINISHED", "FAILED"]


@dataclass(frozen=True)
class RunState:
    """Everything that MLflow should hold about one run."""

    name: str
    parameters: dict[str, Any]
    status: RunStatus
    epoch_metrics: list[dict[str, float]]  # each has the key `epoch`, counted from 1
    model_metrics: dict[str, float]
    model_id: str | None


class RunLogger:
    """Sends run states to the experiment `experiment_name`.

    `job_key` is any JSON value that identifies the job, so that a resumed job finds its runs.
    Raises InputError if MLflow is not installed.
    """

    def __init__(
        self, tracking_uri: str, experiment_name: str, job_key: object, progress: Progress
    ) -> None:
        import_mlflow()  # not on the thread, since concurrent imports of pandas can fail
        self._tracking_uri = tracking_uri
        self._experiment_name = experiment_name
        self._job_key = job_key
        self._progress = progress
        self._latest_states: dict[str, RunState] = {}  # by name; only callers write it
        self._sent_states: dict[str, RunState] = {}  # by name; only the thread writes it
        self._has_work = threading.Event()
        self._is_closing = threading.Event()
        self._thread = threading.Thread(target=self._send_until_closed, daemon=True)
        self._thread.start()

    def log(self, state: RunState) -> None:
        """Queue `state`, replacing any earlier state of the same run. Does not block."""
        self._latest_states[state.name] = state
        self._has_work.set()

    def close(self) -> None:
        """Mark unfinished runs as failed, and wait for as long as the queue keeps shrinking."""
        for state in list(self._latest_states.values()):
            if state.status == "RUNNING":
                self.log(replace(state, status="FAILED"))
        self._is_closing.set()
        self._has_work.set()
        previous_count, unsent_count = math.inf, len(self._get_unsent_states())
        while unsent_count < previous_count:
            self._thread.join(CLOSE_TIMEOUT_SECONDS)
            previous_count, unsent_count = unsent_count, len(self._get_unsent_states())
        if unsent_count:
            self._progress.note(
                f"MLflow has not received the final state of {unsent_count} run(s). To send it, "
                "run the same command again: finished work is not repeated."
            )

    def _get_unsent_states(self) -> list[RunState]:
        states = list(self._latest_states.values())
        return [state for state in states if state is not self._sent_states.get(state.name)]

    def _send_until_closed(self) -> None:
        is_failure_reported = False
        is_last_attempt = False
        while not is_last_attempt:
            self._has_work.wait()
            self._has_work.clear()
            is_last_attempt = self._is_closing.is_set()
            try:
                for state in self._get_unsent_states():
                    with open_client(self._tracking_uri) as client:
                        self._send_state(client, state)
                    self._sent_states[state.name] = state
            except Exception as error:  # from a server, a database or a plug-in
                if not is_failure_reported:
                    self._progress.note(f"{format_error(error)} Training does not wait for it.")
                is_failure_reported = True
                is_last_attempt = self._is_closing.is_set()
                self._is_closing.wait(RETRY_INTERVAL_SECONDS)
                self._has_work.set()
            else:
                is_failure_reported = False

    def _send_state(self, client: Any, state: RunState) -> None:
        """Send the parts of `state` that the server does not have yet."""
        from mlflow.entities import Metric, Param, RunTag

        run = self._get_or_create_run(client, state)
        stored_metrics = run.data.metrics
        timestamp_ms = int(time.time() * 1000)
        metrics = [
            Metric(name, value, timestamp_ms, int(epoch_metrics["epoch"]))
            for epoch_metrics in state.epoch_metrics[int(stored_metrics.get("epoch", 0)) :]
            for name, value in epoch_metrics.items()
        ]
        metrics += [
            Metric(name, value, timestamp_ms, 0)
            for name, value in state.model_metrics.items()
            if name not in stored_metrics
        ]
        parameters = [Param(name, str(value)) for name, value in state.parameters.items()]
        tags = [RunTag(MODEL_ID_TAG, state.model_id)] if state.model_id else []
        client.log_batch(run.info.run_id, metrics, parameters, tags)
        if state.status == run.info.status:
            return
        if state.status == "RUNNING":
            client.update_run(run.info.run_id, state.status)
        else:
            client.set_terminated(run.info.run_id, state.status)

    def _get_or_create_run(self, client: Any, state: RunState) -> Any:
        experiment_id = get_or_create_experiment(client, self._experiment_name)
        run_key = hash_json([self._job_key, state.name, state.parameters])
        if runs := client.search_runs([experiment_id], f"tags.{RUN_KEY_TAG} = '{run_key}'"):
            return runs[0]
        return client.create_run(experiment_id, tags={RUN_KEY_TAG: run_key}, run_name=state.name)
