"""What an output holds before a job, and its counts after one. Nothing here writes."""

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

from senti_ray.storage.fingerprints import Fingerprint
from senti_ray.storage.location import Location
from senti_ray.writers import migrations
from senti_ray.writers.fence import StaleStateError
from senti_ray.writers.manifest import InputId, Manifest, ModelInfo
from senti_ray.writers.migrations import UNKNOWN_RANGE_ID
from senti_ray.writers.part_metadata import Segment, collect_segments, select_complete_files
from senti_ray.writers.protocol import StoredParts, Writer
from senti_ray.writers.stored_rows import format_labels
from senti_ray.writers.work_directory import PartFiles


@dataclass(frozen=True)
class OutputState:
    name: str  # for messages
    table_version: int | None
    parts: StoredParts = field(default_factory=lambda: StoredParts({}))
    manifest: Manifest | None = None
    corrupt_inputs: Mapping[Fingerprint, str] = field(default_factory=dict)  # with the reasons

    @cached_property
    def segments_by_part(self) -> dict[int, dict[str, Segment]]:
        """The stored rows of each input range, by part index and then by range id."""
        model_id = self.manifest.config.model if self.manifest else ""
        return {i: collect_segments(files, model_id) for i, files in self.parts.files.items()}

    @cached_property
    def input_segments(self) -> dict[InputId, list[Segment | None]]:
        """For each input that has ranges, the stored rows of each range, or None if it has none."""
        segments: dict[InputId, list[Segment | None]] = {}
        for index, part in self.manifest.parts.items() if self.manifest else ():
            for input_range in part.ranges:
                segment = self.segments_by_part.get(index, {}).get(input_range.id)
                segments.setdefault(input_range.input_id, []).append(segment)
        return segments

    def get_unreadable_cause(self, part_index: int) -> str | None:
        """Return why a part may have rows that are in none of its segments, if it may."""
        for file in self.parts.files.get(part_index, ()):
            if not file.metadata:
                return f"{file.location} is corrupt"
            if any(segment.range_id == UNKNOWN_RANGE_ID for segment in file.metadata.segments):
                return f"{file.location} does not record which file each row is from"
        return self.parts.unreadable_cause

    def get_digest(self, input_id: InputId) -> str | None:
        """Return the digest that an input file had when it was scored, if one is stored."""
        segments = filter(None, self.input_segments.get(input_id, ()))
        return next((segment.digest for segment in segments if segment.digest), None)

    def get_corruption_reason(self, fingerprint: Fingerprint) -> str | None:
        """Return why an input could not be decoded. An earlier format's markers have no ctime."""
        if not (reasons := self.corrupt_inputs):
            return None
        return reasons.get(fingerprint) or reasons.get(fingerprint.drop_ctime())

    def list_data_files(self) -> list[Location]:
        """Return the readable files that hold the output's rows."""
        files = chain.from_iterable(self.parts.files.values())
        filled_files = (file for file in files if file.metadata and file.metadata.row_count)
        return list(dict.fromkeys(file.container or file.location for file in filled_files))


def load_state(writer: Writer, model: ModelInfo, overwrite: bool, verify_all: bool) -> OutputState:
    """Read the output's manifest and part metadata, migrating those of earlier formats.

    Args:
        writer: The output.
        model: The job's model.
        overwrite: Accept an output that was edited, or whose manifest is corrupt.
        verify_all: Check the content of every part, and not only of those that were modified.

    Raises:
        InputError: The job may not write to this output.
        StaleStateError: A concurrent job has written a manifest meanwhile.
    """
    directory = writer.work_directory
    try:
        manifest = writer.load_manifest(overwrite)
        corrupt_inputs = directory.read_corrupt_inputs()
        state = OutputState(str(writer), writer.table_version, corrupt_inputs=corrupt_inputs)
        if not manifest:
            return state
        paths: Container[str]
        paths = directory.list_contents().files if verify_all else directory.find_unverified_paths()
        manifest = migrations.add_labels(manifest, model)
        state = replace(state, parts=writer.read_parts(manifest, paths))
        manifest = migrations.add_output_schema(manifest, model, state.list_data_files())
        return replace(state, manifest=manifest)
    finally:
        if directory.list_manifest_names() != directory.manifest_names:
            raise StaleStateError(f"A concurrent job is writing to {writer}. Run again.")


def select_final_files(files: PartFiles, manifest: Manifest, output_name: str) -> PartFiles:
    """Return the files of each part of `manifest`. Raise StaleStateError if one is incomplete."""
    final_files = {
        index: select_complete_files(files.get(index, []), part.version)
        for index, part in manifest.parts.items()
    }
    if missing_count := sum(not part_files for part_files in final_files.values()):
        raise StaleStateError(
            f"{missing_count:,} part(s) are missing from {output_name}. Check that every node "
            "shares that storage, and run the command again."
        )
    return final_files


def compute_counts(
    manifest: Manifest, files: PartFiles, model: ModelInfo, bad_files: dict[str, str]
) -> dict[str, Any]:
    """Return the content of `_SUCCESS`, from the metadata of the parts themselves."""
    label_names = dict(zip(format_labels(model.labels), map(str, model.labels), strict=True))
    labels = Counter(dict.fromkeys(label_names.values(), 0))
    errors, protected_cells, models = Counter[str](), Counter[str](), Counter[str]()
    segments, unknown_share_sum = dict[str, Segment](), 0.0
    for file in chain.from_iterable(files.values()):
        assert file.metadata
        labels.update({label_names.get(k, k): n for k, n in file.metadata.label_counts.items()})
        errors.update(file.metadata.error_counts)
        protected_cells.update(file.metadata.protected_cell_counts)
        unknown_share_sum += file.metadata.unknown_share_sum
        for segment in file.metadata.segments:
            models[segment.model_id] += segment.row_count
            if segment.unsupported_languages:
                segments[segment.range_id] = segment
    languages = sum((Counter(s.unsupported_languages) for s in segments.values()), Counter[str]())
    optional_counts = {
        "protected_cells": dict(protected_cells),
        "unsupported_languages": dict(languages),
        "snapshots": {name: table.snapshot for name, table in manifest.tables.items()},
    }
    return {
        "model_id": manifest.config.model,
        "models": dict(+models),
        "rows": models.total(),
        "scored": labels.total(),
        "set_aside": errors.total(),
        "errors": dict(errors),
        "labels": dict(labels),
        "unknown_share": unknown_share_sum / max(labels.total(), 1),
        "files": len(manifest.inputs),
        "retained_files": sum(entry.status != "listed" for entry in manifest.inputs.values()),
        "bad_files": bad_files,
        "parts": len(files),
        **{key: counts for key, counts in optional_counts.items() if counts},
    }
