"""The parameters and metrics that a training run or a trial reports to an experiment tracker."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from senti_ray.errors import InputError
from senti_ray.integrations.run_logger import RunLogger, RunState, RunStatus
from senti_ray.progress import Progress
from senti_ray.settings.loading import flatten
from senti_ray.settings.schema import Settings
from senti_ray.training.history import Epoch, select_best_epoch
from senti_ray.training.run_directory import RunDirectory

VALIDATION_METRICS = "loss", "accuracy", "macro_f1"


@dataclass(frozen=True)
class TrackedRun:
    """The current state of a training run or a trial."""

    name: str
    parameters: dict[str, Any]
    history: list[Epoch]
    status: RunStatus = "RUNNING"
    result: Mapping[str, Any] = field(default_factory=dict)  # if this run produced the model

    @classmethod
    def from_run(cls, run: RunDirectory, settings: Settings, history: list[Epoch]) -> TrackedRun:
        """Return the state of the run in the directory `run`, after the epochs in `history`."""
        return cls(run.location.name, dict(flatten(settings.model_dump())), history)

    def with_result(self, result: Mapping[str, Any]) -> TrackedRun:
        """Return this run as finished, with the `result` of the command that it belongs to."""
        history = [Epoch(**epoch) for epoch in result["history"]]
        return replace(self, history=history, status="FINISHED", result=result)

    def to_run_state(self) -> RunState:
        return RunState(
            name=self.name,
            parameters=self.parameters,
            status=self.status,
            epoch_metrics=[self._get_epoch_metrics(epoch) for epoch in self.history],
            model_metrics=self._get_model_metrics(),
            model_id=self.result.get("model_id"),
        )

    def _get_epoch_metrics(self, epoch: Epoch) -> dict[str, float]:
        metric = self.parameters["training.metric"]
        return {
            "epoch": epoch.epoch,
            "merit": select_best_epoch(self.history[: epoch.epoch], metric).merit(metric)[0],
            "training_loss": epoch.loss,
            "seconds": epoch.seconds,
            **{name: epoch.validation[name] for name in VALIDATION_METRICS},
        }

    def _get_model_metrics(self) -> dict[str, float]:
        if not self.result:
            return {}
        teacher = self.result.get("teacher", {})
        metrics = {
            "best_epoch": self.result["best_epoch"],
            **{f"model_{name}": self.result["validation"][name] for name in VALIDATION_METRICS},
            "teacher_agreement": teacher.get("agreement"),
            "times_as_fast": teacher.get("times_as_fast"),
        }
        return {name: value for name, value in metrics.items() if value is not None}


@dataclass(frozen=True)
class Tracker:
    """Passes runs to `logger`, or discards them if it is None."""

    logger: RunLogger | None = None

    def log(self, run: TrackedRun) -> None:
        """Queue the state of `run`. Does not block."""
        if self.logger:
            self.logger.log(run.to_run_state())


@contextmanager
def open_tracker(
    tracking_uri: str | None, run: RunDirectory, identity: dict[str, Any], progress: Progress
) -> Iterator[Tracker]:
    """Yield a Tracker for the experiment named after the directory `run`.

    `identity` holds the job's inputs and settings. If `tracking_uri` is None, nothing is logged.
    """
    logger = None
    if tracking_uri:
        job_key = [str(run.location), identity]
        try:
            logger = RunLogger(tracking_uri, run.location.name, job_key, progress)
        except InputError as error:
            progress.note(f"Nothing is logged. {error}")
    try:
        yield Tracker(logger)
    finally:
        if logger:
            logger.close()
