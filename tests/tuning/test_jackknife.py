import numpy as np
import pytest

from senti_ray.engines.factory import softmax
from senti_ray.evaluation.calibration import smooth_targets
from senti_ray.tuning.jackknife import compute_replicates, is_within_noise

LABELS = ["negative", "positive"]


def compare_trials(random, metric, row_count, noise_levels):
    """Return whether two trials, with independent noise on shared logits, are tied."""
    classes = random.integers(2, size=row_count)
    targets = np.eye(2)[classes]
    shared_logits = targets + random.normal(0, 0.7, targets.shape)
    values, replicates = [], []
    for noise_level in noise_levels:
        probabilities = softmax(shared_logits + random.normal(0, noise_level, targets.shape), 0.5)
        loss = -(smooth_targets(targets, row_count) * np.log(probabilities)).sum() / row_count
        values.append(loss if metric == "loss" else np.mean(probabilities.argmax(1) == classes))
        groups = np.arange(row_count)
        replicates.append(
            compute_replicates(probabilities, targets, groups, LABELS, metric, row_count)
        )
    return is_within_noise(values[0] - values[1], *replicates, trial_count=2)


@pytest.mark.parametrize(("metric", "repeats"), [("loss", 300), ("accuracy", 30)])
def test_equal_trials_are_tied_and_unequal_trials_are_not(metric, repeats):
    random = np.random.default_rng(0)
    ties = [compare_trials(random, metric, 200, (0.3, 0.3)) for _ in range(repeats)]
    assert np.mean(ties) >= 0.9
    assert not any(compare_trials(random, metric, 3000, (0.1, 0.7)) for _ in range(3))


def test_a_single_validation_group_distinguishes_nothing():
    replicates = compute_replicates(np.eye(2), np.eye(2), np.zeros(2), LABELS, "loss", 2)
    assert is_within_noise(1.0, replicates, replicates, trial_count=2)
