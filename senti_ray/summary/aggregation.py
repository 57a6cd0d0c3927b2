"""Counts of reviews by group, model, period and label, which add up over shards.

A cell is one combination of a group, a model and a period. A series is all cells of one group
and one model.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.errors import InputError, Message
from senti_ray.summary.periods import UNDATED
from senti_ray.summary.polarity import COMPLAINT, NEITHER, POLARITY_NAMES
from senti_ray.summary.scored import MEASURES

MAX_CELLS = 200_000
DIMENSIONS = ["key", "period", "label", "model", "error"]
MOMENT_COUNT = 3  # the number of values, their sum, and the sum of their squares
MOMENT_COLUMNS = [f"{name}^{power}" for name in MEASURES for power in range(MOMENT_COUNT)]


def count_reviews(reviews: pa.Table) -> pa.Table:
    """Return a count table of `reviews`, with the columns DIMENSIONS, `rows` and MOMENT_COLUMNS."""
    columns = {name: reviews[name] for name in DIMENSIONS}
    columns["rows"] = np.ones(len(reviews), np.int64)
    for name in MEASURES:
        values = reviews[name].fill_null(0).to_numpy()
        columns[f"{name}^0"] = reviews[name].is_valid().to_numpy().astype(float)
        columns[f"{name}^1"] = values
        columns[f"{name}^2"] = values * values
    return merge_count_tables([pa.table(columns)])


def merge_count_tables(count_tables: Iterable[pa.Table]) -> pa.Table:
    """Return the sum of `count_tables`.

    Raises:
        InputError: There are more than MAX_CELLS pairs of a group and a period.
    """
    summed_columns = ["rows", *MOMENT_COLUMNS]
    grouped = pa.concat_tables(count_tables).group_by(DIMENSIONS, use_threads=False)
    total = grouped.aggregate([(name, "sum") for name in summed_columns])
    total = total.rename_columns({f"{name}_sum": name for name in summed_columns})
    if len(total) > MAX_CELLS and len(total.group_by(["key", "period"]).aggregate([])) > MAX_CELLS:
        raise InputError(
            Message(
                "There are over {:,} pairs of a group and a period, which is too many. "
                "Set {by} to a column with fewer values, or choose a longer {period}.",
                MAX_CELLS,
            )
        )
    return total


@dataclass(frozen=True)
class GroupPeriodCounts:
    """The counts of scored reviews in each cell, sorted by group, model and period."""

    keys: pa.Array  # the distinct group keys; a single null if there is no grouping
    models: pa.Array  # the distinct model ids; a single null if models are pooled
    labels: list[str]
    label_polarities: np.ndarray  # int [labels]
    key_indices: np.ndarray  # int [cells]
    model_indices: np.ndarray  # int [cells]
    periods: np.ndarray  # int [cells]
    label_counts: np.ndarray  # int [cells, labels]
    moments: np.ndarray  # float [cells, 3 polarities, MEASURES, MOMENT_COUNT]

    @classmethod
    def from_table(
        cls, count_table: pa.Table, labels: list[str], label_polarities: np.ndarray
    ) -> GroupPeriodCounts:
        """Convert the rows of `count_table` that have a label."""
        table = count_table.filter(count_table["label"].is_valid())
        keys = table["key"].unique().sort()
        models = table["model"].unique().sort()
        row_indices = np.arange(len(table))
        label_indices = pc.index_in(table["label"], pa.array(labels)).to_numpy()
        label_counts = np.zeros((len(table), len(labels)), np.int64)
        label_counts[row_indices, label_indices] = table["rows"].to_numpy()
        moments = np.zeros((len(table), NEITHER + 1, len(MOMENT_COLUMNS)))
        moment_values = np.column_stack([table[name].to_numpy() for name in MOMENT_COLUMNS])
        moments[row_indices, label_polarities[label_indices]] = moment_values
        unmerged = cls(
            keys=keys,
            models=models,
            labels=labels,
            label_polarities=label_polarities,
            key_indices=pc.index_in(table["key"], keys).to_numpy(),
            model_indices=pc.index_in(table["model"], models).to_numpy(),
            periods=table["period"].to_numpy(),
            label_counts=label_counts,
            moments=moments.reshape(-1, NEITHER + 1, len(MEASURES), MOMENT_COUNT),
        )
        return unmerged.pool()[0]

    def __len__(self) -> int:
        return len(self.periods)

    def pool(
        self, *, keys: bool = False, models: bool = False, periods: bool = False
    ) -> tuple[GroupPeriodCounts, np.ndarray]:
        """Sum over the selected dimensions. Also return each cell's index in the result."""
        pooled = self
        zeros, null = np.zeros(len(self), int), pa.nulls(1, pa.string())
        if keys:
            pooled = replace(pooled, keys=null, key_indices=zeros)
        if models:
            pooled = replace(pooled, models=null, model_indices=zeros)
        if periods:
            pooled = replace(pooled, periods=zeros + UNDATED)
        cell_ids = _compute_cell_ids(pooled.series_ids, pooled.periods)
        _, first_indices, indices = np.unique(cell_ids, return_index=True, return_inverse=True)

        def sum_cells(values: np.ndarray) -> np.ndarray:
            total = np.zeros((len(first_indices), *values.shape[1:]), values.dtype)
            np.add.at(total, indices, values)
            return total

        pooled = replace(
            pooled,
            key_indices=pooled.key_indices[first_indices],
            model_indices=pooled.model_indices[first_indices],
            periods=pooled.periods[first_indices],
            label_counts=sum_cells(self.label_counts),
            moments=sum_cells(self.moments),
        )
        return pooled, indices

    @cached_property
    def series_ids(self) -> np.ndarray:
        """int64 [cells]"""
        return self.key_indices.astype(np.int64) * len(self.models) + self.model_indices

    @cached_property
    def row_counts(self) -> np.ndarray:
        """int [cells]"""
        return self.label_counts.sum(axis=1)

    @cached_property
    def polarity_counts(self) -> np.ndarray:
        """int [cells, 2]: the number of complaints, and of praise."""
        masks = [self.label_polarities == polarity for polarity in POLARITY_NAMES]
        return np.column_stack([self.label_counts[:, mask].sum(axis=1) for mask in masks])

    @property
    def complaint_counts(self) -> np.ndarray:
        """int [cells]"""
        return self.polarity_counts[:, COMPLAINT]

    def sum_earlier_periods(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of `values` [cells, ...] over the earlier cells of each cell's series."""
        sums = values.cumsum(axis=0) - values
        sums = sums - sums[self.series_ids.searchsorted(self.series_ids)]
        sums[self.periods == UNDATED] = 0
        return sums

    def locate_reviews(self, reviews: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Return each review's cell index and polarity. The models must be pooled."""
        key_indices = pc.index_in(reviews["key"], self.keys).fill_null(0).to_numpy()
        review_cell_ids = _compute_cell_ids(key_indices, reviews["period"].to_numpy())
        cell_ids = _compute_cell_ids(self.key_indices, self.periods)
        label_indices = pc.index_in(reviews["label"], pa.array(self.labels)).fill_null(-1)
        polarities = np.append(self.label_polarities, NEITHER)[label_indices.to_numpy()]
        return cell_ids.searchsorted(review_cell_ids), polarities


def _compute_cell_ids(series_ids: np.ndarray, periods: np.ndarray) -> np.ndarray:
    return series_ids.astype(np.int64) * (UNDATED + 1) + periods
