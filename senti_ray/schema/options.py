"""The options that control how input is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from senti_ray.errors import InputError, Message, Parameter

type Names = str | int | Sequence[str | int] | None
type LabelRules = str | Mapping[Any, Any]  # such as "1,2=negative", or {1: "negative"}


@dataclass(frozen=True)
class InputOptions:
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    label_map: LabelRules | None = None
    encoding: str | None = None
    trained_on: tuple[str, ...] = ()  # a model's text columns, which take priority over TEXT_NAMES
    group_columns: tuple[str, ...] = ()
    max_bad_files: int = 0
    output_partitions: tuple[str, ...] = ()  # the partition keys in the output's own path
    shard_size_factor: float = 1  # the size of a shard, as a fraction of the default

    @classmethod
    def from_training_arguments(
        cls,
        text_column: Names,
        label_column: str | None,
        label_map: LabelRules | None,
        group_column: Names,
        encoding: str | None,
        max_bad_files: int,
    ) -> InputOptions:
        """Return the options for the keywords of `train`, `tune` and `inspect`."""
        texts, groups = parse_names(text_column), parse_names(group_column)
        return cls(texts, label_column, label_map, encoding, (), groups, max_bad_files)

    def __post_init__(self) -> None:
        if self.max_bad_files < 0:
            template = "{max_bad_files} must be at least 0, not {}."
            raise InputError(Message(template, self.max_bad_files))
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            parameter = Parameter("encoding", self.encoding)
            raise InputError(Message("{} is unknown. Try cp1252.", parameter)) from None


def parse_names(names: Names) -> tuple[str, ...]:
    """Return one column name or number, several, or None, as a tuple of strings."""
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names or ()))
