"""JSON files that carry a format version."""

import hashlib
import json
from typing import Any

from senti_ray.errors import InputError
from senti_ray.storage.location import Location


def hash_json(value: Any) -> str:
    """Return 16 hex digits. Stored ids and file names depend on this, so it must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def encode_record(record: dict[str, Any], indent: int | None = 1) -> bytes:
    return json.dumps(record, indent=indent, allow_nan=False).encode() + b"\n"


def write_record(location: Location, record: dict[str, Any], indent: int | None = 1) -> None:
    location.write(encode_record(record, indent))


def read_record(location: Location, format_version: int) -> dict[str, Any]:
    """Return a JSON file. Raise InputError if it is corrupt or newer than `format_version`."""
    try:
        record = json.loads(location.read())
        is_newer = record["format_version"] > format_version
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"{location} is damaged: it is not the JSON that senti-ray wrote."
        ) from None
    if is_newer:
        raise InputError(
            f"{location} has format version {record['format_version']}, and this release reads up "
            f"to {format_version}. Upgrade senti-ray."
        )
    return record
