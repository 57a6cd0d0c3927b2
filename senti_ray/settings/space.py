"""A search space: the values that a sweep may give to each searched setting."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from senti_ray.errors import InputError
from senti_ray.settings.loading import flatten, parse_yaml, read_yaml, with_values
from senti_ray.settings.schema import Settings
from senti_ray.storage.location import PathLike
from senti_ray.storage.uris import Redacted

LIST_KINDS = ("choice", "grid")
RANGE_KINDS = ("uniform", "loguniform", "integer")
SHARED_KEYS = ("training.seed", "training.validation_share", "training.metric", "training.start")


@dataclass(frozen=True)
class Dimension:
    """The field names are stored in a sweep's `run.json`."""

    kind: str
    values: list[Any]  # for a range, [low, high]


Space = dict[str, Dimension]


def load_space(
    source: PathLike | Mapping[str, Any] | None, base: Settings, fixed_keys: Collection[str]
) -> Space:
    """Load a space from a YAML file or a mapping. Raise InputError if it is invalid.

    If `source` is None, return the default space without `fixed_keys`.
    """
    if source is None:
        default = parse_yaml((files(__package__) / "spaces/default.yaml").read_bytes(), "default")
        source = {key: entry for key, entry in flatten(default) if key not in fixed_keys}
    entries = dict(flatten(source if isinstance(source, Mapping) else read_yaml(source)))
    if not entries:
        raise InputError("The search space names no setting.")
    return {key: _parse_dimension(key, entry, base) for key, entry in entries.items()}


def _parse_dimension(key: str, entry: Any, base: Settings) -> Dimension:
    if key in SHARED_KEYS:
        raise InputError(f"{key} cannot be searched: all trials share one split, metric and start.")
    if isinstance(entry, list):
        entry = {"choice": entry}
    name, values = "", None
    if isinstance(entry, Mapping) and len(entry) == 1:
        [(name, values)] = entry.items()
    kind = str(name).replace("-", "").replace("_", "")
    if kind not in (*LIST_KINDS, *RANGE_KINDS) or not isinstance(values, list):
        raise InputError(
            f"The space of {key} must be one of choice, grid, uniform, log-uniform and integer, "
            f"with a list, as in {{choice: [32, 64]}}; got {entry!r}."
        )
    values = [dict(flatten(with_values(base, {key: value}).model_dump()))[key] for value in values]
    if key == "vectors.source" and Redacted in map(type, [base.vectors.source, *values]):
        raise InputError(
            "Each trial stores its vectors.source, so a search over it takes no credentials in a "
            "URI. Give them in the environment."
        )
    if kind in RANGE_KINDS:
        _check_range(key, name, kind, values)
        return Dimension(kind, values)
    if not values:
        raise InputError(f"The {kind} of {key} is empty. List at least one value.")
    distinct_values = [value for index, value in enumerate(values) if value not in values[:index]]
    return Dimension(kind, distinct_values)


def _check_range(key: str, name: str, kind: str, values: list[Any]) -> None:
    if {*map(type, values)} - {int if kind == "integer" else float}:
        raise InputError(
            f"{key} cannot take a {name} range: integer is for counts, uniform for fractions."
        )
    is_logarithmic = kind == "loguniform"
    if len(values) != 2 or values[0] >= values[1] or (is_logarithmic and values[0] <= 0):
        condition = ", both above 0" if is_logarithmic else ""
        raise InputError(f"The range of {key}, {values}, is empty. Give [low, high]{condition}.")
