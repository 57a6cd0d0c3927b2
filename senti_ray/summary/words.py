"""English word classes, which constrain a word's position in a phrase."""

import unicodedata
from enum import IntEnum

from senti_ray.text.scanner import MAX_TOKEN_LENGTH
from senti_ray.text.vocabulary import PRIVATE_NUMBER_PATTERN


class WordClass(IntEnum):
    BOUNDARY = 0  # never in a phrase: it ends a clause
    FUNCTION = 1  # interior only: waste *of* money
    AUXILIARY = 2  # interior, or first before a negation: *does* not work
    NEGATION = 3  # any position but the last
    MODIFIER = 4  # any position but the last: *keeps* crashing
    PARTICLE = 5  # any position but the first: fell *apart*
    GENERIC = 6  # any position, but it names no subject: *terrible* sound
    CONTENT = 7  # every word that is not listed


def _parse_word_list(text: str) -> set[str]:
    """Return the words of `text`, and their spellings without an apostrophe if unambiguous."""
    return {*text.split(), *text.replace("'", "").split()} - {"well", "were", "shell", "ill", "id"}


WORDS_BY_CLASS = {
    WordClass.BOUNDARY: _parse_word_list(
        """and but or nor because cause cuz although though however while whereas if unless until
        when whenever where why how what which who whom whose that than then since after before once
        plus also otherwise except yet either neither whether i im i'm i've i'd i'll we we're we've
        you u you're you've you'll he she he's she's they they're they've it's that's there there's
        here what's etc please pls plz unfortunately sadly overall anyway maybe perhaps honestly
        basically actually probably definitely yes oh lol now today as such like let's star stars"""
    ),
    WordClass.FUNCTION: _parse_word_list(
        """- a an the this these those my your ur our their his her its me us them him it of to for
        with from at by into onto about against between without is are was be been being am has have
        had having very really so quite pretty extremely super totally completely absolutely just
        still even ever always already only all any some each every both other another own more most
        much many less bit little lot lots kind sort way rather somewhat slightly get gets got
        getting go goes going went gone make makes made making let able one ones may might must
        seems seem seemed almost far same"""
    )
    | {"were"},
    WordClass.AUXILIARY: _parse_word_list("do does did will would can could should"),
    WordClass.NEGATION: _parse_word_list(
        """not no never cannot can't couldn't don't doesn't didn't won't wouldn't isn't wasn't
        aren't weren't hasn't haven't hadn't shouldn't unable barely hardly"""
    ),
    WordClass.MODIFIER: _parse_word_list("too keep keeps kept constantly highly"),
    WordClass.PARTICLE: _parse_word_list(
        "up down out off on in back apart away through over around again anymore"
    )
    | _parse_word_list(
        "enough properly anything everything nothing something two three four five few"
    )
    | {"well"},
    WordClass.GENERIC: _parse_word_list(
        """good great nice best better excellent amazing awesome wonderful fantastic perfect lovely
        fine ok okay cool wow superb outstanding fabulous love loved loves loving liked likes enjoy
        enjoyed enjoying happy pleased satisfied glad impressed favorite favourite thanks thank bad
        worse worst terrible horrible awful poor sucks suck sucked hate hated useless stupid dumb
        crap trash garbage rubbish junk shit disappointed disappointing disappointment unhappy sad
        bummer shame frustrating frustrated annoying ridiculous pathetic product products item items
        thing things stuff app apps application game games device purchase experience review reviews
        sure idea realize realized believe guess understand want wanted wants wish hope hoped hoping
        hopes think thought feel know say said try tried trying buy bought ordered order received
        give gave given use used using need needs first last next new time times day days people
        problem problems issue issues recommend excited expected look looks looked come comes came
        put take takes took"""
    ),
}
CLASS_BY_WORD = {word: word_class for word_class, words in WORDS_BY_CLASS.items() for word in words}
# Aspects of any product or service, which can be the subject of both complaints and praise.
ASPECT_WORDS = _parse_word_list(
    """quality price value cost service support staff delivery shipping packaging instructions size
    sizing fit fabric material design battery sound audio volume screen camera connection speed"""
)
SUFFIXES = ("ing", "ed", "es", "ly", "s", "y", "e")
MIN_STEM_LENGTH, MAX_STEM_LENGTH = 3, 6


def classify_token(token: str) -> WordClass:
    if token in CLASS_BY_WORD:
        return CLASS_BY_WORD[token]
    if (
        not token[0].isalnum()
        or len(token) > MAX_TOKEN_LENGTH
        or PRIVATE_NUMBER_PATTERN.match(token)
    ):
        return WordClass.BOUNDARY
    return WordClass.PARTICLE if len(token) == 1 or token[0].isdigit() else WordClass.CONTENT


def stem_word(word: str) -> str:
    """Return an approximate stem, which serves only to detect redundant phrases."""
    suffix = next((suffix for suffix in SUFFIXES if word[MIN_STEM_LENGTH:].endswith(suffix)), "")
    return word.removesuffix(suffix)[:MAX_STEM_LENGTH]


def join_words(words: tuple[str, ...]) -> str:
    return unicodedata.normalize("NFC", " ".join(words).replace(" - ", "-"))
