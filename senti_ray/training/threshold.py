"""The validation rows that a run needs to fit its threshold."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from senti_ray.errors import InputError
from senti_ray.evaluation.threshold_fitting import ThresholdTarget
from senti_ray.schema.labels import Label, LabelMatcher, get_label_key
from senti_ray.settings.schema import ThresholdSettings
from senti_ray.training.prepared import Split

MAX_VALIDATION_SHARE = 0.5
# With the minimum row count, the threshold must flag every row of the label, outliers included.
ROW_COUNT_MARGIN = 2


def compute_min_validation_share(
    settings: ThresholdSettings, labels: Sequence[Label], label_counts: Counter[str]
) -> float:
    """Return the fraction of the input to hold out for the threshold, or 0 if there is none.

    `label_counts` has the input's row count for each raw label value.
    """
    target = ThresholdTarget.from_settings(settings, labels)
    if target is None:
        return 0
    matcher, key = LabelMatcher(labels), get_label_key(target.label)
    row_count = sum(label_counts[value] for value in label_counts if matcher.find_key(value) == key)
    return min(MAX_VALIDATION_SHARE, ROW_COUNT_MARGIN * target.min_label_rows / max(row_count, 1))


def check_threshold_rows(
    settings: ThresholdSettings, labels: Sequence[Label], split: Split
) -> None:
    """Raise InputError, before training, if the validation rows cannot support the target."""
    target = ThresholdTarget.from_settings(settings, labels)
    if target is None:
        return
    min_rows = target.min_label_rows
    try:
        target.check_row_count(split.reviews.classes[split.validation])
    except InputError as error:
        input_rows = np.ceil(min_rows / MAX_VALIDATION_SHARE)
        raise InputError(
            f"{error} Training holds out at most half of its input, so it needs {input_rows:,.0f} "
            f"distinct reviews with that label, or {min_rows:,} in separate validation files."
        ) from None
