"""The MLflow experiment that a run is logged to."""

import os
from itertools import count
from typing import Any

from senti_ray.integrations.mlflow_client import get_uri_scheme, is_rejected_request

DATABRICKS_USER_ENDPOINT = "/api/2.0/preview/scim/v2/Me"


def get_or_create_experiment(client: Any, default_name: str) -> str:
    """Return the id of the experiment named by MLFLOW_EXPERIMENT_NAME, or else `default_name`.

    A deleted experiment accepts no runs and still reserves its name, so `NAME-2`, `NAME-3` and so
    on replace it. It is not restored, since that would restore its runs too.
    """
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or default_name
    if get_uri_scheme(client.tracking_uri) == "databricks":
        name = _get_workspace_path(client.tracking_uri, name)
    candidate_name = name
    for suffix in count(2):
        experiment = client.get_experiment_by_name(candidate_name)
        experiment = experiment or _create_experiment(client, candidate_name)
        if experiment.lifecycle_stage == "active":
            break
        candidate_name = f"{name}-{suffix}"
    return experiment.experiment_id


def _create_experiment(client: Any, name: str) -> Any:
    try:
        return client.get_experiment(client.create_experiment(name))
    except Exception as error:
        # A concurrent job may have created it.
        if is_rejected_request(error) and (experiment := client.get_experiment_by_name(name)):
            return experiment
        raise


def _get_workspace_path(tracking_uri: str, name: str) -> str:
    """Return `name` as the absolute workspace path that Databricks requires.

    A relative name goes in the user's home directory, because everyone can read /Shared.
    """
    if name.startswith("/"):
        # Databricks stores /Workspace/X as /X, and finds it only under that name.
        return name.removeprefix("/Workspace") if name.startswith("/Workspace/") else name
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request_safe

    credentials = get_databricks_host_creds(tracking_uri)
    user = http_request_safe(credentials, DATABRICKS_USER_ENDPOINT, "GET").json()
    return f"/Users/{user['userName']}/senti-ray-{name}"
