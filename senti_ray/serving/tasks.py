"""The tasks that a replica gives to a child process, which runs `serving.worker`.

Uploads and bulk jobs use one protocol. The task is JSON in `TASK_VARIABLE`. The worker reports
events, which are JSON objects: `progress`, then the task's results, or `error` with `status`.
"""

import base64
import json
import os
import re
import sys
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from senti_ray.serving.schemas import JobRequest, UploadOptions

TASK_VARIABLE = "SENTI_RAY_TASK"
WORKER_COMMAND = (sys.executable, "-m", "senti_ray.serving.worker")
EXTENSION_PATTERN = re.compile(r"(\.[A-Za-z0-9]{1,10}){0,2}\Z")
type Event = dict[str, Any]


class UploadTask(BaseModel):
    """Score the file at `input_path`. The replica reads the events from the worker's stdout."""

    task_type: Literal["upload"] = "upload"
    options: UploadOptions
    directory: str
    include_summary: bool

    @property
    def input_path(self) -> Path:
        """The uploaded file. Only its extension comes from the client."""
        extension = EXTENSION_PATTERN.search(self.options.name)
        return Path(self.directory, f"upload{extension[0] if extension else ''}")

    @property
    def output_path(self) -> Path:
        return Path(self.directory, f"scores.{self.options.format}")

    @property
    def model_path(self) -> Path:
        """The replica's model, pickled, because its source may have changed or be unreachable."""
        return Path(self.directory, "model.pickle")


class JobTask(BaseModel):
    """Run a bulk job. It outlives the replica, so its events go to the cluster's store."""

    task_type: Literal["job"] = "job"
    request: JobRequest
    roots: list[str]
    model_name: str
    model_id: str
    ray_address: str
    events_key: str


def encode_task(task: UploadTask | JobTask) -> dict[str, str]:
    """Return the environment variable that passes `task` to a worker.

    The value is base64, because Ray expands `${...}` in the variables of a runtime environment.
    """
    return {TASK_VARIABLE: base64.b64encode(json.dumps(task.model_dump()).encode()).decode()}


def decode_task() -> UploadTask | JobTask:
    """Return the task in this process's environment."""
    fields = json.loads(base64.b64decode(os.environ[TASK_VARIABLE]))
    return TypeAdapter(UploadTask | JobTask).validate_python(fields)
