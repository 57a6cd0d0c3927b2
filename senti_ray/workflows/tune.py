"""A hyperparameter sweep, from input files to the winner's model directory."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.execution.cluster import Device, check_request, connect
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.listing import Inputs
from senti_ray.schema.options import InputOptions, LabelRules
from senti_ray.settings.loading import flatten, load_settings, with_values
from senti_ray.settings.schema import SCRATCH, Settings
from senti_ray.settings.space import Space, load_space
from senti_ray.storage.location import Location, PathLike
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.run_directory import RunDirectory
from senti_ray.training.tracking import open_tracker
from senti_ray.tuning.entries import build_tracked_run
from senti_ray.tuning.search import Method, Search
from senti_ray.tuning.trials import Sweep, Trial
from senti_ray.workflows.setup import RunContext, compute_run_identity, resolve_settings

START_MODEL_KEYS = "network.", "vectors.source"  # settings that a starting model determines


def tune(
    inputs: Inputs,
    output: PathLike,
    *,
    from_model: PathLike | None = None,
    space: PathLike | Mapping[str, Any] | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    search: Method | None = None,
    metric: str | None = None,
    asha: bool | None = None,
    min_speed: float = 0,
    gpu_share: float = 0.25,
    mlflow: str | None = None,
    validation: Inputs | None = None,
    unlabelled: Inputs | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_map: LabelRules | None = None,
    group_column: str | None = None,
    encoding: str | None = None,
    max_bad_files: int = 0,
    workers: int = 1,
    device: Device = "auto",
    address: str | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Search settings and save the best trial's model in `output`/model. A rerun resumes.

    Args:
        space: The search space, as a YAML file or a mapping.
        trials: The maximum number of trials.
        minutes: No trial starts after this duration.
        metric: What ranks epochs and trials.
        asha: Whether to stop weak trials early. By default, unless the search is a grid.
        min_speed: The reviews per second on one core that the winner must reach.
        gpu_share: The fraction of a GPU for a trial with one worker.

    The other arguments are those of `train`.

    Returns:
        The result of `train` for the winner, with `best_trial`, the number of `trials`, and the
        `tied_trials` that the validation rows cannot distinguish from the winner.

    Raises:
        InputError: An argument is invalid, every trial failed, or none reaches `min_speed`.
    """
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    check_request(workers, device)
    _check_options(trials, minutes, gpu_share)
    options = InputOptions.from_training_arguments(
        text_column, label_column, label_map, group_column, encoding, max_bad_files
    )
    run = RunDirectory(Location.from_uri(output))
    training_input = TrainingInput.of(
        {"training": inputs, "validation": validation, "unlabelled": unlabelled},
        options,
        run.location,
    )
    overrides = {**(settings or {}), **({"training.metric": metric} if metric else {})}
    base = load_settings(preset, config, overrides, from_model)
    if space is not None and any(
        key.startswith(START_MODEL_KEYS) for key in load_space(space, base, ())
    ):
        base = _require_scratch_start(base)
    base, start = resolve_settings(base, run, lambda: training_input.sources, mlflow)
    sweep = Sweep(run, base, start)
    searcher = Search(sweep, _resolve_space(space, sweep, settings), search)
    dimensions = {key: asdict(dimension) for key, dimension in searcher.space.items()}
    identity = compute_run_identity(training_input, base, start) | {"--space": dimensions}
    context = RunContext(run, training_input, base, start, identity, progress)
    sources = context.sources
    all_trials = sweep.load_trials()

    with open_tracker(mlflow, run, identity, progress) as tracker:
        with connect(address, progress=progress) as cluster:
            uses_gpu = cluster.trains_on_gpus(device, workers)
            context.begin(cluster, sweep.data(Trial(0, {})))
            from senti_ray.execution.ray_tune import Budget, run_trials  # imports PyTorch
            from senti_ray.execution.trial import SweepPlan
            from senti_ray.tuning.winner import (
                find_tied_trials,
                record_speeds,
                select_eligible_trials,
                write_results,
            )

            plan = SweepPlan(
                sweep, training_input, sources, workers, uses_gpu, gpu_share, cluster.embedded
            )
            max_trials = trials or (math.inf if minutes else searcher.default_budget)
            uses_asha = searcher.method != "grid" if asha is None else asha
            budget = Budget(max_trials, deadline, uses_asha)
            run_trials(cluster, plan, searcher, all_trials, budget, tracker)

            record_speeds(sweep, all_trials)
            sweep.prune(all_trials)
            eligible_trials = select_eligible_trials(sweep, all_trials, min_speed)
            winner = eligible_trials[0]
            data = sweep.data(winner, baselines=True)
            context.prepare(cluster, data)  # a previous command may have deleted its corpus
            context.fit_missing(cluster, data)
        outcome = {
            "best_trial": winner.number,
            "trials": len(all_trials),
            "tied_trials": find_tied_trials(sweep, eligible_trials),
        }
        page_values = {**outcome, **training_input.names, "min_speed": min_speed}
        write_results(searcher, all_trials, winner, page_values)
        context.finish(data, sweep.folder(winner))
        result = run.result()
        tracker.log(build_tracked_run(sweep, winner).with_result(result))
    return result | outcome


def _require_scratch_start(settings: Settings) -> Settings:
    if settings.training.start not in ("auto", SCRATCH):
        raise InputError(
            Message("{from_model} fixes the network and word vectors. Remove them from {space}.")
        )
    return with_values(settings, {"training.start": SCRATCH})


def _resolve_space(source: Any, sweep: Sweep, overrides: Mapping[str, Any] | None) -> Space:
    fixed_keys = [key for key, _ in flatten(overrides or {})]
    if sweep.base.training.start != SCRATCH:
        fixed_keys += [f"network.{key}" for key, _ in sweep.base.network]
    space = load_space(source, sweep.base, fixed_keys)
    # Vector files must exist, and workers need their absolute paths.
    if dimension := space.get("vectors.source"):
        trials = [Trial(0, {"vectors.source": value}) for value in dimension.values]
        dimension.values[:] = [sweep.settings(trial).vectors.source for trial in trials]
    return space


def _check_options(trials: int | None, minutes: float | None, gpu_share: float) -> None:
    for name, value in ("trials", trials), ("minutes", minutes), ("gpu_share", gpu_share):
        if value is not None and not value > 0:
            raise InputError(Message("{} must be above 0; got {}.", Parameter(name), value))
    if gpu_share > 1:
        raise InputError(
            Message("{gpu_share} cannot be above 1. Use {workers} for several GPUs per trial.")
        )
