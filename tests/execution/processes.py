"""Starting, watching and ending the processes of a test."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from senti_ray.serving.loopback import find_free_port

RAY = Path(sys.executable).with_name("ray")
SMALL_SHARDS = """
from senti_ray.readers import shards
shards.SHARD_BYTES = 100_000
import senti_ray.__main__
"""


def command(*arguments):
    """`senti-ray`, with shards small enough to give a small input many."""
    return [sys.executable, "-c", SMALL_SHARDS, *map(str, arguments)]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met in {seconds} s."
        time.sleep(0.02)
    return result


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def started(arguments, **options):
    process = psutil.Popen(arguments, stdout=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            kill([process, *process.children(recursive=True)])
        process.wait()


@contextmanager
def start_ray_head(options, environment=None, ray=RAY):
    """As a platform team would start one."""
    port, dashboard = options.get("port") or find_free_port(), find_free_port()
    # Not under pytest's directories, whose paths are too long for a Unix socket.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        options = options | {
            "port": port,
            "dashboard-port": dashboard,
            "dashboard-agent-listen-port": find_free_port(),
            "ray-client-server-port": find_free_port(),
            "num-gpus": 0,
            "min-worker-port": 0,
            "max-worker-port": 0,
            "temp-dir": directory,
        }
        start = [ray, "start", "--head", "--block", *(f"--{k}={v}" for k, v in options.items())]
        with started(start, env=os.environ | (environment or {})):
            jobs = f"http://127.0.0.1:{dashboard}"
            listing = [ray, "job", "list", "--address", jobs]
            wait_until(lambda: subprocess.run(listing, capture_output=True).returncode == 0)
            yield SimpleNamespace(address=f"127.0.0.1:{port}", jobs=jobs)


def read_descendants(process, read):
    """Return `read(child)` for each descendant of `process` that is still alive."""
    values = {}
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            values[child] = read(child)
    return values


def workers(process, title):
    return [
        child
        for child, name in read_descendants(process, psutil.Process.name).items()
        if title in name
    ]


def get_listening_addresses(process):
    """The addresses on which the processes below this one listen."""
    sockets = [
        s
        for values in read_descendants(process, psutil.Process.net_connections).values()
        for s in values
    ]
    return {s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == "LISTEN"}
