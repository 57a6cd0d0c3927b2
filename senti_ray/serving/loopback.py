"""The configuration of an embedded Ray Serve, whose internal ports all listen on loopback.

It uses HAProxy mode, which has several times the throughput of the default proxy.
"""

import os
import random
import socket
from contextlib import suppress

from senti_ray.serving.guards import PROXY_CALLBACK, PROXY_CALLBACK_VARIABLE

RESERVABLE_PORTS = range(20_000, 32_768)  # above Ray's workers, and below Linux's ephemeral ports
MAX_PORT_ATTEMPTS = 100


def build_environment(directory: str) -> dict[str, str]:
    """Return Serve's variables. Only the permissions of `directory` protect HAProxy's socket."""
    path_variables = (
        "CONFIG_FILE_LOC",
        "SOCKET_PATH",
        "SERVER_STATE_FILE",
        "EXPORTER_SOCKET_PATH",
        "METRICS_SOCKET_PATH",
        "LOG_TARGET",
    )
    return {
        "RAY_AUTH_MODE": "token",  # Otherwise HAProxy's statistics are public.
        "RAY_AUTH_SKIP_METRICS": "0",
        "RAY_SERVE_ENABLE_HA_PROXY": "1",
        "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
        PROXY_CALLBACK_VARIABLE: PROXY_CALLBACK,
        "RAY_SERVE_FALLBACK_PROXY_HTTP_PORT": str(find_free_port()),  # The default is always 8500.
        "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "30",  # The default of 5 fails under load.
        "RAY_SERVE_HAPROXY_METRICS_ENABLED": "0",
        "RAY_SERVE_HAPROXY_METRICS_PORT": "0",
        "RAY_SERVE_HAPROXY_RETRY_ON": "conn-failure empty-response",  # Every route is idempotent.
        "RAY_SERVE_HAPROXY_NBTHREAD": "1",
        "RAY_SERVE_HAPROXY_SERVER_STATE_BASE": directory,
        # A Unix socket's path is limited to 108 bytes, and Serve adds the node id to these.
        **{
            f"RAY_SERVE_HAPROXY_{name}": os.path.join(directory, str(index))
            for index, name in enumerate(path_variables)
        },
    }


def find_free_port() -> int:
    """Return an unused port that no ephemeral socket will take before the caller binds it."""
    for port in random.SystemRandom().sample(RESERVABLE_PORTS, MAX_PORT_ATTEMPTS):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"No free port was found in {RESERVABLE_PORTS}.")
