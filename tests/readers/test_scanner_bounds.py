import os
import subprocess
import sys

import pytest


@pytest.mark.long
def test_scanners_stay_within_their_buffers(tmp_path, pytestconfig):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.readers.fuzz_scanners", "0", "20000"]
    result = subprocess.run(
        command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
