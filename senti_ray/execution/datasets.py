"""Scoring as a step of the caller's Ray Dataset."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyarrow as pa
import ray
import ray.data

from senti_ray.errors import InputError, Message
from senti_ray.model.predictor import Predictor
from senti_ray.readers.table_texts import extract_texts, infer_text_columns
from senti_ray.schema.column_inference import SAMPLE_ROWS
from senti_ray.schema.fields import find_spelling
from senti_ray.schema.options import InputOptions
from senti_ray.schema.scores import append_score_columns

MAX_MODELS_PER_WORKER = 4  # One pipeline may score with several models.


def score_dataset(
    model: Predictor,
    dataset: ray.data.Dataset,
    text_columns: tuple[str, ...],
    keep: tuple[str, ...] | None,
    workers: int | None,
) -> ray.data.Dataset:
    """Return a lazy Dataset with the columns `keep` of `dataset`, followed by the scores.

    It uses tasks, which Ray fuses with the read and the write. Actors would hold their CPUs.

    Args:
        model: The model, which each worker fetches once.
        dataset: The rows. Its first rows are computed now if `text_columns` must be inferred.
        text_columns: The columns to score. If empty, they are inferred once for all blocks.
        keep: The input columns to pass on, or None for all.
        workers: The maximum number of concurrent tasks, or None for no limit.

    Raises:
        InputError: A named column is missing, or the text column cannot be inferred.
    """
    options = InputOptions(text_columns, trained_on=model.text_columns)
    empty_table = _get_empty_table(dataset)
    if empty_table is not None:
        _select_kept_columns(empty_table, keep)
    options = InputOptions(_resolve_text_columns(dataset, empty_table, options))
    model_references = [ray.put(model)]  # Ray would dereference an argument that is not nested.
    return dataset.map_batches(
        score_block,
        fn_args=[model_references, options, keep],
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.TaskPoolStrategy(size=workers),
        udf_modifying_row_count=False,
    )


def score_block(
    block: pa.Table,
    model_references: list[Any],
    options: InputOptions,
    keep: tuple[str, ...] | None,
) -> pa.Table:
    """Return the columns `keep` of `block`, with the scores of `options.text_columns`."""
    model = _fetch_model(model_references[0])
    scores = model.scores(extract_texts(block, options, by_name=True), threads=1)
    return append_score_columns(
        _select_kept_columns(block, keep), scores, model.labels, model.id, None
    )


def _get_empty_table(dataset: ray.data.Dataset) -> pa.Table | None:
    """Return a table with the Arrow schema of `dataset`, if that is known without running it."""
    schema = dataset.schema(fetch_if_missing=False)
    if schema and isinstance(schema.base_schema, pa.Schema):
        return schema.base_schema.empty_table()
    return None


def _resolve_text_columns(
    dataset: ray.data.Dataset, empty_table: pa.Table | None, options: InputOptions
) -> tuple[str, ...]:
    """Use the option or the schema if either decides, and otherwise the first `SAMPLE_ROWS`."""
    if options.text_columns:
        return (
            options.text_columns
            if empty_table is None
            else infer_text_columns(empty_table, options)
        )
    if empty_table is not None:
        with suppress(InputError):
            return infer_text_columns(empty_table, options)
    batches = dataset.limit(SAMPLE_ROWS).iter_batches(
        batch_size=SAMPLE_ROWS, batch_format="pyarrow"
    )
    samples = list(batches)
    return infer_text_columns(samples[0], options) if samples else ()


def _select_kept_columns(block: pa.Table, keep: tuple[str, ...] | None) -> pa.Table:
    if keep is None:
        return block
    kept_names = set()
    for name in keep:
        if (column_name := find_spelling(block.column_names, name)) is None:
            raise InputError(Message("The Dataset has no column {!r} ({keep}).", name))
        kept_names.add(column_name)
    return block.select([name for name in block.column_names if name in kept_names])


@lru_cache(maxsize=MAX_MODELS_PER_WORKER)
def _fetch_model(reference: Any) -> Predictor:
    """A worker keeps the model, and therefore its engine, between tasks."""
    return ray.get(reference)
