"""A real MLflow server on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
import psutil

from senti_ray.serving.loopback import find_free_port
from tests.execution.processes import started, wait_until

# The application that `mlflow server` runs, without that command's second process.
PROGRAM = "import sys; from mlflow.server import app; app.run('127.0.0.1', int(sys.argv[1]))"


@dataclass(frozen=True)
class MlflowServer:
    url: str
    process: psutil.Process

    @contextmanager
    def suspend(self):
        """Stop the process, so that requests time out."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


@contextmanager
def mlflow_server(directory):
    port = find_free_port()
    environment = {
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{directory}/mlflow.db",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": f"{directory}/artifacts",
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
    }
    url, command = f"http://127.0.0.1:{port}", [sys.executable, "-c", PROGRAM, str(port)]
    with started(command, env=os.environ | environment, stderr=subprocess.DEVNULL) as process:

        def is_ready():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                path = "api/2.0/mlflow/experiments/get?experiment_id=0"
                return httpx.get(f"{url}/{path}", timeout=60, trust_env=False).is_success

        wait_until(is_ready)
        yield MlflowServer(url, process)
