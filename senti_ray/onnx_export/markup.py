"""The rules of text/markup.py as regular expressions. docs/export.md lists the differences."""

from html.entities import html5

from senti_ray.text import markup
from senti_ray.text.alphabet import Alphabet

type Replacement = tuple[str, str]  # a pattern, and the text that replaces each match

LINE_BREAK = "<[bB][rR] ?/?>"
# A replacement is a constant, so each character needs its own pass over the text.
REFERENCED_CHARACTERS = {
    "<": "<",
    ">": ">",
    '"': '"',
    "'": "'‘’",
    " ": " \t\n\r\xa0",
    **{character: character for character in "“”–—…!$()/\\ß"},
}
ACCENTS = {
    "grave": "\u0300",
    "acute": "\u0301",
    "circ": "\u0302",
    "tilde": "\u0303",
    "uml": "\u0308",
    "cedil": "\u0327",
}


def list_markup_replacements(alphabet: Alphabet) -> list[Replacement]:
    """Return the replacements that turn markup into the text that it displays, in order."""
    if not len(alphabet.markup_names):  # a model of format 1
        return [(LINE_BREAK, " ")]
    element_replacements = [
        (f"(?i:<{name}\\b[^<>]*>(?:(?!<{name}\\b)[\\s\\S])*?</{name} *>)", " ")
        for name in markup.NAMES["<", markup.HIDES_CONTENT].split()
    ]
    return [
        *element_replacements,
        *_list_reference_replacements(),
        ("<!--(?:(?!<!)[\\s\\S])*?-->|<![dD][oO][cC][^<>]*>", ""),
        (_build_tag_pattern(markup.NOTHING), ""),
        (_build_tag_pattern(markup.BLANK, markup.HIDES_CONTENT), " "),
        (_build_heart_pattern("<"), chr(markup.HEART)),
        (_build_heart_pattern("</"), chr(markup.BROKEN_HEART)),
    ]


def _list_reference_replacements() -> list[Replacement]:
    replacements = [("&(?:amp;|AMP;|#0*38;|#[xX]0*26;)+", "&")]  # it may be escaped repeatedly
    for content, characters in REFERENCED_CHARACTERS.items():
        names = [
            name.removesuffix(";")
            for name, value in html5.items()
            if name.endswith(";") and value in set(characters)
        ]
        for code_point in map(ord, characters):
            names += [f"#0*{code_point}", f"(?i:#x0*{code_point:x})"]
        replacements.append((f"&(?:{'|'.join(names)});", content))
    # `&eacute;` becomes `&e` and a combining accent, and then loses its `&`.
    replacements += [(f"(?<=&[a-zA-Z]){name};", accent) for name, accent in ACCENTS.items()]
    replacements.append((f"&(?=[a-zA-Z][{''.join(ACCENTS.values())}])", ""))
    # Any other numeric reference is one character, as it is for senti-ray.
    replacements.append(("&#(?:[0-9]{1,7}|[xX][0-9a-fA-F]{1,6});", "\ufffd"))
    return replacements


def _build_tag_pattern(*meanings: int) -> str:
    """Return a pattern for the HTML and BBCode tags that have one of `meanings`.

    After its name a tag has only spaces and slashes, or has an `=`. So `a<b and c>d` is text.
    """
    html_names, bbcode_names = (
        "|".join(name for key in meanings for name in markup.NAMES.get((opener, key), "").split())
        for opener in "<["
    )
    html_tag = f"</?(?i:{html_names})(?![a-zA-Z0-9=])(?:[\\s/]*|[^<>=]*=[^<>]*)>"
    bbcode_tag = f"\\[/?(?i:{bbcode_names})(?![a-zA-Z0-9])(?:[\\s/]*|[^\\[\\]=]*=[^\\[\\]]*)\\]"
    return f"{html_tag}|{bbcode_tag}"


def _build_heart_pattern(opener: str) -> str:
    """Return a pattern for `<3` that excludes numbers: `<30`, `<3.5` and `<3 days`."""
    units = "|".join(markup.NAMES[" ", markup.NO_MARKUP].split())
    return f"{opener}3+(?![a-zA-Z0-9%]|[.,][0-9]| (?i:{units})(?![a-zA-Z0-9]))"
