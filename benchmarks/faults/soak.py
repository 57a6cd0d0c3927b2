"""Scoring on three nodes while workers, nodes and the job itself are killed at random."""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs
from ray.cluster_utils import Cluster
from typer import Option

from benchmarks.corpora import GROUP_ROWS, read_texts, write_corpus
from benchmarks.measurement import print_result
from senti_ray.storage.location import Location

FAULTS = {"worker": 6, "node": 3, "job": 1}  # and how often each is chosen
NEW_IDS = 10**12  # added to the ids of a corrected file
PART_TIMEOUT_SECONDS = 240  # for one more part


@contextmanager
def start_cluster(node_count=2):
    """A head that does no work, and two nodes of one CPU."""
    health = {
        "health_check_period_ms": 500,
        "health_check_initial_delay_ms": 0,
        "health_check_failure_threshold": 3,
    }
    cluster = Cluster(
        True, head_node_args={"num_cpus": 0, "include_dashboard": False, "_system_config": health}
    )
    try:
        for _ in range(node_count):
            cluster.add_node(num_cpus=1)
        yield cluster
    finally:
        cluster.shutdown()


def kill_random_node(cluster, generator):
    """And add another, as an autoscaler would."""
    node = generator.choice(sorted(cluster.worker_nodes, key=lambda node: node.node_id))
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    for process in [raylet, *raylet.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    cluster.remove_node(node, allow_graceful=False)
    cluster.add_node(num_cpus=1, wait=False)


def kill_random_worker(generator):
    with suppress(psutil.Error, IndexError):
        descendants = psutil.Process().children(recursive=True)
        generator.choice(
            [process for process in descendants if process.name().startswith("ray::Map")]
        ).kill()
        return True
    return False


def score_with_faults(cluster, command, uri, faults, generator):
    """Inject each fault after another part is written. Return the counts of injected faults."""
    command, fault_counts = [*command, "--output", uri, "--address", cluster.address], Counter()
    output = Location.from_uri(uri)

    def parts():
        selector = fs.FileSelector(output.path, allow_not_found=True)
        results = output.filesystem.get_file_info(selector)
        return {
            (info.path, info.mtime_ns) for info in results if info.base_name.startswith("part-")
        }

    def start():
        return subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)

    job = start()
    try:
        for fault in faults:
            before, deadline = parts(), time.monotonic() + PART_TIMEOUT_SECONDS
            while parts() <= before and job.poll() is None:
                assert time.monotonic() < deadline, "the job hangs"
                time.sleep(0.02 if output.is_local else 0.2)
            if job.poll() is not None:
                break
            if fault == "node":
                kill_random_node(cluster, generator)
            elif fault == "job":
                job.kill(), job.wait()
                job = start()
            else:
                while job.poll() is None and not kill_random_worker(generator):
                    time.sleep(0.02)
            fault_counts[fault] += 1
        assert job.wait(3600) == 0
    finally:
        job.kill()
    return fault_counts


def change_input(source, ids, generator):
    """A corrected file loses every tenth row, and the rest get new ids, so that stale ones show."""
    deleted, *corrected = generator.sample(sorted(ids), 1 + len(ids) // 3)
    (source / deleted).delete()
    del ids[deleted]
    for name in corrected:
        table = pq.read_table(pa.BufferReader((source / name).read()))
        table = table.filter(np.arange(len(table)) % 10 != 0)
        ids[name] = table["id"].to_numpy() + NEW_IDS
        with (source / name).writing() as file:
            pq.write_table(table.set_column(0, "id", [ids[name]]), file, GROUP_ROWS)


def count_row_errors(output, expected):
    ids = pq.read_table(output.path, columns=["id"], filesystem=output.filesystem)["id"].to_numpy()
    return {
        "lost": np.sum(~np.isin(expected, ids)),
        "doubled": len(ids) - len(np.unique(ids)),
        "stale": np.sum(~np.isin(ids, expected)),
        "out_of_order": np.sum(np.diff(ids % NEW_IDS) < 0),
    }


def run_soak(
    model: str,
    reviews: Path,
    rows: int = 5_000_000,
    kills: int = 50,
    nights: int = 3,
    seed: int = 0,
    store: Annotated[str | None, Option(help="An empty directory's URI, for all files.")] = None,
):
    """Score a changing input for several nights, and count lost, doubled and stale rows.

    Before each night but the first, some files are corrected and one is deleted. The kills are
    divided among the nights. The nodes are processes on this machine. Set Ray's token variables.
    """
    generator = random.Random(seed)
    faults = generator.choices(list(FAULTS), list(FAULTS.values()), k=kills)
    with tempfile.TemporaryDirectory() as name, start_cluster() as cluster:
        local = write_corpus(Path(name, "in"), read_texts(reviews), rows)
        root, mark, options = (store or name).partition("?")
        source, output = (f"{root}/{directory}{mark}{options}" for directory in ("in", "out"))
        for file in local.iterdir() if store else ():
            (Location.from_uri(source) / file.name).write(file.read_bytes())
        command = [sys.executable, "-m", "senti_ray", "score", model, source]
        command += ["--keep", "id", "--removed", "drop"]
        ids = {f.name: pq.read_table(f, columns=["id"])["id"].to_numpy() for f in local.iterdir()}
        for night in range(nights):
            if night:
                change_input(Location.from_uri(source), ids, generator)
            night_faults = faults[night::nights]
            fault_counts = score_with_faults(cluster, command, output, night_faults, generator)
            expected = np.concatenate(list(ids.values()))
            errors = count_row_errors(Location.from_uri(output), expected)
            print_result(f"night {night + 1}", rows=len(expected), **fault_counts, **errors)
