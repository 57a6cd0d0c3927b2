"""Loading a model from any value that a MODEL argument accepts."""

import os
from dataclasses import replace
from functools import partial

from senti_ray.engines.factory import EngineName
from senti_ray.integrations.registry import is_alias_uri, is_registry_uri
from senti_ray.model import calibrated, persistence
from senti_ray.model.predictor import Predictor
from senti_ray.model.trained import Model
from senti_ray.model.transformer import is_transformer, load_transformer
from senti_ray.model.version_cache import load_registered_model
from senti_ray.progress import SILENT, Progress
from senti_ray.storage.display_names import format_argument
from senti_ray.storage.location import Location, PathLike


def load(
    path: PathLike | Location, engine: EngineName | None = None, threads: int | None = None
) -> Predictor:
    """Load a model, without starting Ray.

    Args:
        path: `base`, a model or run directory, a `models:/` URI, or a Hugging Face classifier.
        engine: The inference engine. The default is the fastest that runs on a CPU.
        threads: The maximum for one call of the model. The default is all that are available.

    Raises:
        InputError: The model is missing, corrupt or unsupported.
        RetryableError: MLflow is unavailable.
    """
    model: Predictor
    if is_registry_uri(path):
        model = load_registered_model(str(path), engine=engine)
    elif not isinstance(path, Location) and is_transformer(name := os.fspath(path)):
        model = load_transformer(name, engine)
    elif calibrated.is_calibrated_reference(path):
        model = calibrated.load_calibrated_reference(path, partial(load_transformer, engine=engine))
    else:
        model = persistence.load(path, engine)
    return replace(model, threads=threads)


def load_trained(name: str, model_id: str | None = None, tracking_uri: str | None = None) -> Model:
    """Load a senti-ray model. If `name` is a registry URI, prefer the version with `model_id`."""
    if is_registry_uri(name):
        return load_registered_model(name, model_id, tracking_uri)
    return persistence.load(name)


def resolve_predictor(
    model: Predictor | PathLike,
    job_model_id: str | None = None,
    progress: Progress = SILENT,
    tracking_uri: str | None = None,
) -> Predictor:
    """Return `model` if it is a Predictor, and otherwise load it.

    `job_model_id` is the id of the model that a resumed job started with. The job keeps that
    version even if the alias has moved.
    """
    if isinstance(model, Predictor):
        return model
    if not is_registry_uri(model):
        return load(model)
    pinned_model_id = job_model_id if is_alias_uri(model) else None
    predictor = load_registered_model(str(model), pinned_model_id, tracking_uri)
    verb = "was, when this job began," if predictor.id == job_model_id else "is"
    progress.note(f"{model} {verb} model {predictor.id}.")
    return predictor


def format_model_argument(model: object) -> str:
    """Return a MODEL argument as typed. A loaded model is named by its directory or description."""
    if isinstance(model, Model) and model.folder:
        return str(model.folder)
    return model.description if isinstance(model, Predictor) else format_argument(model)
