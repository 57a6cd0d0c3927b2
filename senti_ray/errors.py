"""Errors that end a command without a traceback, and messages that refer to parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self

MAX_GPU_REASON_LENGTH = 300


@dataclass(frozen=True)
class Parameter:
    """A parameter that a message refers to, by its Python keyword, with an optional value.

    `Parameter("device", "cpu")` is `device='cpu'` in Python and `--device cpu` in the CLI.
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class Message(str):
    """A string in Python's spelling that keeps its parameters, for other interfaces to spell.

    Args:
        template: A literal for `str.format`. A named field is a parameter, and each `{}` takes
            the next of `values`, as in `Message("{workers} must be at least 1; got {}.", 0)`.
        values: A `Parameter`, a `Message` or an exception raised with one keeps its parameters.
            Any other value is formatted as text.

    `+` keeps the parameters too. An f-string or any other string operation returns a plain `str`.
    """

    parts: tuple[str | Parameter, ...]

    def __new__(cls, template: str, *values: object) -> Self:
        parts: list[str | Parameter] = []
        remaining_values = list(values)
        formatter = Formatter()
        for literal, field_name, format_spec, conversion in formatter.parse(template):
            parts.append(literal)
            if field_name:
                parts.append(Parameter(field_name))
            elif field_name is not None:
                value = formatter.convert_field(remaining_values.pop(0), conversion)
                parts.extend([format(value, format_spec)] if format_spec else _get_parts(value))
        if remaining_values:
            raise TypeError(f"The template {template!r} has fewer fields than values.")
        return cls.from_parts(*parts)

    @classmethod
    def from_parts(cls, *parts: str | Parameter) -> Self:
        """Concatenate plain strings and parameters."""
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __add__(self, other: str) -> Message:
        return Message("{}{}", self, other)

    def __radd__(self, other: str) -> Message:
        return Message("{}{}", other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Message.from_parts, self.parts


def format_message(message: object, format_parameter: Callable[[Parameter], str]) -> str:
    """Return the text of a note or an exception, with `format_parameter` applied to parameters."""
    return "".join(
        format_parameter(part) if isinstance(part, Parameter) else part
        for part in _get_parts(message)
    )


def _get_parts(value: object) -> tuple[str | Parameter, ...]:
    if isinstance(value, Parameter):
        return (value,)
    if isinstance(value, Exception) and len(value.args) == 1 and isinstance(value.args[0], Message):
        return value.args[0].parts
    return value.parts if isinstance(value, Message) else (str(value),)


class InputError(ValueError):
    """The input, the options or the output location must change. Exit status 2.

    Raise it with a `Message` if the text refers to a parameter, and otherwise with a `str`.
    """


class RetryableError(RuntimeError):
    """A failure outside the input stopped the work, and a rerun resumes it. Exit status 1."""


class CorruptFileError(InputError):
    """The content of the input file `file` cannot be decoded."""

    def __init__(self, message: str, file: str = "") -> None:
        super().__init__(message)
        self.file = file


class UnusableGpuError(InputError):
    """The work cannot run on this GPU, but would run on CPUs."""

    def __init__(self, cause: object) -> None:
        self.reason = " ".join(str(cause).split())[:MAX_GPU_REASON_LENGTH].rstrip(".")
        advice = Parameter("device", "cpu")
        super().__init__(Message("The GPU cannot be used: {}. Use {}.", self.reason, advice))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason,), self.__dict__
