"""The MLflow client and its errors. MLflow is an extra and is slow to import."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from senti_ray.errors import InputError, RetryableError

MODEL_ID_TAG = "senti_ray_model_id"  # on runs and on model versions
ENVIRONMENT_DEFAULTS = {  # MLflow reads these settings only from the environment
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # the default of 7 takes four minutes to fail
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_DATABRICKS_ENDPOINT_HTTP_RETRY_TIMEOUT": "60",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
MAX_MESSAGE_LENGTH = 400


def import_mlflow() -> Any:
    """Return the `mlflow` module. Raise InputError if the extra is not installed."""
    if not find_spec("mlflow"):
        raise InputError("MLflow needs an extra: pip install 'senti-ray[mlflow]'.")
    for name, value in ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    import mlflow

    return mlflow


@contextmanager
def open_client(tracking_uri: str | None) -> Iterator[Any]:
    """Yield an MlflowClient for `tracking_uri`, or for MLFLOW_TRACKING_URI if that is None.

    An error in the block becomes InputError if the server rejected a request (HTTP 4xx) or a
    package is missing. Any other failure of the server or artifact store becomes RetryableError.
    """
    mlflow = import_mlflow()
    if not (tracking_uri or mlflow.is_tracking_uri_set()):
        # MLflow would create an empty database in the working directory.
        raise InputError("Set MLFLOW_TRACKING_URI to the address of your MLflow server.")
    try:
        yield mlflow.MlflowClient(tracking_uri)
    except InputError, RetryableError:
        raise
    except ImportError as error:
        raise InputError(f"MLflow needs another package: {format_error(error)}") from None
    except Exception as error:  # each artifact store's SDK has its own exception classes
        if is_rejected_request(error):
            raise InputError(f"MLflow rejected the request: {format_error(error)}") from None
        raise RetryableError(f"MLflow is unavailable: {format_error(error)}") from None


def is_rejected_request(error: Exception) -> bool:
    """Return whether `error` is an HTTP 4xx response from MLflow, other than a rate limit."""
    if not isinstance(error, import_mlflow().MlflowException):
        return False
    status = error.get_http_status_code()
    return 400 <= status < 500 and status != HTTPStatus.TOO_MANY_REQUESTS


def get_uri_scheme(uri: str) -> str:
    """Return the scheme of a tracking or registry URI. `databricks` is a whole URI too."""
    return urlsplit(uri).scheme or uri


def format_error(error: Exception) -> str:
    """Return the message of `error` on one line, without the credentials in any URL."""
    message = URL_CREDENTIALS.sub("", " ".join(str(error).split()))
    return message[:MAX_MESSAGE_LENGTH].rstrip(".") + "."
