"""`POST /v1/score`: a file in the request, and its scores in the response.

A child process reads the file, so that a large or corrupt file cannot crash the replica.
"""

import asyncio
import base64
import json
import os
import pickle
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from senti_ray.execution.ray_private import JOB_VARIABLE
from senti_ray.model.trained import Model
from senti_ray.serving.schemas import EVENTS_MEDIA_TYPE, MEDIA_TYPES, UploadOptions
from senti_ray.serving.tasks import WORKER_COMMAND, Event, UploadTask, encode_task
from senti_ray.serving.upload_directory import UploadDirectories

MAX_CONCURRENT_UPLOADS = 2  # for each replica
TIMEOUT_SECONDS = 600
HEARTBEAT_SECONDS = 2
CHUNK_BYTES = 3 << 18
MAX_EVENT_BYTES = 1 << 28


class DeferredResponse(Response):
    """Built while it is sent, so that its temporary files exist exactly as long as the sending."""

    def __init__(self, respond: Callable[[Send], Awaitable[None]]) -> None:
        super().__init__()
        self._respond = respond

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            await self._respond(send)


class UploadHandler:
    """Scores uploaded files with `model`, at most `MAX_CONCURRENT_UPLOADS` at a time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._active_count = 0
        self._directories = UploadDirectories()

    def build_response(self, options: UploadOptions, request: Request) -> Response:
        """Return a response that reads the body of `request` and scores it when it is sent."""
        return DeferredResponse(partial(self._respond, options, request))

    async def _respond(self, options: UploadOptions, request: Request, send: Send) -> None:
        is_streaming = EVENTS_MEDIA_TYPE in request.headers.get("accept", "")
        with self._reserve_slot(), self._directories.create_directory() as (directory, lock_fd):
            task = UploadTask(options=options, directory=directory, include_summary=is_streaming)
            with task.input_path.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            task.model_path.write_bytes(pickle.dumps(self._model))
            async with _run_worker(task, lock_fd) as events:
                if is_streaming:
                    response = _build_event_response(task, events)
                else:
                    response = await _build_file_response(task, events)
                response.headers.update({"Cache-Control": "no-store", "X-Model": self._model.id})
                await response(request.scope, request.receive, send)

    @contextmanager
    def _reserve_slot(self) -> Iterator[None]:
        if self._active_count >= MAX_CONCURRENT_UPLOADS:
            raise HTTPException(503, "Other files are being scored.", {"Retry-After": "5"})
        self._active_count += 1
        try:
            yield
        finally:
            self._active_count -= 1


@asynccontextmanager
async def _run_worker(task: UploadTask, lock_fd: int) -> AsyncIterator[AsyncIterator[Event]]:
    """Yield the events of a worker process that runs `task`, and kill the process on exit."""
    environment = os.environ | encode_task(task)
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": task.directory}
    for name in "RAY_ADDRESS", JOB_VARIABLE:  # The worker must not join the cluster.
        environment.pop(name, None)
    process = await asyncio.create_subprocess_exec(
        *WORKER_COMMAND,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,  # A traceback may quote a review.
        pass_fds=[lock_fd],
        env=environment,
        limit=MAX_EVENT_BYTES,
    )
    try:
        assert process.stdout
        yield _read_events(process.stdout)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _read_events(stdout: asyncio.StreamReader) -> AsyncIterator[Event]:
    """Yield events up to `error` or `scored`, and an empty event as a heartbeat."""
    get_time = asyncio.get_running_loop().time
    deadline = get_time() + TIMEOUT_SECONDS
    while get_time() < deadline:
        try:
            line = await asyncio.wait_for(stdout.readline(), HEARTBEAT_SECONDS)
        except TimeoutError:
            line = b"{}"
        event = json.loads(line) if line else {"error": "Reading the file failed.", "status": 500}
        yield event
        if "error" in event or "scored" in event:
            return
    yield {"error": f"The file took over {TIMEOUT_SECONDS} seconds. Split it.", "status": 413}


async def _build_file_response(task: UploadTask, events: AsyncIterator[Event]) -> Response:
    async for event in events:
        if "error" in event:
            raise HTTPException(event["status"], event["error"])
    media_type = MEDIA_TYPES[task.options.format]
    return FileResponse(task.output_path, media_type=media_type, filename=task.output_path.name)


def _build_event_response(task: UploadTask, events: AsyncIterator[Event]) -> Response:
    async def append_scores() -> AsyncIterator[Event]:
        async for event in events:
            yield event
            if "error" in event:
                return
        with task.output_path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield {"scores": base64.b64encode(chunk).decode()}
        yield {"done": True}

    lines = (json.dumps(event) + "\n" async for event in append_scores())
    headers = {"X-Accel-Buffering": "no"}  # nginx would otherwise delay the progress events.
    return StreamingResponse(lines, headers=headers, media_type=EVENTS_MEDIA_TYPE)
