"""A part file's metadata: which input ranges it holds, and the counts of their scores.

A Parquet file has it in its footer. A CSV or JSON lines file has it in a hidden sidecar file.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from senti_ray.storage.location import Location
from senti_ray.writers.part_formats import FOOTER_KEY

BACKUP_DIRECTORY = "_previous"  # see PartFileWriter.back_up_files


class Segment(NamedTuple):
    """The scored rows of one input range. Partitioning divides them among several files."""

    range_id: str
    row_count: int
    total_row_count: int  # of the input range
    digest: str | None  # of the input file, stored with its first range
    model_id: str
    unsupported_languages: dict[str, int]  # row counts, for a model that scores such rows

    @property
    def is_complete(self) -> bool:
        return self.row_count == self.total_row_count


@dataclass(frozen=True)
class PartMetadata:
    version: str
    index: int
    schema_id: str
    row_count: int
    total_row_count: int  # of all the part's files
    segments: list[Segment]  # in row order
    label_counts: dict[str, int] = field(default_factory=dict)
    error_counts: dict[str, int] = field(default_factory=dict)
    unknown_share_sum: float = 0
    protected_cell_counts: dict[str, int] = field(default_factory=dict)  # by CSV column

    def to_record(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in STORED_KEYS.items()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> PartMetadata:
        values = {name: record[key] for name, key in STORED_KEYS.items()}
        values["segments"] = [Segment(*segment) for segment in values["segments"]]
        return cls(**values)


STORED_KEYS = {
    "version": "manifest",
    "index": "shard",
    "schema_id": "schema",
    "row_count": "rows",
    "total_row_count": "total",
    "segments": "pieces",
    "label_counts": "labels",
    "error_counts": "errors",
    "unknown_share_sum": "unknown_share_sum",
    "protected_cell_counts": "protected",
}


class PartFile(NamedTuple):
    location: Location
    partition: str  # the key=value directories that it is in
    metadata: PartMetadata | None  # None if the file is corrupt
    container: Location | None = None  # the single-file output that holds its rows instead
    is_live: bool = False  # it is in the current version of a table


def select_complete_files(files: Iterable[PartFile], version: str) -> list[PartFile]:
    """Return the files of this version of a part, or none unless they hold all its rows."""
    selected = [file for file in files if file.metadata and file.metadata.version == version]
    metadata = [file.metadata for file in selected if file.metadata]
    row_count = sum(entry.row_count for entry in metadata)
    return selected if all(entry.total_row_count == row_count for entry in metadata) else []


def collect_segments(files: Sequence[PartFile], preferred_model_id: str) -> dict[str, Segment]:
    """Return each input range's segment by range id, with its rows summed over the partitions.

    A killed job may leave a range's rows from two models, or in two versions of a file. Rows of
    different models are never combined, and each partition counts once.
    """
    groups = defaultdict[tuple[str, str], dict[str, Segment]](dict)
    for file in files:
        for segment in file.metadata.segments if file.metadata else ():
            groups[segment.range_id, segment.model_id][file.partition] = segment
    candidates = []
    for segments_by_partition in groups.values():
        segment, *others = segments_by_partition.values()
        row_count = segment.row_count + sum(other.row_count for other in others)
        candidates.append(segment._replace(row_count=row_count) if others else segment)
    candidates.sort(key=lambda segment: (segment.row_count, segment.model_id == preferred_model_id))
    return {segment.range_id: segment for segment in candidates}


def get_sidecar(part: Location) -> Location:
    return part.parent / f".{part.name}.json"


def build_sidecar_record(content: pa.Buffer, metadata: PartMetadata) -> dict[str, Any]:
    return {"bytes": len(content), "crc32": zlib.crc32(content), **metadata.to_record()}


def read_part_record(part: Location, content: bytes | None = None) -> dict[str, Any] | None:
    """Return the stored metadata of a part file, or None if the file is missing or corrupt.

    If the file's `content` is given, the result describes that content.
    """
    try:
        if not part.name.endswith(".parquet"):
            return _read_sidecar_record(part, content)
        with part.open() if content is None else pa.BufferReader(content) as file:
            footer = pq.read_metadata(file)
        record = json.loads((footer.metadata or {})[FOOTER_KEY])
        return record if record["rows"] == footer.num_rows else None
    except FileNotFoundError, ValueError, KeyError:
        return None
    except OSError as error:
        # pyarrow raises OSError with errno=None for both a corrupt footer and a transient object
        # store error.
        if error.errno or not (part.is_local or "thrift" in str(error)):
            raise
        return None


def _read_sidecar_record(part: Location, content: bytes | None) -> dict[str, Any] | None:
    """While a file is being replaced, its sidecar also describes the previous content."""
    record = json.loads(get_sidecar(part).read())
    previous_record = record.pop("before", None)
    if content is None and not previous_record:
        return record if record["bytes"] == part.info().size else None
    content = part.read() if content is None else content
    checksum = zlib.crc32(content)
    for candidate in filter(None, (record, previous_record)):
        if (candidate["bytes"], candidate.get("crc32", checksum)) == (len(content), checksum):
            return candidate
    return None
