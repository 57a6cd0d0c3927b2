"""Bulk scoring."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import pyarrow as pa

from senti_ray.engines.factory import EngineName
from senti_ray.errors import InputError, Message, Parameter
from senti_ray.execution.cluster import Device, check_output_is_persistent
from senti_ray.execution.placement import Placement
from senti_ray.integrations.registry import is_alias_uri
from senti_ray.model.loading import format_model_argument, resolve_predictor
from senti_ray.model.persistence import BASE_DIRECTORY
from senti_ray.model.predictor import Predictor
from senti_ray.model.trained import Model
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.listing import Inputs, materialize_inputs
from senti_ray.readers.memory_tables import is_dataset
from senti_ray.readers.registry import parse_partitions
from senti_ray.schema.options import InputOptions, parse_names
from senti_ray.schema.scores import build_scored_schema
from senti_ray.storage.location import Location, PathLike
from senti_ray.workflows.score_job import ScoringJob
from senti_ray.writers.factory import create_writer
from senti_ray.writers.manifest import ModelInfo, OnModelChange, Removed, ScoringConfig
from senti_ray.writers.part_formats import Format
from senti_ray.writers.protocol import Writer

EARLIER_BASE_IDS = ("846a4d16acd19d4a", "6ec3ae8daf892c25")
# A mean unknown share this far above twice that in validation suggests the wrong column.
UNKNOWN_SHARE_MARGIN = 0.05


def score(
    model: Predictor | PathLike,
    inputs: Inputs,
    output: PathLike | Location | None = None,
    *,
    keep: str | Sequence[str] | None = None,
    format: Format | None = None,
    partition_by: str | Sequence[str] | None = None,
    removed: Removed | None = None,
    on_model_change: OnModelChange | None = None,
    exact_csv: bool = False,
    text_column: str | Sequence[str] | None = None,
    encoding: str | None = None,
    max_bad_files: int = 0,
    workers: int | None = None,
    device: Device = "auto",
    engine: EngineName | None = None,
    overwrite: bool = False,
    address: str | None = None,
    progress: Progress = SILENT,
) -> Any:
    """Bring `output` up to date with `inputs`, scoring only the rows that differ.

    Args:
        model: A loaded model, or anything that `load` takes.
        inputs: Files, directories, globs, URIs, tables, DataFrames or a Ray Dataset.
        output: A directory, a file or a table. Only a Ray Dataset can be scored without one.
        keep: The input columns to pass on. The default is all.
        format: The format of a directory's parts, or of a table.
        partition_by: The columns whose values name Hive-style directories.
        removed: Whether to "keep" or "drop" the scores of files that are gone. It is remembered.
        on_model_change: Whether to "keep" or "rescore" another model's rows. It is remembered.
        exact_csv: Put no apostrophe before CSV text that a spreadsheet would run.
        text_column: The column or columns that hold the review. The default is inferred.
        encoding: The encoding of text files. The default is UTF-8.
        max_bad_files: The number of unreadable files that may be skipped.
        workers: The maximum number of CPUs, or of GPUs if `device` is "cuda".
        device: "auto", "cpu" or "cuda".
        engine: The inference engine. The default depends on the model and the device.
        overwrite: Score everything again, replacing the earlier output.
        address: The Ray cluster to run on.
        progress: Receives notes and progress.

    Returns:
        The counts in `_SUCCESS`, with this call's `rows_this_run` and `seconds`. Without an
        output, a lazy Ray Dataset with the scores.

    Raises:
        InputError: The input, the options or the output must change.
        RetryableError: The job was interrupted, and the same call resumes it.
    """
    start_time = time.monotonic()
    _check_choice("removed", removed, Removed)
    _check_choice("on_model_change", on_model_change, OnModelChange)
    text_columns, kept_columns = (
        parse_names(text_column),
        None if keep is None else parse_names(keep),
    )
    if output is None:
        if format or partition_by or removed or on_model_change or overwrite or address:
            template = (
                "{format}, {partition_by}, {removed}, {on_model_change}, {overwrite} and {address} "
                "need an output."
            )
            raise InputError(Message(template))
        predictor = resolve_predictor(model, None, progress)
        placement = Placement.from_options(predictor, engine, device, address, workers)
        return _score_dataset(predictor, inputs, placement, text_columns, kept_columns)

    writer, output_format = create_writer(output, format)
    predictor = resolve_predictor(
        model, None if overwrite else _get_pinned_id(model, writer), progress
    )
    placement = Placement.from_options(predictor, engine, device, address, workers)
    check_output_is_persistent(writer.location)
    for note in predictor.notes:
        progress.note(note)
    score_schema = build_scored_schema(
        pa.schema([]), predictor.labels, predictor.languages is not None
    )
    is_base = isinstance(predictor, Model) and predictor.folder == BASE_DIRECTORY
    job = ScoringJob(
        model=predictor,
        model_info=ModelInfo(predictor.id, predictor.labels, score_schema, predictor.text_columns),
        inputs=materialize_inputs(inputs),
        output=output,
        config=ScoringConfig(
            model=predictor.id,
            engine=placement.engines[0],
            text_column=text_columns,
            keep=kept_columns,
            encoding=encoding,
            format=output_format,
            exact_csv=exact_csv and output_format == "csv",
            partition_by=parse_names(partition_by),
        ),
        options=InputOptions(
            text_columns,
            encoding=encoding,
            trained_on=predictor.text_columns,
            max_bad_files=max_bad_files,
            shard_size_factor=predictor.shard_size_factor,
            output_partitions=tuple(parse_partitions(f"{writer.location.path}/")),
        ),
        placement=placement,
        progress=progress,
        removed=removed,
        on_model_change=on_model_change,
        overwrite=overwrite,
        superseded_model_ids=set(EARLIER_BASE_IDS) - {predictor.id} if is_base else (),
    )
    result = job.run(writer)
    max_unknown_share = 2 * predictor.training.get("unknown_share", 1) + UNKNOWN_SHARE_MARGIN
    return {
        **result,
        "model": format_model_argument(model),
        "unknown_words_flagged": result["unknown_share"] > max_unknown_share,
        "rows_this_run": job.scored_row_count,
        "seconds": time.monotonic() - start_time,
    }


def _check_choice(name: str, value: str | None, choices: Any) -> None:
    if value not in (None, *get_args(choices)):
        allowed = " or ".join(get_args(choices))
        raise InputError(Message("{} must be {}; got {!r}.", Parameter(name), allowed, value))


def _get_pinned_id(model: Predictor | PathLike, writer: Writer) -> str | None:
    """Return the id of the output's model if `model` is an alias and the output is incomplete."""
    if not is_alias_uri(model) or writer.is_complete():
        return None
    manifest = writer.work_directory.read_manifest()
    return manifest.config.model if manifest else None


def _score_dataset(
    model: Predictor,
    dataset: Any,
    placement: Placement,
    text_columns: tuple[str, ...],
    kept_columns: tuple[str, ...] | None,
) -> Any:
    if not is_dataset(dataset):
        raise InputError(
            "Name an output, or pass a Ray Dataset. For a table in memory, call model.score(table)."
        )
    if placement.device == "cuda":
        raise InputError("A Dataset is scored on CPUs. For GPUs, name an output.")
    from senti_ray.execution.datasets import score_dataset  # imports Ray

    model = replace(model, engine=placement.engines[0])
    return score_dataset(model, dataset, text_columns, kept_columns, placement.workers)
