from pathlib import Path

import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.settings.loading import load_settings
from senti_ray.settings.space import load_space
from senti_ray.training.history import Epoch
from senti_ray.tuning.search import Search
from senti_ray.tuning.trials import Sweep, Trial
from tests.reviews import make_reviews, write

BASE = load_settings()


def run_search(space, method, loss, max_trials=30):
    search, trials = Search(Sweep(None, BASE), load_space(space, BASE, ()), method), []
    while len(trials) < max_trials and (values := search.suggest_values(trials)) is not None:
        history = [Epoch(1, 0, [1], {"smoothed_loss": loss(values)}, 0)]
        trials.append(Trial(len(trials), values, "finished", history))
    return search, trials


@pytest.mark.parametrize("method", [None, "optuna", "random"])
def test_the_defaults_come_first_and_nothing_is_tried_twice(method):
    space = {"network": {"filters": {"grid": [8, 64]}, "filter_width": {"grid": [2, [2, 3]]}}}
    trial_values = [str([*trial.values.values()]) for trial in run_search(space, method, len)[1]]
    assert trial_values[0] == "[64, 3]"
    assert sorted(trial_values[1:]) == ["[64, 2]", "[64, [2, 3]]", "[8, 2]", "[8, [2, 3]]"]


def test_optuna_converges_on_the_important_setting():
    space = {"training.dropout": {"uniform": [0, 0.9]}, "training.l2": {"log-uniform": ["1e-5", 1]}}
    search, trials = run_search(space, None, lambda values: abs(values["training.dropout"] - 0.7))
    random_trials = run_search(space, "random", len)[1]
    gaps = [
        sum(abs(trial.values["training.dropout"] - 0.7) for trial in search_trials[10:])
        for search_trials in (trials, random_trials)
    ]
    assert gaps[0] < 0.75 * gaps[1]
    assert next(iter(search.compute_importances(trials))) == "training.dropout"


def test_the_example_spaces_load_and_the_default_leaves_what_was_set():
    assert all(
        load_space(path, BASE, ()) for path in (Path(__file__).parents[2] / "jobs/spaces").iterdir()
    )
    assert set(load_space(None, BASE, ())) - set(load_space(None, BASE, ["network.filters"])) == {
        "network.filters"
    }


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"network.filter": [1]}, {}, "nearest is 'network.filters'"),
        ({"training.dropout": {"uniform": [0.5, 0.5]}}, {}, "is empty"),
        ({"training.dropout": {"choice": []}}, {}, "is empty"),
        ({"training.dropout": {"log-uniform": [0, 0.5]}}, {}, "above 0"),
        ({"training.dropout": {"uniform": [0, 2]}}, {}, "cannot be 2"),
        ({"network.filters": {"uniform": [1, 9]}}, {}, "cannot take a uniform"),
        ({"network.filters": {"normal": [1, 9]}}, {}, "must be one of choice"),
        ({"training.seed": [1, 2]}, {}, "share one split"),
        ({"vectors.source": ["glove.txt"]}, {}, "vectors.source is"),
        ({}, {}, "names no setting"),
        (None, {"search": "grid"}, "has a range"),
        (None, {"trials": 0}, "trials must be above 0"),
    ],
)
def test_an_invalid_search_is_refused_before_anything_starts(tmp_path, space, options, message):
    with pytest.raises(InputError, match=message):
        senti_ray.tune(
            write(make_reviews(9), tmp_path / "a.csv"), tmp_path / "run", space=space, **options
        )
    assert not (tmp_path / "run").exists()
