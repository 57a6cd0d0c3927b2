"""MLflow's model registry: `models:/NAME@ALIAS`, `models:/NAME/3` and `models:/NAME/latest`.

Unity Catalog differs from MLflow's own registry in these ways:

- A name has three levels, and names and aliases are case-insensitive.
- A search filters only by name, and its results have no tags.
- There is no alias `latest`.
- It stores its own copy of a version's files, and lists the version while they are uploaded.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from senti_ray.errors import InputError
from senti_ray.integrations.experiments import get_or_create_experiment
from senti_ray.integrations.mlflow_client import (
    MODEL_ID_TAG,
    get_uri_scheme,
    import_mlflow,
    is_rejected_request,
    open_client,
)

URI_PREFIX = "models:/"
NAME_PATTERN = re.compile(r"[^/@:?#]+")
UNITY_CATALOG_NAME_PATTERN = re.compile(r"[^.\s']+\.[^.\s']+\.[^.\s']+")
URI_PATTERN = re.compile(
    rf"{URI_PREFIX}(?P<name>{NAME_PATTERN.pattern})"
    r"(@(?P<alias>[\w-]+)|/(?P<number>[0-9]+)|/latest)"
)
MODEL_ID_PATTERN = re.compile("[0-9a-f]{16}")
LATEST_ALIAS = "latest"
SEARCH_PAGE_SIZE = 1000


@dataclass(frozen=True)
class ModelVersion:
    """A version of a registered model, and the id of the senti-ray model in it."""

    name: str
    number: int
    model_id: str

    @property
    def uri(self) -> str:
        return f"{URI_PREFIX}{self.name}/{self.number}"


def is_registry_uri(name: object) -> bool:
    """Return whether `name` starts with `models:/`."""
    return isinstance(name, str | os.PathLike) and os.fspath(name).startswith(URI_PREFIX)


def is_alias_uri(name: object) -> bool:
    """Return whether `name` is a registry URI with an alias or `latest`, and no version number."""
    return is_registry_uri(name) and not parse_uri(str(name))["number"]


def can_resolve_to(name: str, version_uri: str) -> bool:
    """Return whether `name` is an alias of the registered model that `version_uri` belongs to."""
    if not (is_alias_uri(name) and is_registry_uri(version_uri)):
        return False
    return parse_uri(name)["name"] == parse_uri(version_uri)["name"]


def parse_uri(uri: str) -> re.Match[str]:
    """Return the groups `name`, `alias` and `number`. Raise InputError if `uri` is malformed."""
    if not (match := URI_PATTERN.fullmatch(uri)):
        raise InputError(f"{uri} must look like models:/NAME@ALIAS or models:/NAME/VERSION.")
    return match


def find_version(uri: str, tracking_uri: str | None = None) -> ModelVersion:
    """Return the version that `uri` resolves to now.

    Raise InputError if there is none or senti-ray did not register it, and RetryableError if
    MLflow is unavailable.
    """
    name, alias, number = parse_uri(uri).group("name", "alias", "number")
    alias = alias or LATEST_ALIAS
    with open_client(tracking_uri) as client:
        _validate_name(client, name)
        if not number and alias.lower() == LATEST_ALIAS and _is_databricks_registry(client):
            number = max(_list_version_numbers(client, name), default=None)
            if number is None:
                raise InputError(f"The registered model {name} has no versions.")
        if number:
            entity = client.get_model_version(name, str(number))
        else:
            entity = client.get_model_version_by_alias(name, alias)
    version = ModelVersion(name, int(entity.version), entity.tags.get(MODEL_ID_TAG, ""))
    if not MODEL_ID_PATTERN.fullmatch(version.model_id):
        raise InputError(f"{version.uri} was not stored by `senti-ray register`.")
    return version


def find_version_by_model_id(
    name: str, model_id: str, tracking_uri: str | None = None
) -> ModelVersion | None:
    """Return the version of the registered model `name` that holds `model_id`, or None."""
    if not MODEL_ID_PATTERN.fullmatch(model_id):
        return None
    with open_client(tracking_uri) as client:
        _validate_name(client, name)
        if _is_databricks_registry(client):
            numbers = sorted(_list_version_numbers(client, name), reverse=True)
            entities = (client.get_model_version(name, str(number)) for number in numbers)
        else:
            search_results = _search_versions(client, f"tags.{MODEL_ID_TAG} = '{model_id}'")
            entities = (entity for entity in search_results if entity.name == name)
        for entity in entities:
            if entity.tags.get(MODEL_ID_TAG) == model_id:
                return ModelVersion(name, int(entity.version), model_id)
    return None


def download_version(version: ModelVersion, directory: Path, tracking_uri: str | None) -> Path:
    """Download `version` into `directory`, and return the directory that holds its MLmodel file."""
    with open_client(tracking_uri) as client:
        if _is_databricks_registry(client):
            source = version.uri  # MLflow then requests temporary credentials for the storage
        else:
            # For a `models:/` URI, MLflow would ignore `tracking_uri`.
            source = client.get_model_version_download_uri(version.name, str(version.number))
        path = import_mlflow().artifacts.download_artifacts(
            source,
            dst_path=str(directory),
            tracking_uri=tracking_uri,
            registry_uri=_get_registry_uri(client),
        )
    return Path(path)


def ensure_registered_model(name: str, tracking_uri: str | None) -> None:
    """Create the registered model `name` unless it exists."""
    with open_client(tracking_uri) as client:
        _validate_name(client, name)
        try:
            client.create_registered_model(name)
        except Exception as error:
            # A user may be permitted to add versions, but not to create models.
            if not (is_rejected_request(error) and _has_registered_model(client, name)):
                raise


def create_version(
    name: str, model_id: str, directory: Path, description: str, tracking_uri: str | None
) -> ModelVersion:
    """Upload the MLflow model in `directory` as the next version of `name`."""
    tags = {MODEL_ID_TAG: model_id}
    with open_client(tracking_uri) as client:
        if _is_unity_catalog(client):
            source, run_id = str(directory), None
        else:
            # The files are uploaded first, so that a version is never visible without them.
            experiment_id = get_or_create_experiment(client, name)
            run = client.create_run(experiment_id, tags=tags, run_name=model_id).info
            client.log_artifacts(run.run_id, directory, "model")
            client.set_terminated(run.run_id)
            source, run_id = f"{run.artifact_uri}/model", run.run_id
        entity = client.create_model_version(name, source, run_id, tags, description=description)
    return ModelVersion(name, int(entity.version), model_id)


def set_alias(version: ModelVersion, alias: str, tracking_uri: str | None) -> int | None:
    """Point `alias` to `version`. Return the number of its previous version, or None."""
    with open_client(tracking_uri) as client:
        normalize = str.lower if _is_unity_catalog(client) else str
        aliases = client.get_registered_model(version.name).aliases
        client.set_registered_model_alias(version.name, alias, str(version.number))
    numbers_by_alias = {normalize(key): int(number) for key, number in aliases.items()}
    return numbers_by_alias.get(normalize(alias))


def requires_input_schema(tracking_uri: str | None) -> bool:
    """Return whether the registry accepts only models whose signature declares its inputs."""
    with open_client(tracking_uri) as client:
        return _is_unity_catalog(client)


def _has_registered_model(client: Any, name: str) -> bool:
    try:
        client.get_registered_model(name)
    except Exception as error:
        if is_rejected_request(error):
            return False
        raise
    return True


def _validate_name(client: Any, name: str) -> None:
    if _is_unity_catalog(client) and not UNITY_CATALOG_NAME_PATTERN.fullmatch(name):
        raise InputError(
            "A name in Unity Catalog must be CATALOG.SCHEMA.MODEL, with no spaces or quotes; "
            f"got {name!r}."
        )


def _list_version_numbers(client: Any, name: str) -> list[int]:
    """Return the numbers of the versions whose files have been uploaded completely."""
    entities = _search_versions(client, f"name = '{name}'")
    return [int(entity.version) for entity in entities if entity.status == "READY"]


def _search_versions(client: Any, filter_string: str) -> Iterator[Any]:
    page_token = None
    while True:
        page = client.search_model_versions(filter_string, SEARCH_PAGE_SIZE, page_token=page_token)
        yield from page
        if not (page_token := page.token):
            return


def _get_registry_uri(client: Any) -> str:
    # MlflowClient resolves this from the tracking URI and the environment, and has no accessor.
    return client._registry_uri


def _is_unity_catalog(client: Any) -> bool:
    return get_uri_scheme(_get_registry_uri(client)) == "databricks-uc"


def _is_databricks_registry(client: Any) -> bool:
    """Return True for Unity Catalog and for the older workspace registry."""
    return get_uri_scheme(_get_registry_uri(client)) in ("databricks-uc", "databricks")
