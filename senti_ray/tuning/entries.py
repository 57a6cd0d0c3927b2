"""A trial as an MLflow run."""

from senti_ray.integrations.run_logger import RunStatus
from senti_ray.settings.loading import flatten
from senti_ray.training.tracking import TrackedRun
from senti_ray.tuning.trials import Sweep, Trial

STATUSES_BY_STATE: dict[str, RunStatus] = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "stopped": "FINISHED",
    "failed": "FAILED",
}


def build_tracked_run(sweep: Sweep, trial: Trial) -> TrackedRun:
    """Return the trial's name, settings, history and status, for the tracker."""
    parameters = {"trial": trial.number, **dict(flatten(sweep.base.model_dump())), **trial.values}
    return TrackedRun(
        f"trial-{trial.number}", parameters, list(trial.history), STATUSES_BY_STATE[trial.state]
    )
