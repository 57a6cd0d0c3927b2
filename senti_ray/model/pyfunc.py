"""A model as an MLflow `python_function`. Registered versions store this module's import path."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.integrations.mlflow_client import import_mlflow
from senti_ray.model import persistence
from senti_ray.model.texts import iterate_text_batches
from senti_ray.model.trained import Model
from senti_ray.schema.columns import join_text_columns
from senti_ray.schema.labels import are_numbers
from senti_ray.schema.scores import build_score_columns
from senti_ray.storage.location import Location

STRING_DTYPE = pd.StringDtype("pyarrow", np.nan)


class _NullPreservingStringArray(pd.arrays.ArrowStringArray):
    """`spark_udf` casts to numpy.str_, which would turn a null into the string "nan"."""

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if dtype == np.str_:
            return self.to_numpy(object, na_value=None)
        return super().astype(dtype, copy)


@dataclass(frozen=True)
class PyfuncModel:
    """The object that `mlflow.pyfunc.load_model` wraps."""

    model: Model

    @property
    def input_columns(self) -> list[str]:
        return list(self.model.text_columns or ["text"])

    def predict(self, data: Any, params: Any = None) -> pd.DataFrame:
        """Return the score columns, with one row for each review and the index of `data`.

        `data` is a string, a list, array or Series of texts, or a DataFrame, dict or list of
        dicts that has `input_columns`. Raise InputError if a column is missing or is not text.
        """
        text_frame = self._select_text_columns(_convert_to_frame(data))
        arrays = {
            name: _NullPreservingStringArray(column, dtype=STRING_DTYPE)
            if column.type == pa.string()
            else column.to_pandas().array
            for name, column in self.compute_score_columns(text_frame).items()
        }
        return pd.DataFrame(arrays, text_frame.index)

    def compute_score_columns(self, text_frame: pd.DataFrame) -> dict[str, pa.Array]:
        """Return the columns that `score` adds, with each label as a float or a string.

        `spark_udf` fails on a null integer, and converts a null boolean to false.
        """
        texts = pa.table(
            {
                name: pa.chunked_array([*iterate_text_batches(text_frame[name])])
                for name in text_frame
            }
        )
        scores = self.model.scores(join_text_columns(texts, texts.column_names))
        label_type = float if are_numbers(self.model.labels) else str
        labels = [label_type(label) for label in self.model.labels]
        return build_score_columns(scores, labels, self.model.id)

    def _select_text_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        if set(self.input_columns) <= set(frame.columns):
            return frame[self.input_columns]
        # pandas numbers unnamed columns from 0, and `spark_udf` from "0".
        names = list(map(str, frame.columns))
        is_positional = names == list(map(str, range(len(names))))
        if is_positional and len(names) in (1, len(self.input_columns)):
            return frame.set_axis(self.input_columns[: len(names)], axis="columns")
        raise InputError(f"The input must have the columns {self.input_columns}; got {names}.")


def _convert_to_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame(0)
    if isinstance(data, Mapping):
        return pd.DataFrame({name: _convert_to_series(values) for name, values in data.items()})
    series = _convert_to_series(data)
    if len(series) and all(isinstance(item, Mapping | list | tuple) for item in series):
        return pd.DataFrame(series.tolist(), dtype=object)
    return series.to_frame(0)


def _convert_to_series(values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, np.ndarray):
        values = values.tolist()
    return pd.Series(values if pd.api.types.is_list_like(values) else [values], dtype=object)


def _load_pyfunc(path: str) -> PyfuncModel:
    """MLflow calls this by name, with the path of the model directory."""
    return PyfuncModel(persistence.load(path))


def save_pyfunc(model: Model, path: Path, declare_inputs: bool) -> None:
    """Write `model` to `path` as an MLflow model.

    MLflow enforces a declared input schema before it calls `predict`, and so rejects a list, a
    Series and an all-null column. The signature therefore has inputs only if `declare_inputs`.
    """
    mlflow = import_mlflow()
    column_spec, schema = mlflow.types.ColSpec, mlflow.types.Schema
    pyfunc_model = PyfuncModel(model)
    example = pd.DataFrame({name: ["Works well."] for name in pyfunc_model.input_columns})
    outputs = pyfunc_model.compute_score_columns(example)
    signature = mlflow.models.ModelSignature(
        outputs=schema([column_spec(str(column.type), name) for name, column in outputs.items()])
    )
    if declare_inputs:
        signature.inputs = schema([column_spec("string", name) for name in example])
        # This flag of the MLmodel file tells MLflow that the model validates its own input.
        signature._is_signature_from_type_hint = True
    with tempfile.TemporaryDirectory() as staging_directory:
        persistence.copy(model, Location.from_uri(staging_directory) / "model")
        mlflow.pyfunc.save_model(
            path,
            loader_module=__name__,
            data_path=f"{staging_directory}/model",
            signature=signature,
            input_example=example.to_dict("list"),
            # By default MLflow copies the uv project files of the working directory.
            uv_project_path=staging_directory,
            pip_requirements=["senti-ray"],
        )
