"""The run directory. docs/formats.md describes it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import yaml

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.evaluation.metrics import add_majority_accuracy
from senti_ray.model import persistence
from senti_ray.settings.loading import flatten
from senti_ray.settings.schema import Settings
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import read_record, write_record
from senti_ray.training.history import Epoch, Status
from senti_ray.training.prepared import TokenizedCorpus

FORMAT_VERSION = 1
IDENTITY, SETTINGS_FILE, METRICS, STATUS_FILE = (
    "run.json",
    "settings.yaml",
    "metrics.json",
    ".status.json",
)
CHECKPOINT, REPORT_FILE = "checkpoint.pt", "report.html"


@dataclass(frozen=True)
class RunDirectory:
    location: Location

    @property
    def prepared(self) -> TokenizedCorpus:
        return TokenizedCorpus(self.location / "prepared")

    @property
    def model(self) -> Location:
        return self.location / persistence.DIRECTORY_IN_RUN

    @property
    def checkpoint(self) -> Location:
        return self.location / CHECKPOINT

    @property
    def status(self) -> Location:
        """The file through which the rank 0 worker reports progress to other processes."""
        return self.location / STATUS_FILE

    @property
    def report(self) -> Location:
        return self.location / REPORT_FILE

    @property
    def teaching(self) -> Location:
        return self.location / "teaching"

    def identity(self) -> dict[str, Any]:
        """Return the inputs, options and settings of the run, or {} before it starts."""
        file = self.location / IDENTITY
        return read_record(file, FORMAT_VERSION) if file.exists() else {}

    @property
    def stop_marker(self) -> Location:
        """While this file exists, Ray Train's workers stop after the current epoch."""
        return self.location / ".stop"

    def check(self, identity: dict[str, Any]) -> None:
        """Raise InputError unless the directory is empty or holds a run with this `identity`."""
        names = [name for name in self.location.names() if not name.startswith(".")]
        if names and IDENTITY not in names:
            raise InputError(
                Message(
                    "{} holds {}, and is not a senti-ray run. Choose an {output} that is new or "
                    "empty.",
                    self.location,
                    names[0],
                )
            )
        stored = self.identity()
        if not stored:
            return
        if ("--space" in stored) != ("--space" in identity):
            raise InputError(
                Message(
                    "{} cannot be both a run and a sweep. Choose another {output}.", self.location
                )
            )
        if difference := self._describe_difference(stored, identity):
            raise InputError(
                Message(
                    "The run in {} was made with {}. Choose another {output}.",
                    self.location,
                    difference,
                )
            )

    def _describe_difference(self, stored: dict[str, Any], identity: dict[str, Any]) -> str | None:
        # A setting that was added after the run was stored had its default value in that run.
        defaults = dict(flatten(Settings().model_dump()))
        for key in stored | identity:
            stored_value, value = stored.get(key, defaults.get(key)), identity.get(key)
            if key == "format_version" or value == stored_value:
                continue
            # The threshold is fitted last, so an unfinished run can change its target.
            if key.startswith("threshold.") and not self.is_finished():
                continue
            if key == "data":
                return "other data, or files that have changed since"
            return Message("{} = {!r}, not {!r}", _format_identity_key(key), stored_value, value)
        return None

    def begin(self, identity: dict[str, Any], settings: Settings) -> None:
        """Check the directory, and write `run.json` and `settings.yaml`."""
        self.check(identity)
        self.location.create_directory()
        write_record(self.location / IDENTITY, {"format_version": FORMAT_VERSION, **identity})
        (self.location / SETTINGS_FILE).write(yaml.safe_dump(settings.model_dump()).encode())

    @contextmanager
    def rollback_on_input_error(self) -> Iterator[None]:
        """On InputError, delete a run with no checkpoint, so that a corrected command can start."""
        try:
            yield
        except InputError:
            if not (self.checkpoint.exists() or (self.location / "trials").exists()):
                for name in (self.prepared.folder.name, SETTINGS_FILE, IDENTITY):
                    (self.location / name).delete()
            raise

    def is_finished(self) -> bool:
        has_metrics = (self.location / METRICS).exists()
        return has_metrics and (self.model / persistence.DESCRIPTION).exists()

    def close(self, summary: dict[str, Any]) -> None:
        """Write `metrics.json`, which marks the run as finished, and delete its resume state."""
        write_record(self.location / METRICS, {"format_version": FORMAT_VERSION, **summary})
        self.status.delete()
        self.checkpoint.delete()
        self.checkpoint.delete_temporary_files()
        self.prepared.delete_shards()

    def result(self) -> dict[str, Any]:
        """Return the content of `metrics.json`, with the model's location and id."""
        metrics = read_record(self.location / METRICS, FORMAT_VERSION)
        metrics["validation"] = add_majority_accuracy(metrics["validation"])
        return {"model": str(self.model), "model_id": persistence.load(self.model).id, **metrics}

    def write_status(self, status: Status) -> None:
        self.status.write(json.dumps(status, default=asdict).encode())

    def read_status(self) -> Status:
        try:
            history, step, steps = json.loads(self.status.read())
        except OSError:
            return Status([])
        return Status([Epoch(**epoch) for epoch in history], step, steps)


def _format_identity_key(key: str) -> Parameter | str:
    """An identity stores an option under its CLI flag, and a setting under its own name."""
    if not key.startswith("--"):
        return key
    return Parameter("from_model" if key == "--from" else key[2:].replace("-", "_"))
