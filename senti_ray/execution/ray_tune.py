"""Running a sweep's trials on Ray Tune.

The trials' own files are the sweep's state. Each command starts a new Tune experiment from them,
where Tune's own restoring would depend on pickles of an earlier release.
"""

import contextlib
import io
import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from senti_ray.errors import InputError, RetryableError
from senti_ray.execution.cluster import Cluster, environment
from senti_ray.execution.trial import SweepPlan, TrialRunner
from senti_ray.progress import Progress
from senti_ray.training.history import is_finished, select_best_epoch
from senti_ray.training.tracking import Tracker
from senti_ray.tuning.entries import build_tracked_run
from senti_ray.tuning.search import Search
from senti_ray.tuning.trials import Trial
from senti_ray.tuning.winner import build_trial_row

STORAGE_DIRECTORY = "tune"
REDUCTION_FACTOR, MAX_EPOCHS, RETRIES = 3, 3**8, 2
ENVIRONMENT = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1e9",
}


@dataclass(frozen=True)
class Budget:
    trials: float
    deadline: float  # by time.monotonic, for starting a trial
    asha: bool  # whether trials that trail are stopped early


class _Stateless:
    """Tune would pickle these for a restoring that is not used."""

    def save(self, path: str) -> None:
        open(path, "wb").close()

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _TrialSearcher(_Stateless, Searcher):
    def __init__(
        self,
        search: Search,
        trials: list[Trial],
        budget: Budget,
        get_max_concurrency: Callable[[], int],
    ) -> None:
        super().__init__("merit", "max")
        self.search, self.trials, self.budget = search, trials, budget
        self.get_max_concurrency = get_max_concurrency
        self.waiting = [trial for trial in trials if trial.state == "running"]
        self.running: dict[str, Trial] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        sweep, budget = self.search.sweep, self.budget
        if len(self.running) >= self.get_max_concurrency():
            return None
        if not self.waiting:
            is_late = self.trials and time.monotonic() > budget.deadline
            if is_late or len(self.trials) >= budget.trials:
                return Searcher.FINISHED
            if (values := self.search.suggest_values(self.trials)) is None:
                return Searcher.FINISHED
            self.trials.append(Trial(len(self.trials), values))
            self.waiting.append(self.trials[-1])
            sweep.save(self.trials[-1])
        needs = sweep.needs(self.waiting[0])
        if needs and any(needs & sweep.needs(other) for other in self.running.values()):
            return None  # another trial is making what this one needs
        trial = self.running[trial_id] = self.waiting.pop(0)
        return {"trial": trial.number, **trial.values}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.running.pop(trial_id, None)


class _Asha(ASHAScheduler):
    """Knows the trials of earlier commands, and never stops the first."""

    def __init__(self, trials: list[Trial], metric: str) -> None:
        super().__init__("epoch", "merit", "max", MAX_EPOCHS, 1, REDUCTION_FACTOR)
        for trial in (trial for trial in trials if trial.state != "running"):
            past = SimpleNamespace(trial_id=f"past-{trial.number}")
            self.on_trial_add(None, past)
            for epoch in range(1, len(trial.history) + 1):
                best = select_best_epoch(trial.history[:epoch], metric).merit(metric)[0]
                super().on_trial_result(None, past, {"epoch": epoch, "merit": best})

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return decision if trial.config["trial"] else self.CONTINUE


class _TrialRecorder(_Stateless, tune.Callback):
    def __init__(
        self, search: Search, trials: list[Trial], progress: Progress, tracker: Tracker
    ) -> None:
        self.sweep, self.trials, self.progress = search.sweep, trials, progress
        self.tracker = tracker
        for trial in trials:  # an earlier command may not have reached the server
            tracker.log(build_tracked_run(self.sweep, trial))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict, **info: Any
    ) -> None:
        sweep_trial = self.trials[trial.config["trial"]]
        sweep_trial.error = result.get("failure")
        if not sweep_trial.error:
            sweep_trial.history = (
                self.sweep.folder(sweep_trial).read_status().history[: result["epoch"]]
            )
        self._report_trial(sweep_trial)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._finish_trial(self.trials[trial.config["trial"]])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        sweep_trial = self.trials[trial.config["trial"]]
        error = trial.get_pickled_error() or trial.get_error()
        sweep_trial.error = (
            str(getattr(error, "cause", error)).strip() or repr(error)
        ).splitlines()[-1]
        self._finish_trial(sweep_trial)

    def _finish_trial(self, trial: Trial) -> None:
        sweep = self.sweep
        if trial.error:
            trial.state, outcome = "failed", f"with: {trial.error}"
            sweep.folder(trial).checkpoint.delete()
        else:
            is_complete = is_finished(trial.history, sweep.settings(trial).training)
            metric_value = sweep.select_best_epoch(trial).validation[sweep.metric] or 0
            trial.state = "finished" if is_complete else "stopped"
            outcome = f"after {len(trial.history)} epoch(s), {sweep.metric} {metric_value:.4f}"
        sweep.folder(trial).status.delete()
        self.sweep.save(trial)
        self.sweep.prune(self.trials)
        self.progress.note(f"Trial {trial.number} {trial.state} {outcome}")
        self._report_trial(trial)

    def _report_trial(self, changed: Trial) -> None:
        self.tracker.log(build_tracked_run(self.sweep, changed))
        self.progress.table([build_trial_row(self.sweep, trial) for trial in self.trials])


def run_trials(
    cluster: Cluster,
    plan: SweepPlan,
    search: Search,
    trials: list[Trial],
    budget: Budget,
    tracker: Tracker,
) -> None:
    """Finish the trials that are running, and add to `trials` until the budget is spent."""
    progress, get_max_concurrency = cluster.progress, partial(plan.get_max_concurrency, cluster)
    if not plan.sweep.rank_trials(trials):  # the cause of their failure may have been fixed
        for trial in trials:
            trial.state, trial.error = "running", None
    progress.note(
        f"{search.method.capitalize()} search, up to {get_max_concurrency()} trial(s) at once."
    )
    recorder, location = _TrialRecorder(search, trials, progress, tracker), plan.sweep.run.location
    # A trial that only drives Ray Train must hold no CPU, or its workers could wait for ever.
    worker_resources = {"CPU": 1, "GPU": plan.gpu_share * plan.gpu}
    resources = worker_resources if plan.workers == 1 else {"memory": 1}
    tuner = tune.Tuner(
        tune.with_resources(tune.with_parameters(TrialRunner, plan=plan), resources),
        tune_config=tune.TuneConfig(
            search_alg=_TrialSearcher(search, trials, budget, get_max_concurrency),
            scheduler=_Asha(trials, search.sweep.metric) if budget.asha else None,
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: f"{trial.config['trial']:05d}",
            trial_name_creator=lambda trial: f"trial-{trial.config['trial']}",
        ),
        run_config=tune.RunConfig(
            name=f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}",
            storage_path=(location / STORAGE_DIRECTORY).path,
            storage_filesystem=location.storable_filesystem,
            callbacks=[recorder],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            verbose=0,
        ),
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with environment(ENVIRONMENT), contextlib.redirect_stdout(io.StringIO()):
        tuner.fit()
    if any(trial.state == "running" for trial in trials):
        raise RetryableError("The sweep was interrupted. Run it again to resume.")
    if not plan.sweep.rank_trials(trials):
        raise InputError(f"Every trial failed. The first: {trials[0].error}")
