"""A bulk scoring job: list the input, read its metadata, plan, write the parts, and commit."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import pyarrow as pa

from senti_ray.engines.factory import EngineName
from senti_ray.errors import CorruptFileError, InputError, Message, Parameter
from senti_ray.execution.executor import Mapper
from senti_ray.execution.placement import Placement
from senti_ray.model.predictor import Predictor
from senti_ray.model.scoring import Scoring
from senti_ray.progress import Progress
from senti_ray.readers.input_metadata import (
    InputMetadata,
    estimate_input_metadata,
    read_input_metadata,
    restore_shards,
)
from senti_ray.readers.listing import (
    InputItem,
    Inputs,
    PlainFile,
    TableDataFile,
    check_listing_unchanged,
    get_root_directories,
    get_snapshots,
    list_inputs,
)
from senti_ray.readers.mounts import find_mounts
from senti_ray.readers.review_directories import remove_sidecar_files
from senti_ray.readers.shard_reader import SchemaMismatchError, ShardReader
from senti_ray.readers.shards import Shard, get_shard_bytes
from senti_ray.readers.source import Columns, describe_skipped_input
from senti_ray.schema.fields import find_field
from senti_ray.schema.options import InputOptions
from senti_ray.storage.fingerprints import check_unchanged
from senti_ray.storage.location import Location, PathLike
from senti_ray.writers.changes import InputChanges, check_overwrite, detect_changes
from senti_ray.writers.config import reconcile_config
from senti_ray.writers.factory import create_writer
from senti_ray.writers.fence import Fence, StaleStateError
from senti_ray.writers.manifest import (
    OVERWRITE_ADVICE,
    Manifest,
    ModelInfo,
    OnModelChange,
    Removed,
    ScoringConfig,
    TableEntry,
)
from senti_ray.writers.output_columns import resolve_output_schema
from senti_ray.writers.part_writer import PartWriter
from senti_ray.writers.partitions import PartitionScanner, check_partition_count
from senti_ray.writers.planner import Plan, Target, plan_update
from senti_ray.writers.protocol import Writer
from senti_ray.writers.state import OutputState, compute_counts, load_state, select_final_files

MAX_STALE_STATE_RETRIES = 4


class _CorruptInputMarkedError(Exception):
    """An input file proved corrupt during scoring. The next plan withdraws it."""


@dataclass
class ScoringJob:
    model: Predictor
    model_info: ModelInfo
    inputs: Inputs
    output: PathLike | Location
    config: ScoringConfig
    options: InputOptions
    placement: Placement
    progress: Progress
    removed: Removed | None
    on_model_change: OnModelChange | None
    overwrite: bool
    superseded_model_ids: Container[str]  # an output of one of these continues with no choice

    scored_row_count: int = 0
    fence: Fence | None = None  # set once the job has begun to write
    opens_every_file: bool = False
    stale_state_count: int = 0

    def run(self, writer: Writer) -> dict[str, Any]:
        """Update the output of `writer`, planning again when what a plan assumed proves false."""
        while True:
            try:
                return self._update_output(writer)
            except _CorruptInputMarkedError:
                pass
            except SchemaMismatchError:
                if self.opens_every_file:
                    raise
                self.opens_every_file = True
            except StaleStateError:
                self.stale_state_count += 1
                if self.stale_state_count > MAX_STALE_STATE_RETRIES:
                    raise
            if self.fence:  # a job that has been superseded must not plan again
                self.fence.check()
            writer, _ = create_writer(self.output, self.config.format)

    def _update_output(self, writer: Writer) -> dict[str, Any]:
        files = remove_sidecar_files(list_inputs(self.inputs, writer.location))
        state = self._load_state(writer, files)
        changes, metadata, target = self._read_input_metadata(state, files)
        plan = plan_update(state, changes, metadata, target)
        self._report_plan(plan, metadata)
        self._write_parts(writer, state, plan, metadata, files)
        return self._commit(writer, state, plan, metadata, files)

    def _load_state(self, writer: Writer, files: list[InputItem]) -> OutputState:
        state = load_state(writer, self.model_info, self.overwrite, self.stale_state_count > 0)
        if self.overwrite and not self.fence:
            check_overwrite(state, files, self.removed)
            return OutputState(state.name, state.table_version)
        return state

    def _read_input_metadata(
        self, state: OutputState, files: list[InputItem]
    ) -> tuple[InputChanges, InputMetadata, Target]:
        """Find the files that differ, open them, and resolve the output's options and schema."""
        stored, config, options = state.manifest, self.config, self._get_options(state.manifest)
        removed, on_model_change = self.removed, self.on_model_change
        if stored:
            removed = removed or stored.removed
            on_model_change = on_model_change or stored.on_model_change
            config = self._reconcile_config(state.name, stored, on_model_change)
        roots = get_root_directories(self.inputs)
        changes = detect_changes(state, files, roots, self.removed, not options.max_bad_files)
        read_metadata = read_input_metadata if self.opens_every_file else estimate_input_metadata
        metadata = read_metadata(changes.new_files, options, changes.bad_files)
        sampled = read_input_metadata(self._select_schema_samples(state, changes), options)
        schema_metadata = metadata._replace(readable=sampled.readable | metadata.readable)
        output_schema = resolve_output_schema(
            state,
            changes,
            schema_metadata,
            config,
            self.model_info,
            options,
            rescores=on_model_change == "rescore",
        )
        tables = {
            name: TableEntry(snapshot.version, snapshot.get_column_identities())
            for name, snapshot in get_snapshots(files).items()
        }
        mounts, shard_bytes = find_mounts(files), get_shard_bytes(options)
        target = Target(
            config, output_schema, removed, on_model_change, tables, mounts, shard_bytes
        )
        return changes, metadata, target

    def _get_options(self, manifest: Manifest | None) -> InputOptions:
        """New files are read like the earlier ones, unless a new model names its text columns."""
        if not manifest or (manifest.config.model != self.model.id and self.model.text_columns):
            return self.options
        return replace(self.options, trained_on=manifest.output_schema.columns.text)

    def _reconcile_config(
        self, output_name: str, stored: Manifest, on_model_change: OnModelChange | None
    ) -> ScoringConfig:
        if not on_model_change and stored.config.model in self.superseded_model_ids:
            on_model_change = "keep"
            template = (
                "{} was scored with the base of an earlier release. Those rows keep their scores, "
                "and new rows get today's base, as with {}. {} would score them again."
            )
            choices = (Parameter("on_model_change", choice) for choice in ("keep", "rescore"))
            self.progress.note(Message(template, output_name, *choices))
        engines = self.placement.engines
        return reconcile_config(self.config, stored.config, engines, on_model_change, output_name)

    def _select_schema_samples(self, state: OutputState, changes: InputChanges) -> list[InputItem]:
        """Return the unchanged files that may have columns which the stored schema lacks."""
        if not (stored := state.manifest):
            return []
        has_other_text = self.model.text_columns not in ((), stored.output_schema.columns.text)
        needs_text_sample = has_other_text and stored.config.model != self.model.id
        samples: dict[object, InputItem] = {}
        for input_id, file in changes.unchanged_files.items():
            if segments := state.input_segments.get(input_id):
                if self.opens_every_file and not all(segments):
                    samples[input_id] = file
                elif isinstance(file, TableDataFile):
                    samples[file.log_entry.snapshot] = file
                elif needs_text_sample:
                    samples[None] = file
        return list(samples.values())

    def _report_plan(self, plan: Plan, metadata: InputMetadata) -> None:
        opened_files = (file for file, _ in metadata.readable.values())
        notes = describe_skipped_input(opened_files, metadata.bad_files)
        for note in str(plan.manifest.output_schema.columns), *notes, *plan.notes:
            self.progress.note(note)

    def _write_parts(
        self,
        writer: Writer,
        state: OutputState,
        plan: Plan,
        metadata: InputMetadata,
        files: list[InputItem],
    ) -> None:
        manifest, options = plan.manifest, self._get_options(plan.manifest)
        columns, file_writer = manifest.output_schema.columns, writer.prepare(manifest)
        shards = restore_shards(plan.pending_ranges, metadata, options)
        _check_text_columns(shards, columns)
        reader = ShardReader(columns, options, keeps_all=manifest.config.keep is None)
        sink = PartWriter(file_writer, self.model_info, columns.kept, plan.part_plans)
        model = replace(self.model, engine=cast(EngineName, manifest.config.engine))
        directory = writer.work_directory
        with self.placement.ready(model, shards, directory.location, self.progress) as placed:
            mapper, model = placed
            _check_partitions(mapper, shards, columns, options)
            writer.begin(manifest, state.parts.files, has_work=bool(shards))
            self.fence = file_writer.fence
            try:
                self._score_shards(mapper, Scoring(reader, model, sink), shards)
            except CorruptFileError as error:
                file = next(file for file in files if file.name == error.file)
                if isinstance(file, PlainFile):  # a file that was rewritten is not corrupt
                    check_unchanged(file.location, file.fingerprint)
                if isinstance(file, PlainFile) or options.max_bad_files:
                    directory.mark_corrupt_input(file.fingerprint, str(error))
                if not options.max_bad_files:
                    raise
                raise _CorruptInputMarkedError from error

    def _score_shards(self, mapper: Mapper, scoring: Scoring[Any], shards: list[Shard]) -> None:
        planned_counts = {shard.number: shard.rows for shard in shards}
        done_count, total_count = 0, sum(planned_counts.values())
        if total_count:
            self.progress.advance("Scoring", done_count, total_count)
        for shard_index, row_count in mapper.map(scoring, shards):
            self.scored_row_count += row_count
            done_count += planned_counts[shard_index]
            if total_count:
                self.progress.advance("Scoring", done_count, total_count)

    def _commit(
        self,
        writer: Writer,
        state: OutputState,
        plan: Plan,
        metadata: InputMetadata,
        files: list[InputItem],
    ) -> dict[str, Any]:
        manifest = plan.manifest
        check_listing_unchanged(self.inputs, writer.location, files)
        parts = state.parts if manifest is state.manifest and not plan.part_plans else None
        parts = parts or writer.read_parts(manifest, verified_paths=())
        final_files = select_final_files(parts.files, manifest, str(writer))
        counts = compute_counts(manifest, final_files, self.model_info, metadata.bad_files)
        writer.commit(manifest, final_files, counts)
        text_columns = list(manifest.output_schema.columns.text)
        return {**counts, "output": str(writer), "text_columns": text_columns}


def _check_text_columns(shards: Sequence[Shard], columns: Columns) -> None:
    for file in {file for shard in shards for file, _ in shard.spans if file.read}:
        if not all(find_field(file.schema, name) for name in columns.text):
            template = "{} has no column {!r}, which the output is scored from. {}"
            raise InputError(
                Message(template, file.location, " + ".join(columns.text), OVERWRITE_ADVICE)
            )


def _check_partitions(
    mapper: Mapper, shards: Sequence[Shard], columns: Columns, options: InputOptions
) -> None:
    """Read the partition columns of the rows to be scored, before anything is written."""
    if keys := columns.partitions:
        schema = pa.schema(map(columns.schema.field, keys))
        scanner = PartitionScanner(ShardReader(Columns(schema, text=()), options))
        with suppress(CorruptFileError):  # scoring meets that file too, and marks it
            check_partition_count(keys, mapper.map(scanner, shards))
