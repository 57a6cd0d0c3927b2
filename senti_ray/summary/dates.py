"""Parsing of date values. dateutil parses named months, and Babel supplies their translations."""

import re
import unicodedata
from collections import defaultdict
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from itertools import product
from typing import Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Period = Literal["day", "week", "month", "quarter", "year"]
DateOrder = Literal["dmy", "mdy", "ymd"]
PERIODS, DATE_ORDERS = get_args(Period), get_args(DateOrder)

VALID_YEARS = range(1971, 2200)  # This excludes placeholders such as 1970-01-01 and 9999-12-31.
MAX_DATE_LENGTH = 100
MONTH_LOCALES = "en de de_AT fr es es_PE it pt nl pl cs ro hu sv da nb fi ru uk el tr id"
SPREADSHEET_EPOCH, SPREADSHEET_DAYS = date(1899, 12, 30), range(30_000, 60_000)
QUARTER = re.compile(r"(?:(\d{4})\W?)?q([1-4])(?:\W?(\d{4}))?")
WORD = re.compile(r"[^\W\d_]+")
COMPACT_FORMATS: dict[int, tuple[str, Period]] = {
    4: ("%Y", "year"),
    6: ("%Y%m", "month"),
    8: ("%Y%m%d", "day"),
}
ORDER_FORMATS: dict[DateOrder, tuple[str, ...]] = {
    "dmy": ("%Y %m %d", "%d %m %Y", "%d %m %y"),
    "mdy": ("%Y %m %d", "%m %d %Y", "%m %d %y"),
    "ymd": ("%Y %m %d", "%y %m %d"),
}

# These patterns are in RE2 syntax, for Arrow.
TIME_OF_DAY = (
    r"(?i)(T|\b)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)? ?(Z|UTC|GMT)? ?([+-]\d\d:?(\d\d)?)?"
)
ISO_DATE_PREFIX = r"^\d{4}-\d\d-\d\d($|[T ])"
UNIX_TIME = r"^(\d{9,10}(\d{3}){0,3}(\.\d*)?|\d(\.\d+)?[eE]\+?(0?[89]|1[0-8]))$"


class ParsedDate(NamedTuple):
    first_day: date
    precision: Period


def encode_dates(column: pa.ChunkedArray) -> tuple[list[str | None], np.ndarray]:
    """Return the distinct values without their time of day, and each row's index among them.

    A timestamp keeps its own time zone. Removing the time first leaves one value to parse per day.
    """
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.date32())
    values = column.combine_chunks().dictionary_encode(null_encoding="encode")
    days = _remove_time(values.dictionary.cast(pa.string()))
    days = days.dictionary_encode(null_encoding="encode")
    return days.dictionary.to_pylist(), days.indices.to_numpy()[values.indices.to_numpy()]


