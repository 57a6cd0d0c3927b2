"""The end of a sweep: timing the trials, choosing the winner, and writing the results."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from senti_ray.errors import InputError, Message
from senti_ray.reports.sweep_page import write_sweep_page
from senti_ray.training.history import LOSS
from senti_ray.tuning.jackknife import is_within_noise
from senti_ray.tuning.scoring import measure_speed
from senti_ray.tuning.search import Search
from senti_ray.tuning.trials import Sweep, Trial

TABLE_FILE, BEST_SETTINGS_FILE, PAGE_FILE = "trials.parquet", "best.yaml", "sweep.html"
TABLE_METRICS = ("loss", LOSS, "accuracy", "macro_f1", "spearman")


def record_speeds(sweep: Sweep, trials: list[Trial]) -> None:
    """Set and save each completed trial's speed. Each network shape is timed once."""
    speeds = {sweep.get_speed_key(trial): trial.speed for trial in trials if trial.speed}
    for trial in sweep.rank_trials(trials):
        key = sweep.get_speed_key(trial)
        if key not in speeds:
            speeds[key] = measure_speed(sweep.data(trial), sweep.folder(trial).checkpoint)
        trial.speed = speeds[key]
        sweep.save(trial)


def select_eligible_trials(sweep: Sweep, trials: list[Trial], min_speed: float) -> list[Trial]:
    """Return the trials that reach `min_speed`, winner first. Raise InputError if none does."""
    ranked = sweep.rank_trials(trials)
    if eligible := [trial for trial in ranked if (trial.speed or 0) >= min_speed]:
        return eligible
    raise InputError(
        Message(
            "No trial scores {:,.0f} reviews a second. The fastest scores {:,.0f}. Run again with "
            "a lower {min_speed}: the trials are kept.",
            min_speed,
            max(trial.speed or 0 for trial in ranked),
        )
    )


def find_tied_trials(sweep: Sweep, eligible: list[Trial]) -> list[int]:
    """Return the numbers of the trials that are within noise of `eligible[0]`, the winner."""
    winner, *others = eligible
    return [
        trial.number
        for trial in others
        if winner.replicates
        and trial.replicates
        and is_within_noise(
            sweep.get_objective(winner)[0] - sweep.get_objective(trial)[0],
            winner.replicates,
            trial.replicates,
            len(eligible),
        )
    ]


def build_trial_row(sweep: Sweep, trial: Trial) -> dict[str, Any]:
    """Return the trial's row in `trials.parquet`."""
    validation = sweep.select_best_epoch(trial).validation if trial.history else {}
    return {
        "trial": trial.number,
        "state": trial.state,
        "epochs": len(trial.history),
        **{name: validation.get(name) for name in TABLE_METRICS},
        "reviews_per_second": trial.speed,
        "seconds": sum(epoch.seconds for epoch in trial.history),
        **trial.values,
        "error": trial.error,
    }


def write_results(
    search: Search, trials: list[Trial], winner: Trial, outcome: dict[str, Any]
) -> None:
    """Write the table, the winner's settings and the page. See `write_sweep_page` for `outcome`."""
    sweep, directory = search.sweep, search.sweep.run.location
    ranked = sweep.rank_trials(trials)
    unranked = [trial for trial in trials if trial not in ranked]
    rows = [build_trial_row(sweep, trial) for trial in ranked + unranked]
    (directory / TABLE_FILE).write(_encode_parquet(rows))
    best_settings = yaml.safe_dump(sweep.settings(winner).model_dump())
    (directory / BEST_SETTINGS_FILE).write(best_settings.encode())

    metric_key = LOSS if sweep.metric == "loss" else sweep.metric
    curves = {
        trial.number: [epoch.validation[metric_key] for epoch in trial.history] for trial in ranked
    }
    # If no trial differs from the winner beyond noise, the importances describe only noise.
    is_all_tied = len(outcome["tied_trials"]) == len(ranked) - 1
    importances = {} if is_all_tied else search.compute_importances(trials)
    write_sweep_page(
        directory / PAGE_FILE,
        rows,
        curves,
        importances,
        outcome | {"name": directory.name, "metric": metric_key, "keys": list(search.space)},
    )


def _encode_parquet(rows: list[dict[str, Any]]) -> pa.Buffer:
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for name, values in columns.items():
        if any(isinstance(value, list) for value in values):  # may be mixed with scalars
            columns[name] = list(map(str, values))
    stream = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), stream)
    return stream.getvalue()
