"""The phrases behind a prediction."""

from dataclasses import dataclass, replace

import numpy as np

from senti_ray.schema.labels import Label

MAX_OPPOSING_RATIO = 0.5  # of a window's contribution to that of the larger one


@dataclass(frozen=True)
class Phrase:
    text: str
    start: int  # in characters of the review
    end: int
    contribution: float  # to the log-odds of the label against the runner-up


@dataclass(frozen=True)
class Explanation:
    """The log-odds of `label` against `runner_up` are `bias` plus the phrases' contributions."""

    label: Label
    confidence: float
    runner_up: Label
    bias: float
    phrases: list[Phrase]  # by descending absolute contribution
    reasons: list[Phrase]  # the same sum in fewer phrases, for a person to read


def rank_phrases(
    text: str, spans: list[tuple[int, int]], width: int, totals: np.ndarray
) -> list[Phrase]:
    """Return the windows of `width` tokens, by descending absolute contribution.

    `totals` [tokens] has the contribution of the filters and n-grams that end at each token.
    """
    phrases = []
    for last_token in np.argsort(-np.abs(totals), stable=True)[: np.count_nonzero(totals)].tolist():
        start, end = spans[max(last_token - width + 1, 0)][0], spans[last_token][1]
        phrases.append(Phrase(text[start:end], start, end, float(totals[last_token])))
    return phrases


def merge_overlapping_phrases(text: str, phrases: list[Phrase]) -> list[Phrase]:
    """Return fewer phrases with the same sum, so that a word rarely appears with both signs.

    A window is merged into a larger one that it overlaps, unless it opposes that one by
    MAX_OPPOSING_RATIO or more.
    """
    kept: list[Phrase] = []
    contributions: list[float] = []
    owners = np.full(len(text), len(phrases))  # of each character: its first index in `kept`
    for phrase in phrases:
        phrase_owners = owners[phrase.start : phrase.end]
        owner = int(phrase_owners.min())
        if (
            owner < len(kept)
            and phrase.contribution / kept[owner].contribution > -MAX_OPPOSING_RATIO
        ):
            contributions[owner] += phrase.contribution
        else:
            np.minimum(phrase_owners, len(kept), out=phrase_owners)
            kept.append(phrase)
            contributions.append(phrase.contribution)
    merged = (
        replace(phrase, contribution=total)
        for phrase, total in zip(kept, contributions, strict=True)
    )
    return sorted(merged, key=lambda phrase: -abs(phrase.contribution))