def _remove_time(values: pa.Array) -> pa.Array:
    if pc.all(pc.match_substring_regex(values, ISO_DATE_PREFIX)).as_py():
        return pc.utf8_slice_codeunits(values, 0, len("2024-01-31"))
    is_unix = pc.match_substring_regex(values, UNIX_TIME)
    text_dates = pc.replace_substring_regex(pc.if_else(is_unix, None, values), TIME_OF_DAY, " ")
    seconds = pc.if_else(is_unix, values, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    while (has_finer_unit := seconds >= 1e10).any():
        seconds = np.where(has_finer_unit, seconds / 1000, seconds)
    unix_days = pa.array(seconds // 86_400, from_pandas=True).cast(pa.int32())
    return pc.coalesce(text_dates, unix_days.cast(pa.date32()).cast(pa.string()))


@lru_cache(maxsize=1 << 16)
def parse_date(text: str) -> dict[DateOrder, ParsedDate]:
    """Return the date that `text` denotes under each date order for which it is valid.

    The result is empty if `text` is not an absolute date. `text` must have no time of day.
    """
    if len(text.strip()) > MAX_DATE_LENGTH:
        return {}
    text = _normalize_text(text)
    numbers = re.findall("[0-9]+", text)
    month_names = [word for word in WORD.findall(text) if word in _load_month_numbers()]
    if month_names:
        parsed = _parse_named_month(text, month_names, numbers)
    elif len(numbers) == 3:
        by_order = {
            order: _parse_formats(" ".join(numbers), formats, "day")
            for order, formats in ORDER_FORMATS.items()
        }
        return {order: parsed for order, parsed in by_order.items() if parsed}
    else:
        parsed = _parse_without_order(text, numbers)
    return dict.fromkeys(DATE_ORDERS, parsed) if parsed else {}


def _normalize_text(text: str) -> str:
    """Return `text` in lower case, without accents, and with ASCII digits for full-width ones."""
    decomposed = unicodedata.normalize("NFKD", text.strip().casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))


@cache
def _load_month_numbers() -> dict[str, int]:
    """Return the month of each name and abbreviation that has one meaning in MONTH_LOCALES."""
    from babel.dates import get_month_names

    months_by_name = defaultdict(set, mrz={3}, maerz={3})  # German spellings that CLDR lacks
    for locale in MONTH_LOCALES.split():
        for width, context in product(("wide", "abbreviated"), ("format", "stand-alone")):
            for month, name in get_month_names(width, context, locale).items():  # type: ignore[arg-type]
                months_by_name[_normalize_text(name).rstrip(".")].add(month)
    return {name: min(months) for name, months in months_by_name.items() if len(months) == 1}


def _parse_named_month(text: str, month_names: list[str], numbers: list[str]) -> ParsedDate | None:
    from dateutil import parser

    # A weekday or an ordinary word can also be an abbreviation, as "mar." and "ago" are.
    month_name = max(reversed(month_names), key=len)
    has_full_year = [len(number) for number in numbers].count(4) == 1
    has_short_year = len(numbers) == 2 and len(numbers[1]) == 2 and not text.endswith(month_name)
    if len(numbers) > 2 or not (has_full_year or has_short_year):
        return None
    month = parser.parserinfo.MONTHS[_load_month_numbers()[month_name] - 1][0]
    try:
        day = parser.parse(" ".join([month, *numbers]), default=datetime(1, 1, 1)).date()
    except ValueError, OverflowError:
        return None
    if len(numbers) == 2 and day.day not in map(int, numbers):
        return None
    return _validate_year(day, has_full_year, "day" if len(numbers) == 2 else "month")


def _parse_without_order(text: str, numbers: list[str]) -> ParsedDate | None:
    """Parse a quarter, a year and month, a spreadsheet's serial day, or a compact date."""
    if quarter := QUARTER.fullmatch(text):
        first_month = 3 * int(quarter[2]) - 2
        return _parse_formats(f"{quarter[1] or quarter[3]} {first_month}", ("%Y %m",), "quarter")
    if re.fullmatch(r"[0-9]+(\W[0-9]+|年 ?[0-9]+月)", text) and (
        parsed := _parse_formats(" ".join(numbers), ("%Y %m", "%m %Y"), "month")
    ):
        return parsed
    if not re.fullmatch(r"[0-9]+(\.0|(?<=[0-9]{5})\.[0-9]+)?", text):
        return None
    if int(numbers[0]) in SPREADSHEET_DAYS:
        return ParsedDate(SPREADSHEET_EPOCH + timedelta(int(numbers[0])), "day")
    if len(numbers[0]) not in COMPACT_FORMATS:
        return None
    date_format, precision = COMPACT_FORMATS[len(numbers[0])]
    return _parse_formats(numbers[0], (date_format,), precision)


def _parse_formats(text: str, formats: tuple[str, ...], precision: Period) -> ParsedDate | None:
    for date_format in formats:
        try:
            day = date.strptime(text, date_format)
        except ValueError:
            continue
        return _validate_year(day, "%Y" in date_format, precision)
    return None


def _validate_year(day: date, has_full_year: bool, precision: Period) -> ParsedDate | None:
    """A two-digit year must lie between 1990 and the current year."""
    years = VALID_YEARS if has_full_year else range(1990, date.today().year + 1)
    return ParsedDate(day, precision) if day.year in years else None
