"""The child process that scores an upload or runs a bulk job. `serving.tasks` has the protocol."""

import json
import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from senti_ray.engines.factory import select_cpu_engine
from senti_ray.errors import InputError, Message, RetryableError
from senti_ray.execution.cluster import connect
from senti_ray.execution.ray_private import ClusterStore
from senti_ray.model.loading import load_trained
from senti_ray.progress import Progress
from senti_ray.readers.input_metadata import read_input_metadata
from senti_ray.readers.listing import list_inputs
from senti_ray.schema.fields import iterate_leaves
from senti_ray.schema.options import InputOptions, parse_names
from senti_ray.serving import error_messages
from senti_ray.serving.path_allowlist import PathAllowlist
from senti_ray.serving.schemas import (
    MAX_FILE_ROWS,
    MAX_UNCOMPRESSED_BYTES,
    JobRequest,
    UploadOptions,
)
from senti_ray.serving.tasks import Event, JobTask, UploadTask, decode_task
from senti_ray.workflows.score import score
from senti_ray.workflows.summarize import summarize

SCORE_OPTIONS = {"text_column", "encoding", "exact_csv"}
SUMMARY_OPTIONS = {"by", "over", "period", "date_order"}
UPLOAD_RESULT_KEYS = ("rows", "scored", "errors", "text_columns", "unsupported_languages")


class EventReporter(Progress):
    """Passes events to `publish`, which is the only part of the protocol that varies by task."""

    def __init__(self, publish: Callable[[Event], None]) -> None:
        self._publish = publish

    def emit(self, **event: Any) -> None:
        self._publish(event)

    def advance(self, stage: str, done: int, total: int) -> None:
        self.emit(progress={"stage": stage, "done": done, "total": total})


def main() -> None:
    task = decode_task()
    if isinstance(task, UploadTask):
        run_upload(task)
    else:
        run_job(task)


def run_job(task: JobTask) -> None:
    """Run the bulk job, and keep the latest event of each type under `task.events_key`."""
    latest_events: Event = {}

    def store_event(event: Event) -> None:
        latest_events.update(event)
        ClusterStore().put(task.events_key, latest_events)

    reporter = EventReporter(store_event)
    with connect(task.ray_address) as cluster:
        try:
            model = load_trained(task.model_name, task.model_id)
            if model.id != task.model_id:
                raise InputError(f"The model's directory no longer holds model {task.model_id}.")
            inputs, output = PathAllowlist.from_uris(task.roots).resolve_request(task.request)
            options = task.request.model_dump(exclude={"input", "output"})
            # One CPU and all GPUs are reserved for online requests.
            options |= {"workers": max(1, cluster.get_total_resources("CPU") - 1), "device": "cpu"}
            reporter.emit(summary=score(model, inputs, output, **options, progress=reporter))
        except (InputError, RetryableError, OSError) as error:
            message = error_messages.format_for_http(error, JobRequest.model_fields)
            reporter.emit(error=message, status=422 if isinstance(error, InputError) else 500)
            raise SystemExit(f"Error: {message}") from None


def run_upload(task: UploadTask) -> None:
    """Score and optionally summarize the upload, and print each event as a line of JSON."""
    threading.Thread(target=_exit_with_replica, daemon=True).start()
    reporter = EventReporter(lambda event: print(json.dumps(event), flush=True))
    try:
        if _exceeds_limits(task, reporter):
            limits = f"{MAX_FILE_ROWS:,} rows, or {MAX_UNCOMPRESSED_BYTES >> 20} MB uncompressed"
            reporter.emit(error=f"The file has over {limits}. Split it.", status=413)
            return
        result = _score_upload(task, reporter)
        if task.include_summary:
            _summarize_upload(task, reporter)
        reporter.emit(scored={key: result[key] for key in UPLOAD_RESULT_KEYS if key in result})
    except InputError as error:
        reporter.emit(**_build_error_event("error", error, task), status=422)


def _exit_with_replica() -> None:
    """The replica never writes to stdin, so the read returns only when the replica has exited."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _exceeds_limits(task: UploadTask, reporter: EventReporter) -> bool:
    """Also emit the column names, so that the client can select a column after an error."""
    options = InputOptions(parse_names(task.options.text_column), encoding=task.options.encoding)
    [(file, row_ranges)] = read_input_metadata(
        list_inputs(task.input_path), options
    ).readable.values()
    reporter.emit(columns=[field.name for field in iterate_leaves(file.schema)])
    row_count = sum(row_range.rows for row_range in row_ranges)
    byte_count = sum(row_range.size for row_range in row_ranges)
    return row_count > MAX_FILE_ROWS or byte_count > MAX_UNCOMPRESSED_BYTES


def _score_upload(task: UploadTask, reporter: EventReporter) -> dict[str, Any]:
    model = pickle.loads(task.model_path.read_bytes())
    model = replace(model, engine=select_cpu_engine(model.network))  # The replica keeps the GPU.
    options = task.options.model_dump(include=SCORE_OPTIONS)
    return score(model, task.input_path, task.output_path, **options, workers=1, progress=reporter)


def _summarize_upload(task: UploadTask, reporter: EventReporter) -> None:
    """An `InputError` becomes the event `no_summary`, so that the client still gets the scores."""
    report_path = task.output_path.with_name("summary.html")
    options = task.options.model_dump(include=SUMMARY_OPTIONS)
    try:
        summary = summarize(
            task.output_path, **options, report=report_path, workers=1, progress=reporter
        )
    except InputError as error:
        reporter.emit(**_build_error_event("no_summary", error, task))
    else:
        reporter.emit(summary=summary, report=report_path.read_text("utf-8"))


def _build_error_event(key: str, error: InputError, task: UploadTask) -> Event:
    """Return `error` as text under `key` and as `message_parts`, with the client's file name."""
    field_names = UploadOptions.model_fields
    message: Message = error_messages.replace_text(
        error_messages.remove_unusable_advice(error, field_names),
        dict.fromkeys([str(task.input_path), str(task.output_path)], task.options.name),
    )
    return {
        key: error_messages.format_for_http(message, field_names),
        "message_parts": error_messages.serialize_parts(message),
    }


if __name__ == "__main__":
    main()
