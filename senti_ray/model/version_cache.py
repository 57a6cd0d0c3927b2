"""The local cache of registered models.

Entries are keyed by name and model id, so a caller that has the id, such as a resumed job or a
replica, sends no request to MLflow.
"""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from senti_ray.engines.factory import EngineName
from senti_ray.errors import InputError
from senti_ray.integrations import registry
from senti_ray.model import persistence
from senti_ray.model.trained import Model
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import hash_json

MODEL_PATH_IN_VERSION = "data/model"


def load_registered_model(
    uri: str,
    model_id: str | None = None,
    tracking_uri: str | None = None,
    engine: EngineName | None = None,
) -> Model:
    """Load the version that `uri` resolves to, downloading it unless it is cached.

    If a version of the same name holds `model_id`, load that one, wherever an alias points now.
    Raise InputError if the version is missing or corrupt, and RetryableError during an outage.
    """
    name = registry.parse_uri(uri)["name"]
    version = None
    if model_id:
        if model := _load_cached_model(name, model_id, engine):
            return model
        version = registry.find_version_by_model_id(name, model_id, tracking_uri)
    version = version or registry.find_version(uri, tracking_uri)
    cached_model = _load_cached_model(name, version.model_id, engine)
    return cached_model or _download_model(version, tracking_uri, engine)


def _get_cache_path(name: str, model_id: str) -> Path:
    cache_root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return cache_root / "senti-ray/models" / hash_json([name, model_id])


def _load_cached_model(name: str, model_id: str, engine: EngineName | None) -> Model | None:
    location = Location.from_uri(_get_cache_path(name, model_id))
    if not location.exists():
        return None
    try:
        model = persistence.load(location)
    except InputError:  # the entry is corrupt, so it is downloaded again
        location.delete()
        return None
    return replace(model, engine=engine or model.engine)


def _download_model(
    version: registry.ModelVersion, tracking_uri: str | None, engine: EngineName | None
) -> Model:
    cache_path = _get_cache_path(version.name, version.model_id)
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_path.parent) as staging_directory:
        version_path = registry.download_version(version, Path(staging_directory), tracking_uri)
        model_path = version_path / MODEL_PATH_IN_VERSION
        try:
            model = persistence.load(model_path)
        except InputError as error:
            raise InputError(str(error).replace(str(model_path), version.uri)) from None
        if model.id != version.model_id:
            raise InputError(
                f"{version.uri} holds model {model.id}, but was registered as {version.model_id}."
            )
        with suppress(OSError):  # a concurrent process has cached the same model
            model_path.rename(cache_path)
    return replace(model, folder=Location.from_uri(cache_path), engine=engine or model.engine)
