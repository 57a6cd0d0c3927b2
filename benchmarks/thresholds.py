"""How often a fitted threshold meets its target on new rows."""

from pathlib import Path

import numpy as np
import pandas as pd

import senti_ray
from benchmarks.measurement import print_result
from senti_ray.evaluation.threshold_fitting import ThresholdTarget, fit_threshold

TARGETS = [("recall", 0.9), ("precision", 0.6), ("precision", 0.8)]


def measure_thresholds(files: list[Path], rows: int = 1300, splits: int = 1000):
    """Fit `base`'s threshold for 1 and 2 stars on ROWS random rows, and test it on the others.

    Each Parquet file has the columns `text` and `label`, with 1 to 5 stars.
    """
    model = senti_ray.load("base")
    for file in files:
        reviews = pd.read_parquet(file)
        probabilities = model.predict_proba(reviews.text)
        is_scored = ~np.isnan(probabilities[:, 0])
        probabilities = probabilities[is_scored]
        classes = np.digitize(reviews.label[is_scored].astype(int), [3, 4])
        for metric, value in TARGETS:
            target = ThresholdTarget("negative", 0, metric, value)
            values = np.array(list(measure_splits(probabilities, classes, target, rows, splits)))
            met_on_rest, met_on_same_size = np.mean(values >= value, axis=0)
            print_result(
                f"{file.stem} {target}",
                refused_fraction=1 - len(values) / splits,
                met_on_rest=met_on_rest,
                met_on_same_size=met_on_same_size,
                mean_on_rest=values[:, 0].mean(),
            )


def measure_splits(probabilities, classes, target, row_count, split_count):
    """For each accepted split, yield the metric on all other rows, and on `row_count` of them."""
    generator = np.random.default_rng(0)
    for _ in range(split_count):
        fitting_rows, test_rows = np.split(generator.permutation(len(classes)), [row_count])
        try:
            threshold = fit_threshold(probabilities[fitting_rows], classes[fitting_rows], target)
        except senti_ray.InputError:
            continue
        is_flagged = probabilities[test_rows, 0].astype(float) >= threshold.probability
        has_label = classes[test_rows] == 0
        is_counted = has_label if target.metric == "recall" else is_flagged
        is_correct = is_flagged & has_label
        yield [is_correct[:end].sum() / max(is_counted[:end].sum(), 1) for end in (None, row_count)]
