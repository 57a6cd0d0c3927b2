"""Writing one shard as one part. Rows that the part already holds are copied, not scored again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.readers.input_metadata import IO_THREAD_COUNT
from senti_ray.readers.listing import PlainFile
from senti_ray.readers.protocol import PROBLEM
from senti_ray.readers.shards import Shard
from senti_ray.schema.scores import Scores, build_score_columns
from senti_ray.storage.fingerprints import check_unchanged, compute_digest
from senti_ray.writers.fence import StaleStateError
from senti_ray.writers.manifest import ModelInfo
from senti_ray.writers.part_files import PartFileWriter
from senti_ray.writers.part_metadata import PartFile, PartMetadata, Segment, read_part_record
from senti_ray.writers.partitions import split_by_partition
from senti_ray.writers.stored_rows import conform_table, read_stored_rows

type Slices = defaultdict[str, dict[str, pa.Table]]  # rows by partition, and then by range id


class PendingRange(NamedTuple):
    """An input range that is to be scored."""

    range_id: str
    file: PlainFile | None  # None for an input that cannot change
    is_first: bool  # of that file


class PartWritePlan(NamedTuple):
    version: str
    range_ids: list[str]  # in row order
    pending_ranges: list[PendingRange]  # one for each range of the shard
    copied_segments: dict[str, Segment]  # by range id
    source_files: list[PartFile]  # which hold the copied segments
    rescored_files: list[PartFile]  # which hold rows that are scored again
    earlier_files: list[PartFile]  # of this version, from an earlier job


class WriteResult(NamedTuple):
    shard_index: int
    scored_row_count: int


@dataclass(frozen=True)
class PartWriter:
    """The sink of `score`. It runs on the workers."""

    file_writer: PartFileWriter
    model: ModelInfo
    kept_columns: tuple[str, ...]
    plans: Mapping[int, PartWritePlan]

    def take(self, shard: Shard, table: pa.Table, scores: Scores) -> WriteResult:
        plan = self.plans[shard.number]
        row_counts = [row_range.rows for _, row_range in shard.spans]
        segments = self._build_segments(plan.pending_ranges, row_counts, scores)
        slices = self._read_copied_rows(plan)
        self._add_scored_rows(slices, plan, self._build_rows(table, scores), row_counts)
        self.file_writer.back_up_files(plan.rescored_files)
        self._write_files(shard.number, plan, slices, segments | plan.copied_segments)
        unused_files = [f.location for f in plan.earlier_files if f.partition not in slices]
        self.file_writer.fence.delete(unused_files)
        return WriteResult(shard.number, len(table))

    def _build_rows(self, table: pa.Table, scores: Scores) -> pa.Table:
        columns = build_score_columns(scores, self.model.labels, self.model.id)
        if PROBLEM.name in table.column_names:
            columns["error"] = pc.coalesce(table[PROBLEM.name], columns["error"])
        schema = self.file_writer.schema
        # An input column keeps its output name even if a later model has a score of that name.
        columns |= zip(schema.names, table.select(self.kept_columns).columns, strict=False)
        return conform_table(pa.table(columns), schema)

    def _build_segments(
        self, ranges: Sequence[PendingRange], row_counts: list[int], scores: Scores
    ) -> dict[str, Segment]:
        with ThreadPoolExecutor(IO_THREAD_COUNT) as pool:
            is_remote = any(file and not file.location.is_local for _, file, _ in ranges)
            digests = list((pool.map if is_remote else map)(_verify_input, ranges))
        segments, start = {}, 0
        for (range_id, _, _), count, digest in zip(ranges, row_counts, digests, strict=True):
            languages = _count_unsupported_languages(scores, slice(start, start + count))
            segments[range_id] = Segment(range_id, count, count, digest, self.model.id, languages)
            start += count
        return segments

    def _read_copied_rows(self, plan: PartWritePlan) -> Slices:
        """An earlier attempt, or an identical job, may have replaced some of the files already."""
        slices: Slices = defaultdict(dict)
        for file in plan.source_files:
            with suppress(FileNotFoundError):
                slices[file.partition] |= self._read_segments(file, plan.copied_segments)
        row_count = sum(len(rows) for tables in slices.values() for rows in tables.values())
        if row_count != sum(segment.row_count for segment in plan.copied_segments.values()):
            raise StaleStateError(
                f"{plan.source_files[0].location} has changed or is corrupt. Run the command again."
            )
        return defaultdict(dict, {partition: rows for partition, rows in slices.items() if rows})

    def _read_segments(
        self, file: PartFile, segments: Mapping[str, Segment]
    ) -> dict[str, pa.Table]:
        assert file.metadata
        content = file.location.read()
        if not (record := read_part_record(file.location, content)):
            return {}
        # The planner has already migrated the metadata of a file in an earlier format.
        metadata = PartMetadata.from_record(record) if "schema" in record else file.metadata
        try:
            rows = read_stored_rows(content, self.file_writer.format)
        except OSError, pa.ArrowException:
            return {}
        rows = self.file_writer.conform_stored_rows(rows, metadata.schema_id)
        tables, start = {}, 0
        for segment in metadata.segments:
            expected = segments.get(segment.range_id)
            if expected and expected.model_id == segment.model_id and segment.row_count:
                tables[segment.range_id] = rows.slice(start, segment.row_count)
            start += segment.row_count
        return tables

    def _add_scored_rows(
        self, slices: Slices, plan: PartWritePlan, rows: pa.Table, row_counts: list[int]
    ) -> None:
        """Beside copied rows, they take the stored form. A part with no rows gets one slice."""
        writer = self.file_writer
        range_indices = np.repeat(np.arange(len(row_counts)), row_counts)
        keys, blank_is_null = writer.partition_columns, not writer.stores_partition_columns
        for partition, indices in split_by_partition(rows, keys, blank_is_null).items():
            table = (rows.take(indices) if keys else rows).select(writer.file_schema.names)
            table = writer.to_stored_rows(table) if plan.copied_segments else table
            counts = np.bincount(range_indices[indices], minlength=len(row_counts))
            for pending, count, end in zip(
                plan.pending_ranges, counts, counts.cumsum(), strict=True
            ):
                if count:
                    slices[partition][pending.range_id] = table[end - count : end]
            if not slices:
                slices[partition][""] = table

    def _write_files(
        self, index: int, plan: PartWritePlan, slices: Slices, segments: dict[str, Segment]
    ) -> None:
        writer = self.file_writer
        write = writer.write_stored_rows if plan.copied_segments else writer.write_rows
        total = sum(segment.row_count for segment in segments.values())
        empty_segments = [segments[k] for k in plan.range_ids if not segments[k].row_count]
        for partition, tables in slices.items():
            range_ids = [range_id for range_id in plan.range_ids if range_id in tables]
            rows = pa.concat_tables([tables[key] for key in range_ids] or tables.values())
            in_file = [segments[key]._replace(row_count=len(tables[key])) for key in range_ids]
            metadata = PartMetadata(
                plan.version, index, writer.schema_id, len(rows), total, in_file + empty_segments
            )
            write(partition, rows, metadata)


def _verify_input(pending: PendingRange) -> str | None:
    """Check that a file whose rows have been read is unchanged. Return its digest once."""
    file = pending.file
    if file and pending.is_first:
        return compute_digest(file.location, file.fingerprint)
    if file and file.location.is_local:
        check_unchanged(file.location, file.fingerprint)
    return None


def _count_unsupported_languages(scores: Scores, rows: slice) -> dict[str, int]:
    """A model with a language column rejects such rows instead, which the error counts show."""
    if scores.has_language_column or scores.language_ids is None or scores.is_unsupported is None:
        return {}
    language_ids, is_unsupported = scores.language_ids[rows], scores.is_unsupported[rows]
    selected = replace(scores, language_ids=language_ids, is_unsupported=is_unsupported)
    return selected.count_unsupported_languages()
