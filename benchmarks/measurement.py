"""Timing a call or a whole process, and printing a result."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil


class ProcessUsage(NamedTuple):
    seconds: float
    peak_mb: float  # of the largest watched process; 0 if none was seen


def print_result(name, **values):
    """Print one line. Numbers have four significant digits, and each key names its unit."""

    def format_value(value):
        if not isinstance(value, int | float | np.number):
            return str(value)
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    fields = (f"{key}={format_value(value)}" for key, value in values.items())
    print(f"{name}:", "  ".join(fields), flush=True)


def pin_to_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def time_call(function, *arguments, repeats=1):
    """Return the least seconds of `repeats` calls."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_rates(workloads, round_count=3):
    """Return the best rows a second of each (row_count, function, *arguments).

    The workloads alternate, so that a change in the machine's speed affects all of them.
    """
    rounds = [
        [row_count / time_call(*call) for row_count, *call in workloads] for _ in range(round_count)
    ]
    return np.max(rounds, axis=0)


def time_module(*arguments, watch="ray::Map", stdin_path=None):
    """Run `python -m *arguments`, and watch the processes whose name starts with `watch`."""
    command = [sys.executable, "-m", *map(str, arguments)]
    peak_bytes = 0
    with (
        tempfile.TemporaryFile() as log,
        open(stdin_path) if stdin_path else nullcontext() as stdin,
    ):
        start_time = time.perf_counter()
        process = psutil.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
            with suppress(psutil.Error, OSError, IndexError):
                for member in [process, *process.children(recursive=True)]:
                    if member.name().startswith(watch):
                        peak_bytes = max(peak_bytes, _read_peak_bytes(member))
        seconds = time.perf_counter() - start_time
        log.seek(0)
        assert process.returncode == 0, log.read().decode()[-3000:]
    return ProcessUsage(seconds, peak_bytes / 1e6)


def _read_peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024
