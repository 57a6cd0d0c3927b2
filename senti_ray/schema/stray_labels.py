"""Telling stray values in a label column from rare classes."""

import re
from collections import Counter
from difflib import SequenceMatcher
from itertools import combinations

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.schema.labels import (
    MAX_LABELS,
    NUMBER,
    SENTIMENT_ORDER,
    format_label_rules,
    get_plain_key,
    parse_label_number,
)

RARE_FRACTION = 0.02  # of the rows. Only a refusal is stray at a higher frequency.
MIN_CLASS_FRACTION, MIN_CLASS_ROWS = 0.01, 5  # a value below both is too rare to be a class
MAX_COMMON_CLASSES = 10  # with more, the column is a taxonomy, in which rare classes are normal
MIN_COMMON_FRACTION = 0.75  # likewise if the common classes cover less than this
MIN_TYPO_SIMILARITY = 0.8
MIN_SENTENCE_WORDS = 4
MAX_SCALE_GAP = 4  # between a rare integer and the nearest common one
MAX_LISTED_VALUES = 20

REFUSAL = re.compile(
    r"\bas an ai\b|\bi('m| am) (sorry|unable|not able|not sure)\b|^sorry, "
    r"|\b(cannot|can't|can not|unable to|could not|couldn't) (be )?(determin|classif|assess)"
)
NON_ANSWER = re.compile(
    r"unknown|unclear|undetermined|unsure|uncertain|not sure|not applicable|undefined|invalid"
    r"|error(:.*)?|label|sentiment"
)
NEGATION = re.compile(r"\b(not|non|no|neither|never)\b")
NEGATING_PREFIX = re.compile(r"(un|dis|in|im|ir|non ?|not |no )")


def check_stray_labels(class_counts: Counter[str], column: str) -> None:
    """Raise InputError if a value in `class_counts` looks like noise rather than a class.

    The message gives a label map that translates or drops the stray values.
    """
    stray_values = find_stray_labels(class_counts)
    if not stray_values:
        return
    kept_values = [value for value, _ in class_counts.most_common() if value not in stray_values]
    rules = {value: value for value in kept_values}
    listed_values = list(stray_values)[:MAX_LISTED_VALUES]
    for value in listed_values:
        if (target := stray_values[value]) and not re.search("[,=\n]", value):
            rules[value] = target
    descriptions = [f"{value[:60]!r} ({class_counts[value]:,})" for value in listed_values]
    if len(stray_values) > len(listed_values):
        descriptions.append(f"and {len(stray_values) - len(listed_values):,} more")
    stray_row_count = sum(class_counts[value] for value in stray_values)
    raise InputError(
        Message(
            "In column {!r}, {:,} of {:,} rows have values that do not look like classes: {}. "
            "To keep one as a class, add VALUE=VALUE to the following map. To translate the "
            "recognizable ones and drop the rest, pass {}",
            column,
            stray_row_count,
            class_counts.total(),
            ", ".join(descriptions),
            Parameter("label_map", format_label_rules(rules)),
        )
    )


def find_stray_labels(class_counts: Counter[str]) -> dict[str, str | None]:
    """Return each stray value, most frequent first, with the class that it resembles or None."""
    total = class_counts.total()
    keys = {value: get_plain_key(value) for value, _ in class_counts.most_common()}
    refusals = {value for value, key in keys.items() if REFUSAL.search(key.replace("’", "'"))}
    common_values = {
        key: value
        for value, key in keys.items()
        if class_counts[value] >= RARE_FRACTION * total and value not in refusals
    }
    common_row_count = sum(class_counts[value] for value in [*common_values.values(), *refusals])
    if not common_values or common_row_count < MIN_COMMON_FRACTION * total:
        return {}
    is_checked = len(keys) > 2 and len(common_values) <= MAX_COMMON_CLASSES

    stray_values: dict[str, str | None] = {}
    common_keys = list(common_values)
    for index, (value, key) in enumerate(keys.items()):
        if value in refusals:
            stray_values[value] = None
        elif is_checked and key not in common_values and not _extends_scale(key, common_keys):
            # Beyond MAX_LABELS a value cannot be a class, so the comparisons are skipped.
            similar_key = _find_similar_key(key, common_keys) if index < MAX_LABELS else None
            is_too_rare = class_counts[value] < min(MIN_CLASS_ROWS, MIN_CLASS_FRACTION * total)
            if similar_key or is_too_rare or _has_other_form(key, common_keys):
                stray_values[value] = common_values[similar_key] if similar_key else None
    return stray_values


def _extends_scale(key: str, common_keys: list[str]) -> bool:
    """Return whether `key` is another point of the common labels' scale, as 1 is beside 4 and 5."""
    if all(common_key in SENTIMENT_ORDER for common_key in common_keys):
        return key in SENTIMENT_ORDER
    number, common_numbers = parse_label_number(key), list(map(parse_label_number, common_keys))
    numbers = [common_number for common_number in common_numbers if common_number is not None]
    if number is None or len(numbers) < len(common_keys) or number in numbers:
        return False
    has_same_format = _remove_number(key) in map(_remove_number, common_keys)
    max_gap = max(MAX_SCALE_GAP, max(numbers))
    return has_same_format and min(abs(number - other) for other in numbers) <= max_gap


def _remove_number(key: str) -> str:
    return re.sub(r"^[+-]?[0-9.,]+|^(zero|one|two|three|four|five)|[★☆⭐\ufe0f]|s$", "", key)


def _find_similar_key(key: str, common_keys: list[str]) -> str | None:
    """Return the one common key that `key` qualifies, abbreviates or misspells, or None."""
    number = parse_label_number(key)
    if number is not None:
        return next((other for other in common_keys if parse_label_number(other) == number), None)
    if NEGATION.search(key):
        return None
    matches = _find_mentioned_keys(key, common_keys) or [
        other for other in common_keys if len(key) >= 3 and other.startswith(key)
    ]
    if not matches:
        # Labels such as `class a` and `class b` are similar by design.
        pairs = combinations(common_keys, 2)
        common_similarity = max((_compute_similarity(*pair) for pair in pairs), default=0)
        matches = [
            other
            for other in common_keys
            if not NEGATING_PREFIX.fullmatch(key.removesuffix(other))
            and not NEGATING_PREFIX.fullmatch(other.removesuffix(key))
            and common_similarity < MIN_TYPO_SIMILARITY <= _compute_similarity(key, other)
        ]
    return matches[0] if len(matches) == 1 else None


def _find_mentioned_keys(key: str, common_keys: list[str]) -> list[str]:
    return [other for other in common_keys if re.search(rf"(?<!\w){re.escape(other)}(?!\w)", key)]


def _compute_similarity(first: str, second: str) -> float:
    matcher = SequenceMatcher(None, first, second)
    return matcher.ratio() if matcher.real_quick_ratio() >= MIN_TYPO_SIMILARITY else 0


def _has_other_form(key: str, common_keys: list[str]) -> bool:
    """Return whether `key` is a non-answer, a sentence, several labels, or of another type."""
    if NON_ANSWER.fullmatch(key) or len(_find_mentioned_keys(key, common_keys)) > 1:
        return True
    max_common_words = max(len(other.split()) for other in common_keys)
    if len(key.split()) >= max(MIN_SENTENCE_WORDS, 2 * max_common_words + 1):
        return True
    if all(parse_label_number(other) is not None for other in common_keys):
        return True
    return bool(NUMBER.fullmatch(key)) and not any(map(NUMBER.fullmatch, common_keys))
