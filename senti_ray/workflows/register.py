"""`senti-ray register`: store a model in MLflow's registry, and point an alias to it."""

import re
import tempfile
from pathlib import Path
from typing import Any

from senti_ray.errors import InputError, Message
from senti_ray.integrations import registry
from senti_ray.model.loading import resolve_predictor
from senti_ray.model.predictor import Predictor
from senti_ray.model.pyfunc import save_pyfunc
from senti_ray.model.trained import Model
from senti_ray.progress import SILENT, Progress
from senti_ray.storage.location import PathLike

ALIAS_PATTERN = re.compile(r"(?!latest$|v[0-9]+$)[\w-]{1,255}", re.IGNORECASE)  # MLflow's rule


def register(
    model: Predictor | PathLike,
    name: str,
    *,
    alias: str | None = None,
    mlflow: str | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Upload a model as the next version of `name`, unless a version already holds it.

    Args:
        model: A loaded model, or any name that `load` accepts except a Hugging Face classifier.
        name: The registered model. In Unity Catalog, `CATALOG.SCHEMA.MODEL`.
        alias: An alias to point to the version.
        mlflow: The tracking URI. The default is MLFLOW_TRACKING_URI.
        progress: Receives status messages.

    Returns:
        `model_id`, `name`, `version`, `uri`, `alias`, whether the version is `new`, and the
        alias's `previous` version number.

    Raises:
        InputError: An argument is invalid, or MLflow rejected a request.
        RetryableError: MLflow or its artifact store is unavailable.
    """
    if not registry.NAME_PATTERN.fullmatch(name):
        raise InputError(f"The name must be non-empty and have none of / @ : ? #; got {name!r}.")
    if alias is not None and not ALIAS_PATTERN.fullmatch(alias):
        raise InputError(
            Message(
                "{alias} must be letters, digits, _ and -, other than `latest` or a version such "
                "as `v2`; got {!r}.",
                alias,
            )
        )
    model = resolve_predictor(model, tracking_uri=mlflow)
    if not isinstance(model, Model):
        raise InputError("A Hugging Face model cannot be registered. Distill it.")

    registry.ensure_registered_model(name, mlflow)
    existing_version = registry.find_version_by_model_id(name, model.id, mlflow)
    version = existing_version or _upload_model(model, name, mlflow, progress)
    previous_number = registry.set_alias(version, alias, mlflow) if alias else None
    return {
        "model_id": model.id,
        "name": name,
        "version": version.number,
        "uri": version.uri,
        "new": not existing_version,
        "alias": alias,
        "previous": previous_number,
    }


def _upload_model(
    model: Model, name: str, tracking_uri: str | None, progress: Progress
) -> registry.ModelVersion:
    progress.note(f"Uploading model {model.id}.")
    with tempfile.TemporaryDirectory() as staging_directory:
        directory = Path(staging_directory, "model")
        save_pyfunc(model, directory, declare_inputs=registry.requires_input_schema(tracking_uri))
        description = _describe_model(model)
        return registry.create_version(name, model.id, directory, description, tracking_uri)


def _describe_model(model: Model) -> str:
    description = f"{model.description}, with the labels {', '.join(map(str, model.labels))}."
    if metrics := model.training.get("validation"):
        accuracy, row_count = metrics["accuracy"], metrics["rows"]
        description += f" Accuracy {accuracy:.2%} on {row_count:,} validation rows."
    return description
