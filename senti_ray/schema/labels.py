"""Which raw values are one label, label maps, and the order of labels."""

import math
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.schema.column_patterns import is_missing
from senti_ray.schema.columns import encode_distinct_values, format_names
from senti_ray.schema.label_decoration import strip_decoration, strip_emoji
from senti_ray.schema.options import LabelRules

Label = str | int | float | bool
UNLABELLED = -1
MAX_LABELS = 1000
PLACEHOLDER = "-1"
NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})([.,][0-9]{1,2}|\.[0-9]+)?")  # 1,000 is not one
LEADING_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?(?=$|[\s/*★-]|stars?$)")
NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five")
SENTIMENT_ORDER = ("very negative", "negative", "neutral", "positive", "very positive")
SIGNED_SCALES = re.compile("sentiment|polarity", re.IGNORECASE)  # columns where -1 is negative


def get_label_key(label: Label) -> str:
    """Return the comparison key: equal for `Positive` and ` positive`, and for 5 and `5.0`.

    Stored column names and validation splits depend on it, so it must not change.
    """
    text = " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()
    if NUMBER.fullmatch(text):
        return f"{Decimal(text.replace(',', '.')).normalize() + 0:f}"
    return text


def get_plain_key(label: Label) -> str:
    """Return the key without decoration: `negative` for `**Negative.**`."""
    return get_label_key(strip_decoration(get_label_key(label)))


def is_missing_label(value: str) -> bool:
    """Return whether `value` denotes a missing label, as `N/A` and `**N/A**` do."""
    return is_missing(value) or is_missing(strip_decoration(value.strip().casefold()))


class LabelMatcher:
    """Finds the label that a raw value denotes. An exact match precedes a decorated one."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self._keys: set[str] = set()
        self._keys_by_plain_key: dict[str, str] = {}
        for label in labels:
            self.add_label(label)

    def add_label(self, label: Label) -> None:
        key, plain_key = get_label_key(label), get_plain_key(label)
        self._keys.add(key)
        if key == plain_key or plain_key not in self._keys_by_plain_key:
            self._keys_by_plain_key[plain_key] = key

    def find_key(self, value: Label) -> str | None:
        """Return the key of the label that `value` denotes, or None."""
        key = get_label_key(value)
        if key in self._keys:
            return key
        match = self._keys_by_plain_key.get(get_plain_key(key))
        return match or self._keys_by_plain_key.get(get_plain_key(strip_emoji(key)))


@dataclass(frozen=True)
class LabelMap:
    """Translates the raw values of a label column to labels."""

    targets: Mapping[str, str | None] = field(default_factory=dict)  # by key; None drops the row
    drops_others: bool = False  # whether a value with no rule is dropped, as in a user's map

    @classmethod
    def parse(cls, rules: LabelRules | None, parameter: str = "label_map") -> LabelMap:
        """Parse the value of `parameter`. Raise InputError if it is malformed."""
        if rules is None:
            return cls()
        pairs = [(get_label_key(source), target) for source, target in _parse_rule_pairs(rules)]
        if not pairs or not all(map(all, pairs)) or len(dict(pairs)) < len(pairs):
            raise InputError(
                Message(
                    "{} must look like '1,2=negative 4,5=positive', and name each label once.",
                    Parameter(parameter, rules),
                )
            )
        # A word that is a target maps to itself. A number does not, because it may have another
        # meaning on the source scale.
        identities = {
            get_label_key(target): target for _, target in pairs if not NUMBER.fullmatch(target)
        }
        return cls(identities | dict(pairs), drops_others=True)

    def keeping(self, labels: Sequence[Label]) -> LabelMap:
        """Return a map that also maps each of a model's `labels` to itself."""
        if self.changes_scale(labels):
            return self
        identities = {get_label_key(label): str(label) for label in labels}
        return replace(self, targets={**identities, **self.targets})

    def changes_scale(self, labels: Sequence[Label]) -> bool:
        """Return whether one of `labels` is also a source number, as 1 is in `1,2=0 4,5=1`."""
        label_keys = set(map(get_label_key, labels))
        changed_keys = {
            key
            for key, target in self.targets.items()
            if target is None or key != get_label_key(target)
        }
        has_numeric_overlap = any(map(NUMBER.fullmatch, changed_keys & label_keys))
        return has_numeric_overlap and not changed_keys <= label_keys

    @cached_property
    def _matcher(self) -> LabelMatcher:
        return LabelMatcher(self.targets)

    def map_value(self, value: str | None) -> str | None:
        """Return the label text for a raw value, or None if it is missing or dropped."""
        if value is None:
            return None
        if self.targets and (key := self._matcher.find_key(value)) is not None:
            return self.targets.get(key)
        return None if self.drops_others or is_missing_label(value) else value.strip()

    def count_labels(self, column: pa.ChunkedArray, row_mask: np.ndarray) -> Counter[str]:
        """Count the mapped values of the rows in `row_mask`."""
        counts: Counter[str] = Counter()
        for value, count in _count_values(column, row_mask):
            if (mapped := self.map_value(value)) is not None:
                counts[mapped] += count
        return counts

    def count_dropped(self, column: pa.ChunkedArray, row_mask: np.ndarray) -> Counter[str]:
        """Count, by key, the values of the rows in `row_mask` that the map drops."""
        counts: Counter[str] = Counter()
        for value, count in _count_values(column, row_mask):
            if self._is_dropped(value):
                counts[get_label_key(value)] += count
        return counts

    def find_dropped_rows(self, column: pa.ChunkedArray) -> np.ndarray:
        """Return bool [rows]: whether the map drops each row's value."""
        values, indices = encode_distinct_values(column)
        return np.array(list(map(self._is_dropped, values)), bool)[indices]

    def _is_dropped(self, value: str | None) -> bool:
        return value is not None and self.map_value(value) is None and not is_missing_label(value)

    def encode_classes(self, column: pa.ChunkedArray, labels: Sequence[Label]) -> np.ndarray:
        """Return int32 [rows]: each row's index in `labels`, or UNLABELLED.

        Raises InputError if a mapped value matches none of `labels`.
        """
        matcher = LabelMatcher(labels)
        indices_by_key = {get_label_key(label): index for index, label in enumerate(labels)}
        values, value_indices = encode_distinct_values(column)
        classes = np.full(len(values), UNLABELLED, np.int32)
        unknown_values = set()
        for value_index, mapped in enumerate(map(self.map_value, values)):
            if mapped is None:
                continue
            if (key := matcher.find_key(mapped)) is None:
                unknown_values.add(mapped)
            else:
                classes[value_index] = indices_by_key[key]
        if unknown_values:
            raise InputError(
                Message(
                    "The model does not know the label(s) {}. Its labels are {}. "
                    "Translate or drop the others with {label_map}.",
                    format_names(sorted(unknown_values)),
                    format_names(labels),
                )
            )
        return classes[value_indices]


def _parse_rule_pairs(rules: LabelRules) -> list[tuple[str, str]]:
    """Return (source, target) pairs, or an empty list if `rules` cannot be parsed."""
    if isinstance(rules, Mapping):
        return [
            (str(source), str(target))
            for sources, target in rules.items()
            if target is not None
            for source in (sources if isinstance(sources, tuple) else [sources])
        ]
    try:
        parts = [rule.partition("=") for rule in shlex.split(rules)]
    except ValueError, AttributeError:
        return []
    return [(source, target) for sources, _, target in parts for source in sources.split(",")]


def format_label_rules(rules: LabelRules) -> LabelRules:
    """Return `rules` in command-line syntax, or as a dict if a source contains `,` or `=`."""
    pairs = _parse_rule_pairs(rules)
    if any("," in source or "=" in source for source, _ in pairs):
        return dict(pairs)
    sources_by_target: dict[str, list[str]] = {}
    for source, target in pairs:
        sources_by_target.setdefault(target, []).append(source)
    return shlex.join(
        f"{','.join(sources)}={target}" for target, sources in sources_by_target.items()
    )


def _count_values(column: pa.ChunkedArray, row_mask: np.ndarray) -> list[tuple[str, int]]:
    values, indices = encode_distinct_values(column)
    counts = zip(values, np.bincount(indices[row_mask]).tolist(), strict=False)
    return [(value, count) for value, count in counts if value is not None and count]


def format_dropped_note(dropped_counts: Mapping[str, int]) -> str:
    """Return a sentence that gives the dropped row count and values."""
    values = sorted(dropped_counts, key=lambda key: (-dropped_counts[key], key))
    return (
        f"Dropped {sum(dropped_counts.values()):,} row(s) with the label(s) {format_names(values)}."
    )


def has_placeholder(counts: Counter[str], column: str) -> bool:
    """Return whether -1 marks unlabelled rows. Raise InputError if it may also be a class."""
    keys = set(map(get_plain_key, counts))
    other_keys = keys - {PLACEHOLDER}
    if PLACEHOLDER not in keys or len(other_keys) < 2 or not all(map(str.isdecimal, other_keys)):
        return False
    if "0" not in other_keys or len(other_keys) > 3:
        return True
    if SIGNED_SCALES.search(column):
        return False
    identity_rules = " ".join(f"{key}={key}" for key in sorted(other_keys))
    raise InputError(
        Message(
            "In column {!r}, -1 may mark rows that have no label, or be a class. For the first, "
            "pass {}, and for the second, {}.",
            column,
            Parameter("label_map", identity_rules),
            Parameter("label_map", f"{identity_rules} -1=-1"),
        )
    )


def choose_class_names(counts: Counter[str], merges_decorated: bool = True) -> dict[str, str]:
    """Return, for the key of each value in `counts`, the value that names its class.

    That is the class's most frequent undecorated value, if it has one.
    """

    def get_priority(value: str) -> tuple[bool, int, str]:
        return get_plain_key(strip_emoji(value)) != get_label_key(value), -counts[value], value

    matcher = LabelMatcher()
    names: dict[str, str] = {}
    for value in sorted(counts, key=get_priority):
        if merges_decorated and (key := matcher.find_key(value)) is not None:
            names[get_label_key(value)] = names[key]
        else:
            names.setdefault(get_label_key(value), value)
            matcher.add_label(value)
    return names


def parse_label_number(key: str) -> float | None:
    """Return the number in a key such as `4`, `4 stars`, `four` or `★★★★☆`, or None."""
    if match := LEADING_NUMBER.match(key):
        return float(match[0].replace(",", "."))
    if (first_word := key.partition(" ")[0]) in NUMBER_WORDS:
        return NUMBER_WORDS.index(first_word)
    return None if key.strip("★⭐☆\ufe0f ") else key.count("★") + key.count("⭐")


def get_label_rank(key: str) -> float:
    """Return the sort position of a key. It is infinite for a label on no known scale."""
    if (number := parse_label_number(key)) is not None:
        return number
    return SENTIMENT_ORDER.index(key) if key in SENTIMENT_ORDER else math.inf


def are_numbers(labels: Sequence[Label]) -> bool:
    """Return whether every label is an int or a float."""
    return all(type(label) in (int, float) for label in labels)


def get_label_positions(labels: Sequence[Label]) -> np.ndarray | None:
    """Return each label's position on its scale, or None if the labels have no order."""
    keys = [get_label_key(label) for label in labels]
    numbers = list(map(parse_label_number, keys))
    if len(set(numbers) - {None}) == len(keys):
        return np.array(numbers, float)
    return np.arange(len(keys), dtype=float) if set(keys) <= set(SENTIMENT_ORDER) else None
