"""Choosing the next trial's values, with Optuna's samplers or from a grid."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, get_args

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from senti_ray.errors import InputError, Message
from senti_ray.settings.loading import flatten
from senti_ray.settings.space import LIST_KINDS, Dimension, Space
from senti_ray.tuning.trials import Sweep, Trial

Method = Literal["optuna", "random", "grid"]
DEFAULT_TRIAL_COUNT = 16
RANDOM_STARTUP_TRIALS = 6  # before TPE has enough results to use
MAX_SAMPLING_ATTEMPTS = 100  # to find values that no trial has had


class Search:
    """The next values depend only on the previous trials, so a resumed sweep is deterministic."""

    def __init__(self, sweep: Sweep, space: Space, method: Method | None) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.sweep, self.space = sweep, space
        is_grid = all(dimension.kind == "grid" for dimension in space.values())
        self.method = method or ("grid" if is_grid else "optuna")
        if self.method not in get_args(Method):
            raise InputError(Message("{search} must be optuna, random or grid; got {!r}.", method))
        range_keys = [key for key, dimension in space.items() if dimension.kind not in LIST_KINDS]
        if self.method == "grid" and range_keys:
            raise InputError(
                f"A grid search needs lists of values, and {range_keys[0]} has a range."
            )
        self.distributions = {
            key: _build_distribution(dimension) for key, dimension in space.items()
        }
        self.default_budget = math.inf if self.method == "grid" else DEFAULT_TRIAL_COUNT

    def suggest_values(self, trials: list[Trial]) -> dict[str, Any] | None:
        """Return values that no trial has had, or None if the space is exhausted."""
        if not trials:
            base_values = dict(flatten(self.sweep.base.model_dump()))
            return {key: base_values[key] for key in self.space}
        previous_values = [trial.values for trial in trials]
        candidates = self._iterate_grid() if self.method == "grid" else self._sample_values(trials)
        return next((values for values in candidates if values not in previous_values), None)

    def _iterate_grid(self) -> Iterator[dict[str, Any]]:
        for values in itertools.product(*(dimension.values for dimension in self.space.values())):
            yield dict(zip(self.space, values, strict=True))

    def _sample_values(self, trials: list[Trial]) -> Iterator[dict[str, Any]]:
        seed = (self.sweep.base.training.seed + len(trials)) % 2**32
        study = self._build_study(trials)
        for attempt in range(MAX_SAMPLING_ATTEMPTS):
            if attempt == 0 and self.method == "optuna":
                study.sampler = optuna.samplers.TPESampler(
                    seed=seed, n_startup_trials=RANDOM_STARTUP_TRIALS
                )
            elif attempt <= 1:  # a random search, or TPE has repeated a trial
                study.sampler = optuna.samplers.RandomSampler(seed)
            parameters = study.ask(self.distributions).params
            for key, dimension in self.space.items():
                if dimension.kind in LIST_KINDS:
                    parameters[key] = dimension.values[parameters[key]]
            yield {key: parameters[key] for key in self.space}

    def _build_study(self, trials: list[Trial]) -> optuna.Study:
        study = optuna.create_study(direction="maximize")
        for trial in self.sweep.rank_trials(trials):
            with suppress(ValueError, TypeError):  # trial 0 may lie outside the space
                parameters = dict(trial.values)
                for key, dimension in self.space.items():
                    if dimension.kind in LIST_KINDS:
                        parameters[key] = dimension.values.index(parameters[key])
                study.add_trial(
                    optuna.create_trial(
                        params=parameters,
                        distributions=self.distributions,
                        value=self.sweep.get_objective(trial)[0],
                    )
                )
        return study

    def compute_importances(self, trials: list[Trial]) -> dict[str, float]:
        """Return Optuna's importance of each setting, or {} if all objectives are equal."""
        study = self._build_study(trials)
        if len({trial.value for trial in study.trials}) < 2:
            return {}
        return optuna.importance.get_param_importances(study)


def _build_distribution(dimension: Dimension) -> BaseDistribution:
    """A list is sampled by index, because an Optuna choice cannot itself be a list."""
    if dimension.kind in LIST_KINDS:
        return CategoricalDistribution(range(len(dimension.values)))
    if dimension.kind == "integer":
        return IntDistribution(*dimension.values)
    low, high = dimension.values
    return FloatDistribution(low, high, log=dimension.kind == "loguniform")
