"""The routes under `/v1/jobs`."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request

from senti_ray.errors import InputError
from senti_ray.serving.error_messages import format_for_http
from senti_ray.serving.jobs import JobService
from senti_ray.serving.path_allowlist import OutsideRootsError
from senti_ray.serving.request_bodies import describe_body, parse_body
from senti_ray.serving.schemas import JobRequest, JobStatus

NOT_FOUND_DETAIL = "There is no such job."
NOT_FOUND_RESPONSES: dict[int | str, dict[str, Any]] = {404: {"description": NOT_FOUND_DETAIL}}


def build_job_router(jobs: JobService | None) -> APIRouter:
    """Return the routes of `jobs`. If it is None, they respond with 403."""
    router = APIRouter()

    def require_jobs() -> JobService:
        if not jobs:
            raise HTTPException(403, "Bulk jobs are off: the server was started with no jobs root.")
        return jobs

    @router.post("/v1/jobs", status_code=202, openapi_extra=describe_body(JobRequest))
    async def start_job(request: Request) -> JobStatus:
        """Score files with the served model. Posting the same job again resumes it."""
        service = require_jobs()
        job_request, _ = await parse_body(request, JobRequest)
        try:
            return _require_status(await service.start_job(job_request))
        except InputError as error:
            status = 403 if isinstance(error, OutsideRootsError) else 422
            raise HTTPException(status, format_for_http(error, JobRequest.model_fields)) from None
        except OSError as error:
            raise HTTPException(422, f"A location cannot be read: {error}") from None

    @router.get("/v1/jobs")
    async def list_jobs() -> list[JobStatus]:
        """List every job since the cluster started."""
        return await require_jobs().list_jobs()

    @router.get("/v1/jobs/{name}", responses=NOT_FOUND_RESPONSES)
    async def get_job(name: str) -> JobStatus:
        """Get a job's state, progress and summary."""
        return _require_status(await require_jobs().get_status(name))

    @router.delete("/v1/jobs/{name}", responses=NOT_FOUND_RESPONSES)
    async def cancel_job(name: str) -> JobStatus:
        """Stop a job. Its finished parts are kept."""
        return _require_status(await require_jobs().cancel_job(name))

    return router


def _require_status(status: JobStatus | None) -> JobStatus:
    if not status:
        raise HTTPException(404, NOT_FOUND_DETAIL)
    return status
