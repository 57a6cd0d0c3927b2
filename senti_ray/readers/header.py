"""Finding the header among a table's first rows, or naming the columns of a table with none.

The first row is the header if it names the text column. A row below the header is data, unless
the two match the signature of a survey exporter.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import pyarrow as pa

from senti_ray.schema.column_patterns import (
    CAPTION_KEY,
    LABEL_NAMES,
    NUMERIC,
    contains_name,
    get_text_names,
    is_missing,
    is_position,
    is_prose,
)
from senti_ray.schema.options import InputOptions

SAMPLE_ROWS = 100
MAX_TITLE_ROWS = 20
NON_TEXT_NAMES = (*LABEL_NAMES, "id")
TITLE_WORD = "reviews"
QUALTRICS_IMPORT_ID = re.compile(r"""\{["']ImportId["']:.*""")
SURVEYMONKEY_ANSWER_TYPES = {"Response", "Open-Ended Response"}

type Row = list[str]
type Columns = list[tuple[str, ...]]


@dataclass(frozen=True)
class Header:
    """A table's column names, and where its data starts."""

    names: list[str]
    sample_rows: list[Row]  # the first data rows that have one cell for each name
    regular_fraction: float  # of the first data rows, those in `sample_rows`
    start: int = 0  # the index of the row of names
    data_start: int = 0  # 0 if the table has no header
    row_count: int = 0
    has_text_name: bool = False
    is_ambiguous: bool = False  # The header may be a data row.
    captions: Mapping[str, str] = field(default_factory=dict)  # a survey's questions, by name

    def create_field(self, name: str) -> pa.Field:
        caption = self.captions.get(name)
        return pa.field(name, pa.string(), metadata={CAPTION_KEY: caption} if caption else None)

    def describe_rows(self) -> str:
        """Return a suffix for the description of the file's format."""
        if self.row_count == 1:
            return ""
        return f" with {self.row_count} header rows" if self.row_count else " with no header"

    def count_skipped_lines(self, other_count: int) -> dict[str, int]:
        """Return, by kind, the lines that are neither rows nor the names.

        `other_count` is the number of empty lines outside the rows above `data_start`.
        """
        survey_count = max(self.row_count - 1, 0)
        counts = {
            "above the header": self.start,
            "survey header": survey_count,
            "empty": other_count + self.data_start - self.start - self.row_count,
        }
        return {kind: count for kind, count in counts.items() if count}


class _FirstRows:
    """A table's first rows, with whitespace stripped from their cells."""

    def __init__(self, raw_rows: list[Row], options: InputOptions) -> None:
        self.raw_rows = raw_rows
        self.rows = [[cell.strip() for cell in row] for row in raw_rows]
        self.indices = [index for index, row in enumerate(self.rows) if any(row)]  # not empty
        self.text_names = get_text_names(options)
        self.text_indices = [int(name) - 1 for name in options.text_columns if is_position(name)]
        # A cell with one of these names is certainly the name of the text column.
        self.certain_names = [n for n in options.text_columns if not is_position(n)] or ["text"]

    def get_columns(self, index: int) -> Columns:
        """Return the columns of row `index` and of the later rows that have its width."""
        width = len(self.rows[index])
        rows = (row for row in self.rows[index:] if len(row) == width and any(row))
        return list(zip(*rows, strict=True))

    def has_table_width(self, index: int) -> bool:
        return len(self.rows[index]) == _get_common_width(self.rows[index:])

    def is_sentence(self, index: int, header_index: int) -> bool:
        """Return whether a space follows each delimiter in row `index`, and not in the header."""
        return _is_spaced(self.raw_rows[index]) and not _is_spaced(self.raw_rows[header_index])

    def precedes_gap(self, index: int, header_index: int) -> bool:
        """Return whether an empty row follows row `index`, and none follows the header."""
        has_gap = not any(self.rows[index + 1])
        return has_gap and all(map(any, self.rows[header_index + 1 : header_index + 2]))


def find_header(
    raw_rows: list[Row], options: InputOptions, is_header_expected: bool = True
) -> Header | None:
    """Return the header of the table that starts with `raw_rows`, or None if they are all empty.

    If the first row could be either, it is a header only if `is_header_expected`.
    """
    head = _FirstRows(raw_rows, options)
    if not head.indices:
        return None
    named_indices = [
        index
        for index in head.indices[:MAX_TITLE_ROWS]
        if contains_name(head.rows[index], head.text_names)
    ]
    # The last candidate wins, because an earlier one is then a title such as "Reviews".
    for index in reversed(named_indices):
        if _is_text_header(head, index):
            return replace(_create_header(head, index), has_text_name=True)

    width = _get_common_width(head.rows)
    table_indices = [index for index in head.indices if len(head.rows[index]) == width]
    index = _find_first_table_row(head, table_indices)
    columns = head.get_columns(index)
    if _is_header(columns) or _find_survey_rows(head, index):
        return _create_header(head, index)
    if index > head.indices[0] and _is_mismatched_header(head, index - 1, columns):
        return _create_header(head, index - 1)
    # A text column's name in a later row may be a header below a title that was not recognized.
    is_data = _is_data(columns) and named_indices in ([], [index])
    if is_data or head.text_indices or not is_header_expected:
        rows = [raw_rows[index] for index in table_indices]
        return Header(_generate_names(head, columns), rows, len(rows) / len(head.indices))
    is_ambiguous = not contains_name(head.rows[index], NON_TEXT_NAMES)
    return replace(_create_header(head, index), is_ambiguous=is_ambiguous)


def is_title_word(row: Row) -> bool:
    """Return whether `row` is only the word "Reviews", which is either a title or a header."""
    return len(row) == 1 and contains_name(row, [TITLE_WORD])


def _is_text_header(head: _FirstRows, index: int) -> bool:
    """Return whether row `index`, in which a cell is a name for text, is the header."""
    indices_above = takewhile(lambda above: above < index, head.indices)
    if not all(_is_title(head, above, index) for above in indices_above):
        return False
    row = head.rows[index]
    below = next((below for below in head.indices if below > index), None)
    if below and _count_cells(head.rows[below]) > 1 and head.has_table_width(below):
        is_title_like = _is_padded(row) or is_title_word(row) or head.is_sentence(index, below)
        if is_title_like and _is_header(head.get_columns(below)):
            return not _is_title(head, index, below)
    columns = head.get_columns(index)
    if len(row) == 1 or _has_word_above_numbers(columns):
        return True
    # In a table with no header, a cell of the first row can be a word such as "review".
    if head.text_indices:
        has_review = any(is_prose(row[i : i + 1]) for i in head.text_indices)
        return not has_review and not _is_data(columns)
    if contains_name(row, [*head.certain_names, *NON_TEXT_NAMES]) or not _is_data(columns):
        return True
    prose_cells = [column[0] for column in columns if is_prose(column)]
    has_review = any(is_prose([cell]) for cell in prose_cells)
    return not has_review or contains_name(prose_cells, head.text_names)


def _is_title(head: _FirstRows, index: int, header_index: int) -> bool:
    """Return whether row `index` is a title above the row `header_index`, which names the text."""
    if _find_survey_rows(head, index):
        return False
    if head.is_sentence(index, header_index):
        return True
    row = head.rows[index]
    header = head.rows[header_index]
    # Whatever the rows below it hold, a header is not a title.
    known_names = [name for name in head.text_names if name != TITLE_WORD]
    if not _has_number(row):
        known_names += NON_TEXT_NAMES
    is_complete = head.has_table_width(index) and not _is_padded(row)
    if contains_name(row, head.certain_names) or (is_complete and contains_name(row, known_names)):
        return False
    if _has_number(header):
        return len(row) < len(header) or _is_padded(row)
    if _count_cells(row) < _count_cells(header) or head.precedes_gap(index, header_index):
        return True
    if _count_cells(header) == 1 or not head.has_table_width(header_index):
        return False
    if contains_name(header, NON_TEXT_NAMES):
        return True
    is_header = _has_word_above_numbers(head.get_columns(header_index))
    return (is_header or contains_name(header, head.certain_names)) and not _has_number(row)


def _find_first_table_row(head: _FirstRows, table_indices: list[int]) -> int:
    """Return the first of `table_indices` that is not a title."""
    indices = [index for index in table_indices if not _is_padded(head.rows[index])]
    if len(indices) > 2:
        first, second = indices[:2]
        is_separate = head.is_sentence(first, second) or head.precedes_gap(first, second)
        if is_separate and _is_header(head.get_columns(second)):
            return second
    return (indices or table_indices)[0]


def _is_mismatched_header(head: _FirstRows, index: int, columns: Columns) -> bool:
    """Return whether row `index` is a header whose width differs from that of `columns` below."""
    row = head.rows[index]
    if _count_cells(row) < max(2, len(columns) - 1) or _has_number(row):
        return False
    if head.is_sentence(index, index + 1):
        return False
    named_columns = [(name, *cells) for name, cells in zip(row, columns, strict=False)]
    return _is_data(columns) and _is_header(named_columns)


def _find_survey_rows(head: _FirstRows, index: int) -> list[int]:
    """Return the indices of the rows that Qualtrics or SurveyMonkey writes below the header."""
    header = head.rows[index]
    indices = [below for below in head.indices if below > index][:2]
    rows = [head.rows[below] for below in indices]
    if not rows or len(rows[0]) != len(header):
        return []
    if contains_name(header, ["StartDate", "ResponseId", "V1"]):
        if len(rows) == 2 and all(map(QUALTRICS_IMPORT_ID.fullmatch, rows[1])):
            return indices
        # Excel exports, and CSV exports before 2016, have no row of import ids.
        pairs = set(zip(header, rows[0], strict=True))
        if pairs & {
            ("StartDate", "Start Date"),
            ("ResponseId", "Response ID"),
            ("V1", "ResponseID"),
        }:
            return indices[:1]
    if contains_name(header[:1], ["Respondent ID", "Respondent"]) and not rows[0][0]:
        has_answer_types = not SURVEYMONKEY_ANSWER_TYPES.isdisjoint(rows[0])
        if has_answer_types or contains_name(header, ["Collector ID"]):
            return indices[:1]
    return []


def _create_header(head: _FirstRows, index: int) -> Header:
    survey_indices = _find_survey_rows(head, index)
    data_start = max([index, *survey_indices]) + 1
    data_indices = [below for below in head.indices if below >= data_start]
    data_rows = [head.rows[below] for below in data_indices]
    cells = head.rows[index]
    # Some exporters end only the header, or only the rows, with a delimiter.
    width = _get_common_width(data_rows or [cells])
    if not any(any(row[min(width, len(cells)) :]) for row in [cells, *data_rows]):
        cells = (cells + [""] * width)[:width]
    names = _deduplicate_names(cells)
    regular_rows = [head.raw_rows[i] for i in data_indices if len(head.rows[i]) == len(names)]
    questions = head.rows[survey_indices[0]] if survey_indices else []
    return Header(
        names,
        regular_rows,
        regular_fraction=(len(regular_rows) + 1) / (len(data_rows) + 1),
        start=index,
        data_start=data_start,
        row_count=1 + len(survey_indices),
        captions=dict(zip(names, questions, strict=False)),
    )


def _deduplicate_names(cells: Row) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell or f"column_{position}"
        if name in names:
            name += f"_{position}"
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _generate_names(head: _FirstRows, columns: Columns) -> list[str]:
    """Name the only column of prose `text`, and the other of two `label` if its values repeat."""
    names = [f"column_{position}" for position in range(1, len(columns) + 1)]
    indices = head.text_indices or [i for i, cells in enumerate(columns) if is_prose(cells)]
    if len(indices) == 1 and indices[0] < len(names):
        names[indices[0]] = "text"
        other_index = 1 - indices[0]
        if len(names) == 2 and len(set(columns[other_index])) < len(columns[other_index]):
            names[other_index] = "label"
    return names


def _is_header(columns: Columns) -> bool:
    """Return whether the first cells of `columns`, none of which names the text, are names."""
    cells = [column[0] for column in columns]
    is_pandas_default = len(cells) > 1 and cells == list(map(str, range(len(cells))))
    has_label_name = contains_name(cells, LABEL_NAMES) and not _is_data(columns)
    return is_pandas_default or has_label_name or _has_word_above_numbers(columns)


def _is_data(columns: Columns) -> bool:
    """Return whether a first cell is a number or a date, or recurs in its column."""
    return any(NUMERIC.fullmatch(first) or (first and first in rest) for first, *rest in columns)


def _has_word_above_numbers(columns: Columns) -> bool:
    return any(
        any(cells) and all(map(NUMERIC.fullmatch, filter(None, cells)))
        for name, *cells in columns
        if not is_missing(name) and not NUMERIC.fullmatch(name)
    )


def _get_common_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width))


def _has_number(row: Row) -> bool:
    return any(map(NUMERIC.fullmatch, row))


def _count_cells(row: Row) -> int:
    return sum(map(bool, row))


def _is_padded(row: Row) -> bool:
    """Return whether `row` is one cell followed by empty ones, as a spreadsheet saves a title."""
    return _count_cells(row) == 1 and not row[-1]


def _is_spaced(row: Row) -> bool:
    return len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
