"""A real `senti-ray serve`, and clients for it."""

import os
import socket
from contextlib import contextmanager
from types import SimpleNamespace

import httpx

from senti_ray.serving.loopback import find_free_port
from tests.execution.processes import command, started, wait_until

TIMEOUT_SECONDS = 180  # This only ends a test that hangs.


@contextmanager
def run_server(root, model_path, token="", options=()):
    """Yield a server of the link `root/current`, with `root` as its root for bulk jobs."""
    port = find_free_port()
    paths = {"link": root / "current", "log": root / "log", "uploads": root / "uploads"}
    server = SimpleNamespace(root=root, port=port, url=f"http://127.0.0.1:{port}", **paths)
    server.token = token
    server.link.symlink_to(model_path)
    server.uploads.mkdir(exist_ok=True)
    arguments = command("serve", server.link, "--port", port, "--jobs-root", root, *options)
    environment = os.environ | {"SENTI_RAY_TOKEN": token, "SENTI_RAY_UPLOADS": str(server.uploads)}
    server.http = httpx.Client(
        base_url=server.url,
        timeout=TIMEOUT_SECONDS,
        trust_env=False,
        headers={"Authorization": f"Bearer {token}"} if token else {},
        limits=httpx.Limits(max_keepalive_connections=0),  # A proxy may close an idle connection.
    )
    with (
        server.http,
        server.log.open("w") as log_file,
        started(arguments, stderr=log_file, env=environment) as server.process,
    ):
        wait_until(lambda: "Serving" in server.log.read_text() or server.process.poll())
        assert server.process.poll() is None, server.log.read_text()
        yield server


def start_incomplete_request(server, route, content_length=99):
    """Return a socket that has sent only the start of its body, and so occupies the server."""
    client = socket.create_connection(("127.0.0.1", server.port), TIMEOUT_SECONDS)
    headers = f"Host: localhost\r\nAuthorization: Bearer {server.token}\r\n"
    request = f"POST {route} HTTP/1.1\r\n{headers}Content-Length: {content_length}\r\n\r\ntext"
    client.sendall(request.encode())
    return client


def list_uploaded_files(server):
    return list(server.uploads.glob("*/upload.*"))
