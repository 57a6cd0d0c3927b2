"""Assignment of dates to periods, and inference of a column's date order.

A period is identified by the ordinal of its first day.
"""

import re
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.schema.column_patterns import is_missing
from senti_ray.summary.dates import (
    DATE_ORDERS,
    PERIODS,
    DateOrder,
    Period,
    encode_dates,
    parse_date,
)

UNDATED = date.max.toordinal()  # The period of a row without a date sorts last.
MAX_MALFORMED_FRACTION = 0.1
MAX_EXAMPLE_LENGTH = 60
NAME_FORMATS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
# Four digits, or three numbers. "Unknown" and "3 days ago" have neither, in any language.
YEAR_PATTERN = re.compile(r"[0-9]{4}|[0-9]\D+[0-9]+\D+[0-9]|[0-9][-/. ]?\w+[-/. ][0-9]{2}\s*$")


@dataclass(frozen=True)
class Calendar:
    """The period length and the date order of a summary."""

    period: Period
    date_order: DateOrder

    def assign_periods(self, column: pa.ChunkedArray) -> np.ndarray:
        """Return each row's period as int32 [rows], or UNDATED."""
        texts, indices = encode_dates(column)
        return np.array([self.parse_period(text or "") for text in texts], np.int32)[indices]

    def parse_period(self, text: str) -> int:
        """Return the period that contains the date `text`, or UNDATED."""
        parsed = parse_date(text).get(self.date_order)
        if not parsed:
            return UNDATED
        day = parsed.first_day
        match self.period:
            case "week":
                day -= timedelta(day.weekday())
            case "month":
                day = day.replace(day=1)
            case "quarter":
                day = day.replace(month=day.month - (day.month - 1) % 3, day=1)
            case "year":
                day = day.replace(month=1, day=1)
        return day.toordinal()

    def format_period(self, period: int) -> str | None:
        """Return a name such as "2024-03", "2024-W09" or "2024-Q1", or None for UNDATED."""
        if period == UNDATED:
            return None
        day = date.fromordinal(period)
        if self.period == "quarter":
            return f"{day.year}-Q{(day.month + 2) // 3}"
        return day.strftime(NAME_FORMATS[self.period])


@dataclass
class DateProfile:
    """The distinct dates of a column, and counts of its other values. It merges over shards."""

    valid_texts: set[str] = field(default_factory=set)
    valid_row_count: int = 0
    malformed_texts: list[str] = field(default_factory=list)  # They have a year, but do not parse.
    malformed_row_count: int = 0
    yearless_texts: list[str] = field(default_factory=list)  # relative dates and placeholders
    yearless_row_count: int = 0

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> DateProfile:
        texts, indices = encode_dates(column)
        profile = cls()
        for text, row_count in zip(texts, np.bincount(indices).tolist(), strict=True):
            if text is None or is_missing(text):
                continue
            example = [text.strip()[:MAX_EXAMPLE_LENGTH]]
            if parse_date(text):
                profile.valid_texts.add(text)
                profile.valid_row_count += row_count
            elif YEAR_PATTERN.search(example[0]):
                profile.merge(cls(malformed_texts=example, malformed_row_count=row_count))
            else:
                profile.merge(cls(yearless_texts=example, yearless_row_count=row_count))
        return profile

    def merge(self, other: DateProfile) -> None:
        """Add `other` to this profile. One example of each class of invalid value is kept."""
        self.valid_texts |= other.valid_texts
        self.valid_row_count += other.valid_row_count
        self.malformed_texts = sorted(self.malformed_texts + other.malformed_texts)[:1]
        self.malformed_row_count += other.malformed_row_count
        self.yearless_texts = sorted(self.yearless_texts + other.yearless_texts)[:1]
        self.yearless_row_count += other.yearless_row_count

    @property
    def invalid_example(self) -> str | None:
        return next(iter(self.malformed_texts + self.yearless_texts), None)

    def infer_calendar(self, column: str, period: Period, date_order: DateOrder | None) -> Calendar:
        """Return the calendar with the only date order that is valid for every date.

        Raises:
            InputError: `column` does not hold dates, its date order is ambiguous or mixed or
                contradicts `date_order`, or a date is less precise than `period`.
        """
        self._validate_has_dates(column)
        texts = sorted(self.valid_texts)
        orders = _find_valid_orders(texts, column, date_order)
        calendar, *alternatives = (Calendar(period, order) for order in orders)
        for text in texts:
            parsed = parse_date(text)[calendar.date_order]
            if PERIODS.index(parsed.precision) > PERIODS.index(period):
                template = "{!r} in column {!r} names no {}. Pass {}."
                coarser_period = Parameter("period", parsed.precision)
                raise InputError(Message(template, text.strip(), column, period, coarser_period))
            for alternative in alternatives:
                if alternative.parse_period(text) != calendar.parse_period(text):
                    raise InputError(
                        Message(
                            "The dates in column {!r} are ambiguous: {!r} may be {} or {}. "
                            "Pass {} or {}.",
                            column,
                            text.strip(),
                            parsed.first_day,
                            parse_date(text)[alternative.date_order].first_day,
                            Parameter("date_order", calendar.date_order),
                            Parameter("date_order", alternative.date_order),
                        )
                    )
        return calendar

    def _validate_has_dates(self, column: str) -> None:
        row_count = self.valid_row_count + self.malformed_row_count
        if self.valid_texts and self.malformed_row_count <= MAX_MALFORMED_FRACTION * row_count:
            return
        example = self.invalid_example
        content = "no dates" if example is None else f"{example!r}, which is no date"
        template = "Column {!r} ({over}) holds {}. Write dates as 2024-03-31 or 31 March 2024."
        raise InputError(Message(template, column, content))


def _find_valid_orders(
    texts: list[str], column: str, date_order: DateOrder | None
) -> list[DateOrder]:
    counterexamples: dict[DateOrder, str] = {
        order: next((text.strip() for text in texts if order not in parse_date(text)), "")
        for order in ([date_order] if date_order else DATE_ORDERS)
    }
    if orders := [order for order, text in counterexamples.items() if not text]:
        # 24/03/31 is rare, so with slashes or dots a two-digit year comes last if that is valid.
        has_dashes = any("-" in text and len(set(parse_date(text).values())) > 1 for text in texts)
        return [order for order in orders if order != "ymd" or has_dashes] or orders
    if date_order:
        template = "{!r} in column {!r} is no date with {}."
        parameter = Parameter("date_order", date_order)
        raise InputError(Message(template, counterexamples[date_order], column, parameter))
    raise InputError(
        f"Column {column!r} mixes orders of day and month: {counterexamples['mdy']!r} and "
        f"{counterexamples['dmy']!r}. Write its dates in one format, such as 2024-03-31."
    )
