"""Patterns that classify column names and cell values."""

import re
from collections.abc import Sequence
from functools import lru_cache

from senti_ray.schema.fields import normalize_name
from senti_ray.schema.options import InputOptions

# These normalized names are enough to select a column. The first has priority over the others.
TEXT_NAMES = (
    *("text", "review", "reviews", "reviewtext", "reviewbody", "verifiedreviews"),
    *("phrase", "sentence", "content", "comment", "body"),
)
SENTIMENT_NAMES = ("sentiment", "polarity")
LABEL_NAMES = ("label", *SENTIMENT_NAMES, "rating", "stars", "starrating", "overall")
# A review's own rating, where a plain `rating` beside it is the average of the business or product.
REVIEW_RATING = re.compile(
    "(review|reviews|reviewer|user|customer|guest)(rating|score|stars?|starrating)"
)

# As the whole name or its last word, these select a column only if its content fits too.
TEXT_WORDS = (*TEXT_NAMES, "texts", "sentences", "comments", "feedback", "message", "tweet")
LABEL_WORDS = (
    *(*LABEL_NAMES, "labels", "choices", "score", "star", "grade", "ratingvalue", "overallrating"),
    *("recommended", "recommend", "recommendation", "votedup", "liked"),
)
RATING_WORDS = {"rating", "star", "stars"}  # anywhere in a name
OPPOSITES = (
    ("positive", "negative"),
    ("pros", "cons"),
    ("liked", "disliked"),
    ("likes", "dislikes"),
)

# A name with one of these words describes something other than the review itself.
AUXILIARY_WORD = re.compile(
    "repl(y|ies)|responses?|answers?|owner|developer|translated|predicted|predictions?|drafts?"
    "|expected|average|avg|mean|total|count|helpful(ness)?|votes?|title|name|address|url"
)
# The normalized name of a key that holds, or names the subject of, the ratings of single aspects.
ASPECT_KEY = re.compile(
    "(sub|secondary|detailed|aspect|category)(ratings?|scores?)"
    "|questions?|aspects?|criteri(a|on)|categor(y|ies)|dimensions?"
)
MIN_QUESTION_WORDS = 5  # Such a name is a survey question, and any of its words may be its subject.
MIN_SENTENCE_WORDS = 4  # A shorter cell may be a name or an address.
MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
NUMERIC = re.compile(  # a number, a date or a time
    rf"(?:{MONTH} )?[+-]?[0-9][0-9.,:/ T+-]*(?:{MONTH}[0-9,: -]+)?(?:Z|[AP]M|UTC)?"
)
# How pandas, R, spreadsheets and databases write a missing value.
MISSING = re.compile(r"|na|n/a|nan|null|none|nil|<na>|\\n|[?-]|#n/a|#[a-z/0]+[!?]")
CAPTION_KEY = b"caption"  # in a field's metadata: a second name, such as a survey's question


@lru_cache(maxsize=1024)
def split_words(name: str) -> tuple[str, ...]:
    """Return the lower-case words of a name in any case style, such as `reviewText`."""
    spaced_name = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced_name.casefold()))


def is_auxiliary(name: str) -> bool:
    """Return whether `name` describes something other than the review, such as `reply_text`."""
    return len(split_words(name)) < MIN_QUESTION_WORDS and any(
        map(AUXILIARY_WORD.fullmatch, split_words(name))
    )


def has_subject(name: str, subjects: Sequence[str]) -> bool:
    """Return whether `name`, its last word, or any word of a question, is one of `subjects`."""
    name_words = split_words(name)
    candidates = name_words if len(name_words) >= MIN_QUESTION_WORDS else name_words[-1:]
    return not is_auxiliary(name) and any(
        word in subjects for word in (normalize_name(name), *candidates)
    )


def is_position(name: str) -> bool:
    """Return whether `name` is a column number, counted from 1."""
    return bool(re.fullmatch("[1-9][0-9]{0,4}", name))


def get_text_names(options: InputOptions) -> Sequence[str]:
    """Return the names that a header may give to the text column."""
    requested_names = [name for name in options.text_columns if not is_position(name)]
    return requested_names or (*TEXT_NAMES, *options.trained_on)


def contains_name(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Return whether any of `cells` is one of `names`, in any spelling."""
    return not {*map(normalize_name, names)}.isdisjoint(
        normalize_name(cell) for cell in cells if len(cell) < 200
    )


def is_missing(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell.strip().casefold()))


def is_prose(cells: Sequence[object], min_words: int = 2) -> bool:
    """Return whether most `cells` are distinct strings that have `min_words` or are not ASCII."""
    prose_cells = {
        cell
        for cell in cells
        if isinstance(cell, str)
        and (len(cell.split(None, min_words)) >= min_words or not cell.isascii())
        and not NUMERIC.fullmatch(cell)
    }
    return len(prose_cells) > len(cells) / 2
