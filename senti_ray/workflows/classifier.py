"""Training and predicting as a scikit-learn estimator."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from senti_ray.errors import InputError
from senti_ray.execution.cluster import Device
from senti_ray.model import persistence
from senti_ray.model.texts import Texts, iterate_text_batches
from senti_ray.readers.memory_tables import as_table
from senti_ray.readers.table_texts import extract_texts
from senti_ray.schema.labels import get_label_key
from senti_ray.schema.options import InputOptions, parse_names
from senti_ray.storage.location import PathLike
from senti_ray.workflows.train import train


class Classifier(ClassifierMixin, BaseEstimator):
    """`X` is a list or a column of texts, or a table. The parameters are those of `train`.

    Once fitted, `model_` is the model, and `metrics_` is what `train` returned.
    """

    def __init__(
        self,
        *,
        from_model: PathLike | None = None,
        preset: str | None = None,
        config: PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
        text_column: str | Sequence[str] | None = None,
        workers: int | None = None,
        device: Device = "auto",
        address: str | None = None,
    ) -> None:
        self.from_model = from_model
        self.preset = preset
        self.config = config
        self.settings = settings
        self.text_column = text_column
        self.workers = workers
        self.device = device
        self.address = address

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the texts `X`. Raise `InputError` if a label in `y` is missing."""
        check_consistent_length(X, y)
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any():
            raise InputError("y has missing values. Leave those rows out.")
        check_classification_targets(y)
        classes, class_indices = np.unique(y, return_inverse=True)
        label_names = _get_label_names(classes)
        texts = pa.chunked_array(
            b.cast(pa.large_binary()) for b in iterate_text_batches(self._extract_texts(X))
        )
        rows = pa.table({"text": texts, "label": class_indices})
        options = self.get_params() | {
            "text_column": None,
            "label_map": dict(enumerate(label_names)),
        }
        with tempfile.TemporaryDirectory() as run:
            metrics = train(rows, run, **options)
            model = replace(persistence.load(run), folder=None)
        model_keys = list(map(get_label_key, model.labels))
        if missing_labels := [
            name for name in label_names if get_label_key(name) not in model_keys
        ]:
            raise InputError(f"No row of the class {missing_labels[0]!r} has any text.")
        self.classes_, self.model_ = classes, model
        self.metrics_ = {key: value for key, value in metrics.items() if key != "model"}
        self._label_indices = np.array(
            [model_keys.index(get_label_key(name)) for name in label_names]
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return float32 [texts, classes_].

        scikit-learn does not accept NaN, so a text that is blank or in an unsupported language
        gets the class priors. `model_.score` gives such a row's error.
        """
        return self._predict_model_probabilities(X)[:, self._label_indices]

    def predict(self, X: Any) -> np.ndarray:
        """Return a value of `classes_` for each text."""
        probabilities = self._predict_model_probabilities(X)
        return self.classes_[self._label_indices.argsort()[self.model_.predicted(probabilities)]]

    def _predict_model_probabilities(self, X: Any) -> np.ndarray:
        """Return the probabilities in the order of the model's labels."""
        check_is_fitted(self)
        probabilities = self.model_.predict_proba(self._extract_texts(X))
        class_counts = np.array(self.metrics_["classes"], np.float32)
        return np.where(np.isnan(probabilities), class_counts / class_counts.sum(), probabilities)

    def _extract_texts(self, X: Any) -> Texts:
        if len(getattr(X, "shape", [0])) == 1:
            return X
        table = as_table(pd.DataFrame(X) if isinstance(X, np.ndarray) else X)
        text_columns = parse_names(self.text_column)
        if not text_columns and table.num_columns == 1:
            text_columns = tuple(table.column_names)
        return extract_texts(table, InputOptions(text_columns), by_name=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags


def _get_label_names(classes: np.ndarray) -> list[str]:
    """Return the classes as strings, or their indices if two would normalize to one label."""
    keys = set(map(get_label_key, classes)) - {""}
    return list(map(str, classes if len(keys) == len(classes) else range(len(classes))))
