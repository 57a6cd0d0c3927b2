"""The short form of `python -m benchmarks separate-hosts`."""

import subprocess
import sys

import pytest

from benchmarks.faults.hosts import ROOT, get_unsupported_reason
from tests.execution.processes import started

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_hosts_that_share_only_a_bucket_train_together_and_outlast_a_cut_link():
    if reason := get_unsupported_reason("weed"):
        pytest.skip(reason)
    checks = "train", "score_cut_off", "leftovers"
    command = [sys.executable, "-m", "benchmarks", "separate-hosts", "--short", *checks]
    with started(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as hosts:
        _, errors = hosts.communicate(timeout=900)
    assert hosts.returncode == 0, errors
