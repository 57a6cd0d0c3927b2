"""Error messages in the terms of an HTTP request, without parameters that only the CLI has."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from senti_ray.errors import Message, Parameter, format_message

SENTENCE_BOUNDARY = re.compile(r"(?<=\. )")


def format_for_http(message: object, field_names: Collection[str]) -> str:
    """Return the text of `message` for a request that has the fields `field_names`."""

    def format_field(parameter: Parameter) -> str:
        if parameter.name not in field_names:
            return f"senti_ray.score({parameter})"
        value = str(parameter.value).lower() if parameter.value is True else parameter.value
        return parameter.name if value is None else f"{parameter.name}={value}"

    return format_message(message, format_field)


def remove_unusable_advice(message: object, field_names: Collection[str]) -> Message:
    """Remove each sentence after the first whose parameters are all outside `field_names`."""
    sentences: list[list[str | Parameter]] = [[]]
    for part in Message("{}", message).parts:
        first, *others = SENTENCE_BOUNDARY.split(part) if isinstance(part, str) else [part]
        sentences[-1].append(first)
        sentences.extend([text] for text in others)
    parts = sentences[0]
    for sentence in sentences[1:]:
        names = {part.name for part in sentence if isinstance(part, Parameter)}
        if not names or not names.isdisjoint(field_names):
            parts += sentence
    if isinstance(parts[-1], str):
        parts[-1] = parts[-1].rstrip()
    return Message.from_parts(*parts)


def replace_text(message: Message, replacements: Mapping[str, str]) -> Message:
    """Return `message` with each key of `replacements` replaced by its value."""
    parts = list(message.parts)
    for old, new in replacements.items():
        parts = [part.replace(old, new) if isinstance(part, str) else part for part in parts]
    return Message.from_parts(*parts)


def serialize_parts(message: Message) -> list[str | dict[str, Any]]:
    """Return the parts of `message` as JSON values, so that the page can name its own controls."""
    return [
        part
        if isinstance(part, str)
        else {"parameter": part.name, "value": None if part.value is None else str(part.value)}
        for part in message.parts
        if part
    ]
