"""Ray with token authentication, on hosts that share nothing but a bucket of SeaweedFS."""

import json
import os
import secrets
import socket
import subprocess
from pathlib import Path

from benchmarks.faults.hosts import NETWORK, ROOT, Host, wait_until
from senti_ray.storage.location import Location

BUCKET, S3_PORT = "reviews", 8333
SERVE = {  # as docs/serving.md lists them
    "RAY_SERVE_ENABLE_HA_PROXY": "1",
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "senti_ray.serving.guards.proxy_middleware",
}
# Ray learns a host's address from its route to a public DNS server. These have no such route.
SITE = f"""
from ray._private import services
services.get_node_ip_address.__defaults__ = ("{NETWORK}.1:9",)
"""


def is_listening(host, port):
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host.address, port)) == 0


class HostCluster:
    """A store, a head that does no work, and two nodes of one CPU.

    The nodes have senti-ray installed and no credentials: those come in each URI.
    """

    def __init__(self, **head_variables):
        self.secret = f"{secrets.token_hex(8)}/+{secrets.token_hex(8)}"
        self._head_variables = head_variables
        os.environ.update(
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
            SENTI_RAY_TOKEN=secrets.token_hex(32),
            PYTHONPATH=f"{ROOT}:/tmp/home",
            **SERVE,
        )
        Path("/tmp/home/sitecustomize.py").write_text(SITE)
        self.store, self.head = Host("store", 2), Host("head", 3)
        self.nodes = [Host("one", 11), Host("two", 12)]
        self.lost = []  # nodes that Ray has given up on
        self.dashboard = f"http://{self.head.address}:8265"
        self._start_store()
        self.start_ray()
        wait_until(lambda: is_listening(self.store, S3_PORT), "the store")
        Location.from_uri(self.uri("") + "&allow_bucket_creation=true").create_directory()

    def _start_store(self):
        keys = [{"accessKey": "key", "secretKey": self.secret}]
        users = {"identities": [{"name": "user", "credentials": keys, "actions": ["Admin"]}]}
        (self.store.disk / "s3.json").write_text(json.dumps(users))
        where = "-dir=/tmp", "-ip=127.0.0.1", f"-s3.ip.bind={self.store.address}"
        small = "-master.volumeSizeLimitMB=1000", "-volume.max=20", "-master.peers=none"
        self.store.start("weed", "server", "-s3", "-s3.config=/tmp/s3.json", *where, *small)

    def start_ray(self):
        options = "--head", "--num-cpus=0", f"--dashboard-host={self.head.address}"
        self._start(self.head, *options, **self._head_variables)
        wait_until(lambda: is_listening(self.head, 6379), "the head")
        for node, joining in [(node, self._join(node)) for node in self.nodes]:
            if joining.wait():  # Ray gives a node 30 s, and a busy machine may need more for three
                self.lost.append(node)
        self.replace_lost()
        wait_until(lambda: is_listening(self.head, 8265), "the dashboard")

    def _join(self, node):
        return self._start(node, f"--address={self.head.address}:6379", "--num-cpus=1")

    def _start(self, host, *options, **variables):
        (host.disk / "home/sitecustomize.py").write_text(SITE)
        common = f"--node-ip-address={host.address}", "--object-store-memory=200000000"
        return host.start("ray", "start", "--num-gpus=0", *common, *options, **variables)

    def uri(self, path):
        options = f"endpoint_override={self.store.address}:{S3_PORT}&scheme=http&region=us-east-1"
        return f"s3://key:{self.secret}@{BUCKET}/{path}?{options}"

    def get_location(self, path):
        return Location.from_uri(self.uri(path))

    def replace_lost(self):
        while self.lost:
            node = self.lost.pop()
            node.restart()
            assert self._join(node).wait() == 0, node.console.read_text()

    def restart_head(self):
        """Ray keeps its state in the head's memory, so the nodes start afresh too."""
        self.head.restart()
        for node in self.nodes:
            node.restart()
        self.start_ray()

    def submit(self, *program, upload=False):
        options = ["--address", self.dashboard, *["--working-dir", "."] * upload]
        return Job([*options, "--", "python", *map(str, program)])


class Job:
    """One `ray job submit`, and what it prints."""

    def __init__(self, arguments):
        self.name = f"job-{secrets.token_hex(4)}"
        self._log = Path("/tmp", f"{self.name}.log")
        command = ["ray", "job", "submit", "--submission-id", self.name, *arguments]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def wait_until(self, condition, description):
        """Which must come while the job runs."""
        wait_until(lambda: condition() or self.process.poll() is not None, description)
        assert self.process.poll() is None, f"The job ended before {description}:\n{self.log}"

    def summary(self, seconds=600):
        """The line of JSON that ends its log."""
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"The job hangs:\n{self.log}") from None
        lines = [line for line in self.log.splitlines() if line.startswith('{"command"')]
        assert lines, self.log
        return json.loads(lines[-1])

    def result(self):
        summary = self.summary()
        assert summary["status"] == "succeeded", self.log
        return summary
