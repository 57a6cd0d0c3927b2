"""Progress and errors on stderr, and the escaping of all text that reaches the terminal."""

import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import rich.progress
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from senti_ray.errors import InputError, Parameter, RetryableError, format_message
from senti_ray.progress import Progress

LOG_INTERVAL_SECONDS = 10
TRIAL_COLUMNS = ("trial", "state", "epochs", "loss", "accuracy")
MAX_TRIAL_ROWS = 16
FLAGS_BY_PARAMETER = {"from_model": "--from", "settings": "--set"}  # others follow the keyword
# C0 and C1 controls, line and paragraph separators, and bidirectional overrides and isolates.
CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    r"""Return `text` with each control character as its Python escape, such as `\x1b` or `\n`."""
    return CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def format_flag(parameter: Parameter) -> str:
    """Return `parameter` as it is typed on the command line, such as `--device cpu`."""
    flag = FLAGS_BY_PARAMETER.get(parameter.name, "--" + parameter.name.replace("_", "-"))
    if parameter.value is None or parameter.value is True:
        return flag
    return f"{flag} {shlex.quote(str(parameter.value))}"


def format_for_cli(message: object) -> str:
    """Return a note or an exception as text, with flags for parameters and controls escaped.

    A line break before indentation is kept, because messages use it to list several items.
    """
    lines = format_message(message, format_flag).split("\n ")
    return "\n ".join(map(escape_control_characters, lines))


def format_result(result: Any) -> Any:
    """Return a copy of a workflow's `result` in which every key and string is safe to print."""
    if isinstance(result, str):
        return escape_control_characters(format_message(result, format_flag))
    if isinstance(result, dict):
        return {format_result(key): format_result(value) for key, value in result.items()}
    if type(result) in (list, tuple):
        return type(result)(map(format_result, result))
    return result


class LogProgress(Progress):
    """Progress for logs: one plain line at most every LOG_INTERVAL_SECONDS."""

    def __init__(self) -> None:
        self._next_log_time = 0.0

    def note(self, message: str) -> None:
        print(format_for_cli(message), file=sys.stderr, flush=True)

    def advance(self, stage: str, done: int, total: int) -> None:
        if done == total or time.monotonic() >= self._next_log_time:
            self.note(f"{stage}: {done:,} of {total:,}")
            self._next_log_time = 0 if done == total else time.monotonic() + LOG_INTERVAL_SECONDS


class LiveDisplay(rich.progress.Progress):
    """A progress bar with an optional table above it."""

    table: Table | None = None

    def get_renderables(self) -> Iterable[RenderableType]:
        return [*filter(None, [self.table]), *super().get_renderables()]


class TerminalProgress(Progress):
    """Progress for terminals: one bar, for the current stage."""

    def __init__(self, display: LiveDisplay) -> None:
        self._display = display
        self._task_id = display.add_task("Starting", total=None)
        self._stage = ""

    def note(self, message: str) -> None:
        text = format_for_cli(message)
        self._display.console.print(text, markup=False, highlight=False, emoji=False)

    def advance(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage:
            self._display.reset(self._task_id, total=total, description=stage)
            self._stage = stage
        self._display.update(self._task_id, completed=done)

    def table(self, rows: list[dict[str, Any]]) -> None:
        names = [name for name in rows[0] if name in TRIAL_COLUMNS or "." in name]
        table = Table(*(name.split(".")[-1].replace("_", " ") for name in names), box=None)
        for row in rows[-MAX_TRIAL_ROWS:]:
            table.add_row(*(_format_cell(row[name]) for name in names))
        self._display.table = table
        finished_count = sum(row["state"] != "running" for row in rows)
        self._display.update(
            self._task_id, description="Trials", total=len(rows), completed=finished_count
        )


def _format_cell(value: object) -> Text:
    if value is None:
        return Text("")
    return Text(f"{value:.4g}" if isinstance(value, float) else format_for_cli(value))


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Print an expected error, and exit with 2 if the input must change or 1 if it is transient."""
    try:
        yield
    except BrokenPipeError:
        raise  # The pipe's reader has exited, which Typer handles without a message.
    except (InputError, RetryableError, OSError) as error:
        print(f"Error: {format_for_cli(error)}", file=sys.stderr)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from error


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a progress bar if stderr is a terminal, and otherwise a line logger."""
    with exit_on_error():
        if not sys.stderr.isatty():
            yield LogProgress()
            return
        columns = [*rich.progress.Progress.get_default_columns(), rich.progress.TimeElapsedColumn()]
        with LiveDisplay(*columns, console=Console(stderr=True), transient=True) as display:
            yield TerminalProgress(display)
