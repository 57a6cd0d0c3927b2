"""Clusters whose nodes come and go."""

import json
import random
import subprocess
import time

import pytest
import ray

import senti_ray
from benchmarks.faults.soak import score_with_faults, start_cluster
from senti_ray.execution.cluster import connect
from senti_ray.execution.executor import Mapper
from senti_ray.readers import shards
from senti_ray.readers.shards import Shard
from senti_ray.serving.loopback import find_free_port
from tests.execution.processes import command, start_ray_head, started
from tests.reviews import make_reviews, read_directory, write

pytestmark = pytest.mark.slow
HEAD = "f" * 51 + "00000"  # the id that Ray's provider of local nodes expects


@pytest.fixture
def score(model_path, tmp_path, monkeypatch):
    """The command, whose undisturbed output is in `calm`."""
    source = write(make_reviews(20_000, longest=300), tmp_path / "a.csv")
    monkeypatch.setattr(shards, "SHARD_BYTES", 100_000)
    senti_ray.score(model_path, source, tmp_path / "calm", workers=1)
    return command("score", model_path, source)


@pytest.mark.long
def test_two_jobs_at_once_wait_for_nodes_and_lose_them_with_no_harm(score, tmp_path):
    out = tmp_path / "out"
    with start_cluster(node_count=0) as cluster:
        twin = [*score, "--output", out, "--address", cluster.address]
        with started(twin, stderr=subprocess.PIPE, text=True) as job:
            assert any("Waiting for nodes" in line for line in job.stderr)
            for _ in range(2):
                cluster.add_node(num_cpus=1)
            fault_counts = score_with_faults(cluster, score, out, ["node"] * 2, random.Random(0))
            assert job.wait(240) == 0, job.stderr.read()
    assert fault_counts["node"] == 2
    assert read_directory(out) == read_directory(tmp_path / "calm")


@pytest.mark.long
def test_an_autoscaler_grows_a_cluster_from_nothing_while_there_is_work(score, tmp_path):
    def slow_work(shards):
        for _ in shards:
            time.sleep(0.3)
            yield ray.get_runtime_context().get_node_id()

    port, config = find_free_port(), tmp_path / "cluster.json"
    kinds = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "cpu": {"resources": {"CPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 2},
    }
    provider = {
        "type": "external",  # Ray's wheel lacks the defaults of the type `fake_multinode`
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": f"127.0.0.1:{port}",
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    }
    cluster = {"cluster_name": "test", "max_workers": 2, "head_node_type": "ray.head.default"}
    cluster |= {
        "cluster_synced_files": [],
        "file_mounts": {},
        "auth": {},
        "idle_timeout_minutes": 5,
    }
    cluster |= {f"{kind}setup_commands": [] for kind in ("", "head_", "worker_")}
    cluster |= {f"{kind}_start_ray_commands": [] for kind in ("head", "worker")}
    config.write_text(json.dumps(cluster | {"provider": provider, "available_node_types": kinds}))
    environment = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD,
        "RAY_NODE_TYPE_NAME": "ray.head.default",
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD,
    }
    with start_ray_head(
        {"num-cpus": 0, "port": port, "autoscaling-config": config}, environment
    ) as head:
        subprocess.run(
            [*score, "--output", tmp_path / "out", "--address", head.address],
            check=True,
            timeout=240,
        )
        with connect(head.address) as cluster:
            cluster.require(2, "CPU")
            nodes = set()
            for node in Mapper(cluster).map(slow_work, [Shard(n, ()) for n in range(300)]):
                nodes.add(node)
                if len(nodes) == 2:
                    break
    assert len(nodes) == 2
    assert read_directory(tmp_path / "out") == read_directory(tmp_path / "calm")
