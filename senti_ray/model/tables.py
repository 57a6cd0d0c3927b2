"""Adding the score columns to a caller's table."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.readers.memory_tables import as_table, is_dataset, is_frame
from senti_ray.schema.labels import Label
from senti_ray.schema.scores import Scores, append_score_columns, build_score_columns, input_names


def convert_to_arrow(rows: Any) -> pa.Table:
    """Return `rows` as an Arrow table. Raise `InputError` for a Ray Dataset."""
    if is_dataset(rows):
        raise InputError("For a Ray Dataset, call senti_ray.score(model, dataset).")
    return as_table(rows)


def append_scores(
    rows: Any, table: pa.Table, scores: Scores, labels: Sequence[Label], model_id: str
) -> Any:
    """Return `rows`, of which `table` is the Arrow form, with the score columns.

    A DataFrame or a RecordBatch keeps its type. Any other input becomes an Arrow table.
    """
    if is_frame(rows):
        return _append_to_frame(rows, build_score_columns(scores, labels, model_id))
    table = append_score_columns(table, scores, labels, model_id, None)
    if isinstance(rows, pa.RecordBatch):
        columns = [column.combine_chunks() for column in table.columns]
        return pa.record_batch(columns, schema=table.schema)
    return table


def _append_to_frame(frame: Any, added: dict[str, pa.Array]) -> Any:
    """The frame's own columns and index are not converted to Arrow and back."""
    names = list(map(str, frame.columns))
    new_names = dict(zip(names, input_names(names, added), strict=True))
    frame = frame.rename(columns={old: new for old, new in new_names.items() if old != new})
    return frame.assign(**{name: column.to_pandas().array for name, column in added.items()})
