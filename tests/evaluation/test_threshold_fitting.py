import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest

from senti_ray import InputError
from senti_ray.evaluation.proportions import compute_interval
from senti_ray.evaluation.threshold_fitting import ThresholdTarget, fit_threshold


def sample_rows(random, row_count, separation=2.5):
    """Return probabilities and classes. A tenth of the rows have class 1."""
    classes = (random.random(row_count) < 0.1).astype(int)
    scores = expit(random.normal(separation * classes - 3))
    return np.column_stack([1 - scores, scores]), classes


def count_outcomes(metric, is_flagged, classes):
    true_positives = int(classes[is_flagged].sum())
    return true_positives, int(classes.sum() if metric == "recall" else is_flagged.sum())


@pytest.mark.parametrize(("success_count", "row_count"), [(0, 5), (5, 5), (9, 10), (415, 527)])
def test_the_interval_is_clopper_and_pearsons(success_count, row_count):
    expected = binomtest(success_count, row_count).proportion_ci()
    assert compute_interval(success_count, row_count) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "value"), [("recall", 0.9), ("recall", 0.6), ("precision", 0.6)]
)
def test_the_target_holds_on_a_new_sample_nine_times_in_ten(metric, value):
    random, target, results = np.random.default_rng(0), ThresholdTarget(1, 1, metric, value), []
    for _ in range(400):
        threshold = fit_threshold(*sample_rows(random, 1300), target)
        probabilities, classes = sample_rows(random, 2600)
        is_flagged = threshold.predicted(probabilities) == 1
        results.append(np.divide(*count_outcomes(metric, is_flagged, classes)))
    assert np.mean(np.array(results) >= value) >= 0.9
    assert np.mean(results) < value + 0.12


@settings(max_examples=40)
@given(st.integers(0, 1000), st.floats(0.1, 0.7), st.sampled_from(["recall", "precision"]))
def test_the_threshold_is_the_best_one_whose_lower_bound_meets_the_target(seed, value, metric):
    probabilities, classes = sample_rows(np.random.default_rng(seed), 500, separation=5)
    probabilities = probabilities.round(1)  # creates ties
    scores = probabilities[:, 1]
    supported_levels = [
        level
        for level in np.unique(scores[classes == 1])
        if compute_interval(*count_outcomes(metric, scores >= level, classes))[0] >= value
    ]
    expected = scores >= (max if metric == "recall" else min)(supported_levels)
    threshold = fit_threshold(probabilities, classes, ThresholdTarget(1, 1, metric, value))
    assert np.array_equal(threshold.predicted(probabilities), expected)


@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_the_stated_row_count_is_necessary_and_sufficient(metric):
    classes = np.repeat([0, 1], [100, 36])
    probabilities, target = np.eye(2)[classes], ThresholdTarget("sad", 1, metric, 0.9)
    assert fit_threshold(probabilities, classes, target).probability == 0.5
    with pytest.raises(InputError, match=r"at least 36 held-out rows labelled 'sad'.* are 35\."):
        fit_threshold(probabilities[:-1], classes[:-1], target)


@pytest.mark.parametrize(
    ("separation", "metric", "value", "message"),
    [
        (2.5, "precision", 0.93, r"at most 0\.\d+ .* needs at least [\d,]+ held-out rows"),
        (-2, "precision", 0.9, "needs a better model"),
        (2.5, "recall", 1, "No number of rows"),
    ],
)
def test_an_unsupported_target_is_refused(separation, metric, value, message):
    rows = sample_rows(np.random.default_rng(0), 1000, separation)
    with pytest.raises(InputError, match=message):
        fit_threshold(*rows, ThresholdTarget(1, 1, metric, value))
