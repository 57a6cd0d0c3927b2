"""The exact test against SciPy, and the error rates of the alarms in seeded simulations."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import hypergeom

from senti_ray.summary.aggregation import GroupPeriodCounts, count_reviews
from senti_ray.summary.comparisons import build_comparisons
from senti_ray.summary.periods import Calendar
from senti_ray.summary.statistics import compute_fisher_p_values

FIRST_DAY = 739_000
PERIOD_COUNT = 6


def test_fisher_p_values_match_scipy():
    generator = np.random.default_rng(0)
    totals, baseline_totals = (10 ** generator.uniform(0, 5, (2, 300))).astype(int)
    rates = generator.uniform(0, 1, 300) ** 2
    hits = generator.binomial(totals, np.minimum(rates * generator.uniform(0.8, 1.3, 300), 1))
    baseline_hits = generator.binomial(baseline_totals, rates)
    distribution = hypergeom(totals + baseline_totals, hits + baseline_hits, totals)
    is_decrease = hits * baseline_totals < baseline_hits * totals
    tails = np.where(is_decrease, distribution.cdf(hits), distribution.sf(hits - 1))
    p_values = compute_fisher_p_values(hits, totals, baseline_hits, baseline_totals)
    assert p_values == pytest.approx(np.minimum(2 * tails, 1), rel=1e-6, abs=1e-300)


def simulate_comparisons(generator, group_count, mean_rows, last_rate=None):
    """Each group has a constant rate of complaints, except that `last_rate` ends group 0."""
    group_sizes = mean_rows * generator.lognormal(-0.5, 1, (group_count, 1))
    rates = generator.uniform(0.02, 0.6, (group_count, 1)).repeat(PERIOD_COUNT, axis=1)
    if last_rate:
        group_sizes[0], rates[0], rates[0, -1] = mean_rows, 0.2, last_rate
    row_counts = generator.poisson(group_sizes, rates.shape)
    cells = np.arange(rates.size).repeat(row_counts.ravel())
    is_complaint = generator.random(len(cells)) < rates.ravel()[cells]
    reviews = {
        "key": pa.array(cells // PERIOD_COUNT).cast(pa.string()),
        "period": FIRST_DAY + cells % PERIOD_COUNT,
        "label": pa.array(["positive", "negative"]).take(is_complaint.astype(int)),
        "model": pa.repeat("m", len(cells)),
        "error": pa.nulls(len(cells), pa.string()),
        "confidence": 1 - 0.6 * generator.beta(0.4 + 0.4 * is_complaint, 1.5),
        "unknown_share": generator.beta(0.05, 2, len(cells)),
    }
    count_table = count_reviews(pa.table(reviews))
    counts = GroupPeriodCounts.from_table(count_table, ["negative", "positive"], np.array([0, 1]))
    return build_comparisons(counts, Calendar("day", "ymd"))


def measure_false_alarm_rate(group_count, mean_rows, trial_count):
    generator = np.random.default_rng(0)
    results = (simulate_comparisons(generator, group_count, mean_rows) for _ in range(trial_count))
    alarms = [result["moved"] + result["moved_overall"] + result["drift"] for result in results]
    return np.mean(list(map(bool, alarms)))


@pytest.mark.parametrize(("group_count", "mean_rows"), [(1, 30), (20, 8), (10, 100)])
def test_at_most_one_summary_in_twenty_has_a_false_alarm(group_count, mean_rows):
    assert measure_false_alarm_rate(group_count, mean_rows, trial_count=200) <= 0.05


@pytest.mark.long
@pytest.mark.parametrize(("group_count", "mean_rows"), [(1, 2000), (300, 5), (50, 100)])
def test_the_false_alarm_rate_holds_for_larger_inputs(group_count, mean_rows):
    assert measure_false_alarm_rate(group_count, mean_rows, trial_count=600) <= 0.05


def test_a_rise_from_20_to_45_percent_in_100_reviews_is_usually_detected():
    generator = np.random.default_rng(0)
    results = [simulate_comparisons(generator, 10, 100, last_rate=0.45) for _ in range(50)]
    detections = [any(move["key"] == "0" for move in result["moved"]) for result in results]
    assert np.mean(detections) >= 0.85
