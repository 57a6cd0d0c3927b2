"""Bulk jobs. Each is a Ray job, which outlives the replica that started it."""

import asyncio
import shlex
from contextlib import suppress
from functools import cached_property
from typing import Any

import ray

from senti_ray.execution.ray_private import ClusterStore, create_job_manager
from senti_ray.serving.path_allowlist import PathAllowlist
from senti_ray.serving.schemas import JobRequest, JobState, JobStatus
from senti_ray.serving.tasks import WORKER_COMMAND, JobTask, encode_task
from senti_ray.storage.versioned_json import hash_json

STATES_BY_RAY_STATUS: dict[str, JobState] = {
    "PENDING": "pending",
    "RUNNING": "running",
    "SUCCEEDED": "succeeded",
    "STOPPED": "cancelled",
}
INHERITED_RUNTIME_FIELDS = ("working_dir", "py_modules", "pip", "uv", "conda", "image_uri")


class JobService:
    """Starts, reports and cancels the bulk jobs of the Serve application `app_name`."""

    def __init__(self, roots: list[str], model_name: str, model_id: str, app_name: str) -> None:
        self._roots = roots
        self._allowlist = PathAllowlist.from_uris(roots)
        self._model_name = model_name
        self._model_id = model_id
        self._key_prefix = f"jobs/{app_name}/"
        self._store = ClusterStore()

    @cached_property
    def _job_manager(self) -> Any:
        return create_job_manager()  # Created on first use, because it needs the event loop.

    async def start_job(self, request: JobRequest) -> JobStatus | None:
        """Start the job, or return its status if it is active. Equal requests have the same id.

        Raises:
            InputError: A location is outside the roots, or no input file matches.
        """
        await asyncio.to_thread(self._allowlist.resolve_request, request)
        job_id = hash_json([request.model_dump(), self._model_id])
        status = await self.get_status(job_id)
        if status and status.state in ("pending", "running"):
            return status
        # A client that disconnects must not leave a job submitted but unrecorded.
        await asyncio.shield(self._submit_job(job_id, request))
        return await self.get_status(job_id)

    async def get_status(self, job_id: str) -> JobStatus | None:
        """Return the status of the job's latest attempt, or None if `job_id` is unknown."""
        record = self._store.get(self._key_prefix + job_id)
        if not record or not (info := await self._job_manager.get_job_info(record["submission"])):
            return None
        state = STATES_BY_RAY_STATUS.get(info.status.value, "failed")
        events = self._store.get(_get_events_key(record["submission"])) or {}
        events.get("progress", {}).pop("stage", None)
        if state == "failed":
            advice = "see its log. Post it again to resume."
            events.setdefault("error", f"Ray job {record['submission']} failed: {advice}")
        return JobStatus(id=job_id, state=state, model=record["model"], **events)

    async def list_jobs(self) -> list[JobStatus]:
        """Return the status of every job since the cluster started."""
        job_ids = [key.removeprefix(self._key_prefix) for key in self._store.keys(self._key_prefix)]
        return [status for job_id in job_ids if (status := await self.get_status(job_id))]

    async def cancel_job(self, job_id: str) -> JobStatus | None:
        """Request that the job stop, and return its status, or None if `job_id` is unknown."""
        if record := self._store.get(self._key_prefix + job_id):
            self._job_manager.stop_job(record["submission"])
        return await self.get_status(job_id)

    async def _submit_job(self, job_id: str, request: JobRequest) -> None:
        key = self._key_prefix + job_id
        attempt = (self._store.get(key) or {}).get("attempt", 0) + 1
        submission_id = f"senti-ray-{hash_json(self._key_prefix)[:6]}-{job_id}-{attempt}"
        context = ray.get_runtime_context()
        task = JobTask(
            request=request,
            roots=self._roots,
            model_name=self._model_name,
            model_id=self._model_id,
            # Without an address, Ray selects the first cluster that it finds on the machine.
            ray_address=context.gcs_address,
            events_key=_get_events_key(submission_id),
        )
        inherited = context.runtime_env
        runtime_env = {key: inherited[key] for key in INHERITED_RUNTIME_FIELDS if key in inherited}
        runtime_env["env_vars"] = inherited.get("env_vars", {}) | encode_task(task)
        with suppress(ValueError):  # Another replica has just used this submission id.
            await self._job_manager.submit_job(
                entrypoint=shlex.join(WORKER_COMMAND),
                submission_id=submission_id,
                runtime_env=runtime_env,
            )
        record = {"attempt": attempt, "submission": submission_id, "model": self._model_id}
        self._store.put(key, record)


def _get_events_key(submission_id: str) -> str:
    return f"reports/{submission_id}"
