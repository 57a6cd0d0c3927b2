"""Resolving a path or an alias to a model, and polling it for changes."""

import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from senti_ray.integrations import registry
from senti_ray.model.loading import load_trained
from senti_ray.model.persistence import DESCRIPTION, find, resolve_location

POLL_INTERVAL_SECONDS = 1
MAX_BACKOFF_POLLS = 60


class PinnedModel(NamedTuple):
    """A model that has loaded. Later replicas get it even if the link or alias has moved."""

    name: str
    model_id: str


def pin_model(name: str) -> PinnedModel:
    """Resolve `name` to a version URI or a real path, and check that the model there loads."""
    if registry.is_registry_uri(name):
        version = registry.find_version(name)
        return PinnedModel(version.uri, load_trained(version.uri, version.model_id).id)
    if "://" not in name:
        name = str(resolve_location(name).real())
    return PinnedModel(name, load_trained(name).id)


def get_revision(name: str) -> object:
    """Return a value that changes when `name` resolves to another model, without loading it."""
    if registry.is_registry_uri(name):
        return registry.find_version(name) if registry.is_alias_uri(name) else name
    description_file = (find(resolve_location(name)) / DESCRIPTION).real()
    return str(description_file), description_file.info().mtime_ns


class ModelWatcher:
    """Deploys each model that `name` comes to resolve to, after `initial_model`.

    A revision that fails to load or deploy is retried with exponential backoff until `name`
    changes again, because the error type does not show whether a failure is permanent: an HTTP
    403 may be an expired token, and a corrupt model may be a copy in progress.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._deployed_revision = get_revision(name)
        self.initial_model = pin_model(name)
        self._failed_revision: object = None
        self._backoff_polls = 0
        self._polls_until_retry = 0
        self._reported_failure: object = None

    def watch(
        self, deploy: Callable[[PinnedModel], None], report: Callable[[Exception], None]
    ) -> NoReturn:
        """Call `poll` every POLL_INTERVAL_SECONDS, until interrupted."""
        while True:
            time.sleep(POLL_INTERVAL_SECONDS)
            self.poll(deploy, report)

    def poll(
        self, deploy: Callable[[PinnedModel], None], report: Callable[[Exception], None]
    ) -> None:
        """Call `deploy` if the model has changed. Call `report` once for each distinct failure."""
        revision = None
        try:
            revision = get_revision(self._name)
            if revision != self._deployed_revision:
                if not self._start_attempt(revision):
                    return
                pinned_model = pin_model(self._name)
                self._deployed_revision = None  # unknown if `deploy` fails partway
                deploy(pinned_model)
                self._deployed_revision = revision
            self._failed_revision = self._reported_failure = None
        except Exception as error:  # no failure of an update may stop the server
            if self._reported_failure != (type(error), revision):
                self._reported_failure = type(error), revision
                report(error)

    def _start_attempt(self, revision: object) -> bool:
        """Return False while `revision` is in backoff. Otherwise schedule its next retry."""
        if revision != self._failed_revision:
            self._failed_revision = revision
            self._backoff_polls = self._polls_until_retry = 0
        self._polls_until_retry -= 1
        if self._polls_until_retry > 0:
            return False
        self._backoff_polls = min(2 * self._backoff_polls or 1, MAX_BACKOFF_POLLS)
        self._polls_until_retry = self._backoff_polls
        return True
