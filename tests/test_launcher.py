"""cluster.yaml, through Ray's real launcher. AWS is moto on loopback, and ssh only takes notes."""

import io
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import boto3
import pytest
import yaml
from moto.core import DEFAULT_ACCOUNT_ID
from moto.iam import iam_backends
from moto.server import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request

from tests.execution.processes import RAY

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
ACCESS = yaml.safe_load((ROOT / "tools/aws-access.yaml").read_text())["Resources"]
REGISTRY = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
SSH = """#!/bin/sh
printf '%s\\n' "$*" >> ~/commands
case "$*" in
    *Config.Env*) echo '[]';;
    *'printenv HOME'*) echo /root;;
    *'command -v docker'*) echo /usr/bin/docker;;
    *meminfo*) echo 'MemAvailable: 16000000 kB';;
esac
"""
RSYNC = """#!/bin/sh
for argument; do source=$last; last=$argument; done
case "$last" in *ray_bootstrap_config.yaml) cp "$source" ~/sent.json;; esac
"""
# What the head's autoscaler does for a node of one type, with the config that the head was sent.
AUTOSCALER = """
import json, pathlib
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.instance_manager.ray_installer import RayInstaller
from ray.core.generated.instance_manager_pb2 import Instance

home = pathlib.Path.home()
sent = json.loads((home / "sent.json").read_text())
config, provider = AutoscalingConfig(sent), AWSNodeProvider(sent["provider"], sent["cluster_name"])
for kind in "cpu", "gpu":
    tags = {"ray-node-type": "worker", "ray-user-node-type": kind}
    [node] = provider.create_node(config.get_cloud_node_config(kind), tags, 1)
    provider.non_terminated_nodes({})
    instance = Instance(cloud_instance_id=node, instance_type=kind)
    RayInstaller(provider, config).install_ray(instance, "127.0.0.1")
    (home / "commands").rename(home / kind)
    provider.terminate_nodes([node])
"""


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """The requests that reached EC2, and the commands that were meant for each kind of node."""
    home, ec2, requests = tmp_path_factory.mktemp("home"), create_backend_app("ec2"), []

    def noting(environ, respond):
        request = Request(environ)
        fields = {key: value for key, [value] in parse_qs(request.get_data(as_text=True)).items()}
        requests.append(fields)
        environ["wsgi.input"] = io.BytesIO(request.get_data())
        return ec2(environ, respond)

    server = make_server("127.0.0.1", 0, noting, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.port}"
    keys = {"aws_access_key_id": "key", "aws_secret_access_key": "secret"}
    client = boto3.client("ec2", "us-west-2", endpoint_url=endpoint, **keys)
    group = client.create_security_group(GroupName="nodes", Description="nodes")["GroupId"]
    for name in "HeadProfile", "WorkerProfile":
        profile = ACCESS[name]["Properties"]["InstanceProfileName"]
        iam_backends[DEFAULT_ACCOUNT_ID]["aws"].create_instance_profile(profile, "/", [])

    config = (ROOT / "cluster.yaml").read_text()
    config = config.replace("ACCOUNT", "111122223333").replace("SECURITY_GROUP", group)
    (home / "cluster.yaml").write_text(config)
    for name, script in {"ssh": SSH, "rsync": RSYNC}.items():
        (home / name).write_text(script)
        (home / name).chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {name.upper(): value for name, value in keys.items()}
    environment |= {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
    environment |= {"HOME": str(home), "TMPDIR": str(home), "PATH": f"{home}:{os.environ['PATH']}"}

    def run(*command):
        requests.clear()
        subprocess.run(command, cwd=home, env=environment, check=True, timeout=200)
        return list(requests)

    up = run(RAY, "up", "--yes", "cluster.yaml")
    (home / "commands").rename(home / "head")
    (home / "ray_bootstrap_key.pem").touch()
    (home / ".ray").mkdir(exist_ok=True)
    (home / ".ray/auth_token").touch()
    scaling = run(sys.executable, "-c", AUTOSCALER)
    server.shutdown()
    commands = {kind: (home / kind).read_text() for kind in ("head", "cpu", "gpu")}
    machines = [request for request in up + scaling if request["Action"] == "RunInstances"]
    return SimpleNamespace(
        up=up, scaling=scaling, machines=machines, commands=commands, group=group
    )


def test_nodes_are_in_our_group_alone_and_the_launcher_opens_no_port(launched):
    assert not [r for r in launched.up if r["Action"].endswith(("SecurityGroup", "Ingress"))]
    assert [machine["SecurityGroupId.1"] for machine in launched.machines] == [launched.group] * 3
    [rule] = ACCESS["Nodes"]["Properties"]["SecurityGroupIngress"]
    assert (rule["FromPort"], rule["ToPort"], rule["CidrIp"]) == (22, 22, {"Ref": "SshFrom"})


def test_the_heads_role_allows_all_that_its_autoscaler_does(launched):
    [policy] = ACCESS["HeadRole"]["Properties"]["Policies"]
    statements = policy["PolicyDocument"]["Statement"]
    allowed = {action: rule["Resource"] for rule in statements for action in rule["Action"]}
    assert {f"ec2:{request['Action']}" for request in launched.scaling} <= allowed.keys()
    assert allowed["iam:PassRole"] == {"Fn::GetAtt": ["WorkerRole", "Arn"]}
    profiles = [machine["IamInstanceProfile.Name"] for machine in launched.machines]
    assert profiles == ["senti-ray-head", "senti-ray-worker", "senti-ray-worker"]


@pytest.mark.parametrize("kind", ["head", "cpu", "gpu"])
def test_a_node_logs_in_pulls_its_image_and_starts_ray_with_a_token(launched, kind):
    commands, image = launched.commands[kind], f"{REGISTRY}/senti-ray:0.1.0"
    steps = [f"--password-stdin {REGISTRY}", f"docker pull {image}", "docker run", "ray start"]
    places = [commands.index(step) for step in steps]
    assert places == sorted(places)
    [run] = [line for line in commands.splitlines() if "docker run" in line]
    assert "RAY_AUTH_MODE=token" in run
    assert ".ray/auth_token" in run
    assert ("--gpus all" in run) == (f"{image}-cuda" in run) == (kind == "gpu")
    assert "pip install" not in commands


def test_no_node_gets_the_launchers_own_machine_image(launched):
    assert all("nvidia-driver" in machine["ImageId"] for machine in launched.machines)
