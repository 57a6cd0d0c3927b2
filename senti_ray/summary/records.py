"""Conversion of counts and selected phrases to the records that docs/summaries.md describes."""

from collections.abc import Mapping
from datetime import date
from functools import cache
from typing import Any

import numpy as np

from senti_ray.summary.aggregation import GroupPeriodCounts
from senti_ray.summary.excerpts import extract_excerpt
from senti_ray.summary.periods import UNDATED, Calendar
from senti_ray.summary.phrase_counts import RowLocation, unpack_location
from senti_ray.summary.phrase_ranking import SelectedPhrase, SummaryLevel
from senti_ray.summary.polarity import POLARITY_NAMES
from senti_ray.summary.scored import KEY_SEPARATOR, MEASURES
from senti_ray.summary.statistics import compute_wilson_interval

DECIMAL_PLACES = 6
type Record = dict[str, Any]


def format_key(key: str | None) -> str | None:
    return key and key.replace(KEY_SEPARATOR, " / ")


def identify_cell(counts: GroupPeriodCounts, cell_index: int, calendar: Calendar) -> Record:
    """Return the `key` and the `period` of a cell."""
    return {
        "key": format_key(counts.keys[counts.key_indices[cell_index]].as_py()),
        "period": calendar.format_period(int(counts.periods[cell_index])),
    }


class RecordBuilder:
    """Builds the record of each cell.

    Args:
        calendar: Names the periods.
        phrase_texts: The text of each phrase, by index.
        example_texts: The plain text of every selected example.
    """

    def __init__(
        self, calendar: Calendar, phrase_texts: list[str], example_texts: Mapping[RowLocation, str]
    ) -> None:
        self._phrase_texts = phrase_texts
        self._example_texts = example_texts
        self._format_period = cache(calendar.format_period)

    def build_records(self, level: SummaryLevel) -> list[Record]:
        counts = level.counts
        hits = np.column_stack([counts.label_counts, counts.complaint_counts])
        totals = counts.row_counts[:, None]
        intervals = np.stack(compute_wilson_interval(hits, totals), axis=-1).round(DECIMAL_PLACES)
        keys = counts.keys.to_pylist()
        columns = (
            counts.key_indices,
            counts.periods,
            counts.label_counts,
            hits / totals,
            intervals,
            counts.moments.sum(axis=1),
        )
        records = []
        for cell_index, values in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            key_index, period, label_counts, shares, share_intervals, moments = values
            key = keys[key_index]
            record = {
                "key": format_key(key),
                "key_values": [] if key is None else key.split(KEY_SEPARATOR),
                "period": self._format_period(period),
                "period_start": None if period == UNDATED else str(date.fromordinal(period)),
                "rows": sum(label_counts),
                "counts": dict(zip(counts.labels, label_counts, strict=True)),
                "shares": dict(zip(counts.labels, shares[:-1], strict=True)),
                "intervals": dict(zip(counts.labels, share_intervals[:-1], strict=True)),
                "complaining": shares[-1],
                "complaining_interval": share_intervals[-1],
            }
            for measure, (value_count, total, _) in zip(MEASURES, moments, strict=True):
                record[measure] = (
                    round(total / value_count, DECIMAL_PLACES) if value_count else None
                )
            for polarity, name in POLARITY_NAMES.items():
                phrases = level.selection.get((cell_index, polarity), [])
                record[name] = list(map(self._build_phrase_record, phrases))
            records.append(record)
        return records

    def _build_phrase_record(self, phrase: SelectedPhrase) -> Record:
        phrase_text = self._phrase_texts[phrase.phrase_index]
        texts = (self._example_texts[unpack_location(example)] for example in phrase.examples)
        return {
            "phrase": phrase_text,
            "rows": phrase.row_count,
            "new": phrase.is_new,
            "repeated": phrase.is_repeated,
            "examples": [extract_excerpt(text, phrase_text) for text in texts],
        }
