import os
import signal
import subprocess
import sys

import psutil
import pytest

from senti_ray.serving.upload_directory import UploadDirectories, delete_orphans
from tests.execution.processes import kill, wait_until

REPLICA = """
import sys, time
from pathlib import Path
from senti_ray.serving.upload_directory import UploadDirectories

directories = UploadDirectories()
if "--no-cleanup-process" in sys.argv:
    directories._cleanup_process = True
with directories.create_directory() as (directory, _):
    Path(directory, "upload.csv").write_text("private")
    print(flush=True)
    time.sleep(600)
"""


@pytest.fixture
def start_replica(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTI_RAY_UPLOADS", str(tmp_path))
    processes = []

    def start_process(*options):
        command = [sys.executable, "-c", REPLICA, *options]
        process = psutil.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        processes.append(process)
        with process.stdout:
            process.stdout.readline()
        assert list(tmp_path.glob("*/upload.csv"))
        return process

    yield start_process
    kill(processes)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_an_upload_is_deleted_when_a_signal_ends_its_replica(
    start_replica, tmp_path, signal_number
):
    replica = start_replica()
    kill(replica.children(recursive=True))
    os.killpg(replica.pid, signal_number)
    wait_until(lambda: not any(tmp_path.iterdir()))


def test_the_next_start_deletes_only_the_uploads_that_a_crash_left(start_replica, tmp_path):
    (tmp_path / "unrelated").mkdir()
    start_replica()
    expected = set(tmp_path.rglob("*"))
    crashed_replica = start_replica("--no-cleanup-process")
    delete_orphans()
    assert len(list(tmp_path.glob("*/upload.csv"))) == 2
    crashed_replica.kill()
    crashed_replica.wait()
    UploadDirectories()
    assert set(tmp_path.rglob("*")) == expected
