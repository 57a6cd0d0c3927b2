"""nginx with TLS in front of a server, configured as docs/serving.md shows."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from senti_ray.serving.loopback import find_free_port
from tests.execution.processes import started, wait_until

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
needs_nginx = pytest.mark.skipif(not NGINX, reason="install nginx to test the page behind TLS")
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  server {
    listen 127.0.0.1:%(port)d ssl http2;
    ssl_certificate certificate.pem;
    ssl_certificate_key key.pem;
    %(location)s
  }
}
"""


@contextmanager
def run_tls_proxy(directory, upstream_port):
    """Yield the page's HTTPS URL. The certificate is `directory/certificate.pem`."""
    certificate_options = (
        "-x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=127.0.0.1 "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    openssl = ["openssl", "req", *certificate_options.split()]
    subprocess.run(openssl, cwd=directory, check=True, capture_output=True)
    manual = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    [location] = re.findall(r"^```nginx\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    port = find_free_port()
    values = {"port": port, "location": location.replace(":8000", f":{upstream_port}")}
    (directory / "nginx.conf").write_text(CONFIG % values)

    def is_listening():
        assert process.poll() is None, (directory / "error.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with started([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "error.log"]) as process:
        wait_until(is_listening)
        yield f"https://127.0.0.1:{port}/sentiment/"
