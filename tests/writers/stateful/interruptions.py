"""Interrupts a job between two of its writes, without patching senti-ray."""

import itertools
import sys
from contextlib import contextmanager
from pathlib import Path

import senti_ray

PACKAGE_DIRECTORY = str(Path(senti_ray.__file__).parent)
WRITE_FUNCTIONS = {  # of pyarrow, deltalake and pyiceberg
    *("open_output_stream", "move", "copy_file", "delete_file", "delete_dir"),
    *("create_write_transaction", "create_table_with_add_actions", "commit_transaction"),
}
MONITORING_TOOL_ID = 4  # one that CPython has not assigned


class Killed(BaseException):
    pass


@contextmanager
def intercept_writes(callback):
    """Call `callback(write_index)` before each call from senti-ray that changes storage."""
    monitoring, write_indexes = sys.monitoring, itertools.count()

    def handle_call(code, offset, function, first_argument):
        is_ours = code.co_filename.startswith(PACKAGE_DIRECTORY)
        if not is_ours or getattr(function, "__name__", None) not in WRITE_FUNCTIONS:
            return monitoring.DISABLE
        callback(next(write_indexes))
        return None

    monitoring.use_tool_id(MONITORING_TOOL_ID, "intercept_writes")
    monitoring.register_callback(MONITORING_TOOL_ID, monitoring.events.CALL, handle_call)
    monitoring.set_events(MONITORING_TOOL_ID, monitoring.events.CALL)
    try:
        yield
    finally:
        monitoring.free_tool_id(MONITORING_TOOL_ID)


def kill_after(write_count):
    """Every later write fails too, so clean-up handlers have no effect, as after SIGKILL."""

    def fail_write(write_index):
        if write_index >= write_count:
            raise Killed

    return intercept_writes(fail_write)


def pause_after(write_count, action):
    """Run `action` while the job is paused. The writes of `action` are not counted."""
    return intercept_writes(lambda write_index: write_index == write_count and action())
