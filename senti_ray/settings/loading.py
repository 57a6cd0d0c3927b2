"""Loading settings from a preset, a YAML file and single values, in increasing precedence."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml
from pydantic import ValidationError

from senti_ray.errors import InputError, Message
from senti_ray.settings.schema import Settings
from senti_ray.storage.location import Location, PathLike
from senti_ray.storage.uris import redact_credentials

PRESETS = files(__package__) / "presets"


def load_settings(
    preset: str | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    from_model: PathLike | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Settings:
    """Merge `defaults`, `preset`, `config`, `overrides` and `from_model`, in that order.

    Raises InputError for an unknown preset or key, or for an invalid value.
    """
    presets = {file.name.removesuffix(".yaml"): file for file in PRESETS.iterdir()}
    if preset and preset not in presets:
        raise InputError(
            f"There is no preset {preset!r}. Choose from {', '.join(sorted(presets))}."
        )
    layers = [parse_yaml(presets[preset].read_bytes(), preset)] if preset else []
    if config:
        layers.append(read_yaml(config))
    start = {"training.start": os.fspath(from_model)} if from_model else {}
    return _merge_layers([defaults or {}, *layers, overrides or {}, start])


def with_values(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """Return a validated copy of `settings` with `values` replaced."""
    return _merge_layers([settings.model_dump(), values])


def _merge_layers(layers: Sequence[Mapping[str, Any]]) -> Settings:
    known_keys = dict(flatten(Settings().model_dump()))
    sections: dict[str, dict[str, Any]] = {}
    for layer in layers:
        for key, value in flatten(layer):
            if key not in known_keys:
                nearest = difflib.get_close_matches(key, known_keys, 1, 0)[0]
                raise InputError(f"There is no setting {key!r}. The nearest is {nearest!r}.")
            section, _, name = key.partition(".")
            sections.setdefault(section, {})[name] = value
    try:
        return Settings.model_validate(sections)
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"][:2]))
        cause = first_error["msg"].removeprefix("Value error, ")
        value = (
            redact_credentials(first_error["input"])
            if isinstance(first_error["input"], str)
            else first_error["input"]
        )
        raise InputError(f"The setting {key} cannot be {value!r}: {cause}.") from None


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse `key=value` strings. `null` is None, and `[a,b]` is a list."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = map(str.strip, assignment.partition("="))
        if not equals or "://" in key:
            raise InputError(
                Message(
                    "{settings} takes key=value, as in training.epochs=3; got {!r}.",
                    redact_credentials(assignment),
                )
            )
        values[key] = None if value == "null" else value
        if value.startswith("[") and value.endswith("]"):
            values[key] = value[1:-1].replace(",", " ").split()
    return values


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (`section.name`, value) pairs. An empty section yields nothing."""
    for key, value in nested.items():
        if isinstance(value, Mapping) and not prefix and "." not in str(key):
            yield from flatten(value, f"{key}.")
        elif value is not None or prefix or key not in Settings.model_fields:
            yield f"{prefix}{key}", value


def read_yaml(path: PathLike) -> Mapping[str, Any]:
    """Read a YAML mapping. Raise InputError if the file is missing or invalid."""
    location = Location.from_uri(path)
    if not location.info().is_file:
        raise InputError(f"The settings file {location} does not exist.")
    return parse_yaml(location.read(), location)


def parse_yaml(content: bytes, origin: object) -> Mapping[str, Any]:
    try:
        parsed = yaml.safe_load(content) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(parsed, Mapping):
        raise InputError(f"{origin} must hold settings by name, such as 'training: {{epochs: 3}}'.")
    return parsed
