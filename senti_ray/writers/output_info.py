"""What the manifest of a scoring output tells the commands that read that output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from senti_ray.errors import InputError
from senti_ray.readers.listing import InputItem, PlainFile
from senti_ray.storage.location import Location
from senti_ray.storage.markers import PARTS_SUFFIX, get_parts_directory, list_partition_roots
from senti_ray.storage.versioned_json import read_record
from senti_ray.writers.fence import SUCCESS
from senti_ray.writers.manifest import RECORD_VERSION
from senti_ray.writers.single_file import RECEIPT
from senti_ray.writers.work_directory import WorkDirectory


@dataclass(frozen=True)
class OutputInfo:
    text_columns: tuple[str, ...]  # the input columns that were scored
    model_ids: tuple[str, ...]  # in the order of adoption; some may have no rows left
    unsupported_languages: dict[str, int]  # row counts, of models that score such rows


def read_output_info(files: Sequence[InputItem]) -> OutputInfo | None:
    """Describe the first scoring output that any of `files` belongs to, or return None.

    Raises:
        InputError: One of the outputs is a directory that a job has not finished.
    """
    locations = (_find_directory(file.location) for file in files if isinstance(file, PlainFile))
    info = None
    for location in dict.fromkeys(locations):
        directory = WorkDirectory(location)
        is_complete = location.name.endswith(PARTS_SUFFIX) or (location / SUCCESS).exists()
        if directory.manifest_names and not is_complete:
            raise InputError(
                f"{location} is incomplete. Let `senti-ray score` finish, or run it again."
            )
        if not info and (manifest := directory.read_manifest()):
            schema = manifest.output_schema
            languages = _read_counts(location).get("unsupported_languages", {})
            info = OutputInfo(schema.columns.text, tuple(schema.score_schemas), languages)
    return info


def _read_counts(directory: Location) -> dict[str, Any]:
    if (directory / RECEIPT).exists():
        return read_record(directory / RECEIPT, RECORD_VERSION)["counts"]
    return (
        read_record(directory / SUCCESS, RECORD_VERSION) if (directory / SUCCESS).exists() else {}
    )


def _find_directory(file: Location) -> Location:
    if not file.name.startswith("part-"):
        return get_parts_directory(file)
    *inner_roots, outermost_root = list_partition_roots(file)
    return next((root for root in inner_roots if (root / SUCCESS).exists()), outermost_root)
