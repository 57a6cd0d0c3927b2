"""Short display names that still tell groups apart."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

ELLIPSIS = "…"
MAX_PREFIX_FRACTION = 1 / 3  # of the length, for the common start of names that collide


def abbreviate_names(names: Iterable[str], max_length: int) -> dict[str, str]:
    """Return a distinct abbreviation of at most about `max_length` characters for each name.

    Names that truncation would make identical keep their start and the words in which they differ.
    """
    abbreviations = {name: truncate_text(name, max_length) for name in names}
    prefix_length = int(MAX_PREFIX_FRACTION * max_length)
    while collisions := _find_collisions(abbreviations):
        previous = dict(abbreviations)
        for colliding_names in collisions:
            differences = _extract_differences(colliding_names)
            for name, difference in zip(colliding_names, differences, strict=True):
                suffix = truncate_text(difference, max_length - prefix_length - 1)
                abbreviations[name] = name[:prefix_length].rstrip() + ELLIPSIS + suffix
        if len(set(abbreviations.values())) <= len(set(previous.values())):
            colliding_names = [name for names in _find_collisions(abbreviations) for name in names]
            return abbreviations | {name: name for name in colliding_names}
    return abbreviations


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + ELLIPSIS


def _find_collisions(abbreviations: dict[str, str]) -> list[list[str]]:
    names_by_abbreviation = defaultdict(list)
    for name, abbreviation in abbreviations.items():
        names_by_abbreviation[abbreviation].append(name)
    return [names for names in names_by_abbreviation.values() if len(names) > 1]


def _extract_differences(names: list[str]) -> list[str]:
    """Return each name's words that not all `names` have, or its end after their common start."""
    common_words = set.intersection(*(set(name.split()) for name in names))
    differences = [
        " ".join(word for word in name.split() if word not in common_words) for name in names
    ]
    if len(set(differences)) == 1:
        differences = names
    prefix_length = len(commonprefix(differences))  # noqa: RUF071
    # A long common start without spaces, as in a URL, is dropped. A short one, as in "1.7L", stays.
    return [text[prefix_length:] for text in differences] if prefix_length > 8 else differences
