"""`senti-ray serve` under wrk on loopback, beside an empty handler and torch behind Ray Serve."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import httpx
import psutil
import pyarrow.parquet as pq
from typer import Option

import senti_ray
from benchmarks.measurement import print_result, time_call
from senti_ray.serving.loopback import find_free_port

SECONDS = 6
SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request() at = at % #requests + 1; return requests[at] end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"rate": %f, "p50": %f, "p99": %f, "requests": %d, "failed": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, summary.requests,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@contextmanager
def start_server(*arguments):
    """Run `python -m *arguments PORT`, and yield the server's URL and process."""
    port = find_free_port()
    process = psutil.Popen(
        [sys.executable, "-m", *map(str, arguments), str(port)], stderr=subprocess.PIPE, text=True
    )
    try:
        assert any(line.startswith("Serving") for line in process.stderr)
        yield f"http://127.0.0.1:{port}", process
    finally:
        process.terminate()
        process.wait()


def start_load(url, bodies, connections, duration=SECONDS):
    options = [
        "-t1",
        f"-c{connections}",
        f"-d{duration}s",
        "--timeout=20s",
        "-s",
        bodies.with_name("wrk.lua"),
    ]
    return subprocess.Popen(["wrk", *options, url, "--", bodies], stdout=subprocess.PIPE, text=True)


def read_load_results(load):
    return json.loads(load.communicate()[0].splitlines()[-1])


def measure_load(name, url, bodies, connections):
    read_load_results(start_load(url, bodies, connections, 1))
    results = read_load_results(start_load(url, bodies, connections))
    print_result(name, connections=connections, **results)
    return results


def compare_with_empty_handler(url, model, bodies):
    """Alternate the two servers, so that a change in the machine's speed affects both."""
    with start_server("benchmarks.peers.ray_serve", "empty", model) as (peer, _):
        for _ in range(2):
            result = measure_load("senti-ray", f"{url}/v1/predict", bodies, 32)
            empty = measure_load("empty handler", f"{peer}/empty/", bodies, 32)
            print_result("senti-ray", fraction_of_empty_rate=result["rate"] / empty["rate"])


def read_memory_mb(process):
    """MB resident in the proxy and the replicas."""
    results = {}
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if child.name().startswith(("haproxy", "ray::ServeRepl")):
                results.setdefault(child.name(), []).append(child.memory_info().rss >> 20)
    return results


def run_soak(url, process, scratch, other, duration):
    load, start_time = (
        start_load(f"{url}/v1/predict", scratch / "1", 32, duration),
        time.monotonic(),
    )
    for tenth in range(1, 10):
        time.sleep(max(0, start_time + duration * tenth / 10 - time.monotonic()))
        model_id = httpx.get(f"{url}/v1/model").json()["id"]
        print_result(f"{tenth / 10:.0%}", model=model_id, memory_mb=read_memory_mb(process))
        if tenth == 2:
            (scratch / "next").symlink_to(other)
            os.replace(scratch / "next", scratch / "current")
        if tenth == 5:
            httpx.post(
                f"{url}/v1/jobs",
                json={"input": f"{scratch}/reviews.parquet", "output": f"{scratch}/out"},
                timeout=60,
            )
    results = read_load_results(load)
    job_states = [job["state"] for job in httpx.get(f"{url}/v1/jobs").json()]
    print_result("soak", **results, job_states=job_states)


def measure_serving(
    run: Path,
    reviews: Path,
    soak: Annotated[Path | None, Option(help="A run to swap in. No peer is run.")] = None,
    soak_seconds: int = 600,
    empty_only: Annotated[bool, Option(help="Compare only with the empty handler.")] = False,
):
    """Load-test the model in RUN. REVIEWS is Parquet with a column `text`."""
    table, model = pq.read_table(reviews), senti_ray.load(run)
    texts = table["text"][:5120].to_pylist()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "wrk.lua").write_text(SCRIPT)
        (scratch / "current").symlink_to(run.resolve())
        pq.write_table(table, scratch / "reviews.parquet")
        for size in (1, 256):
            bodies = (
                json.dumps({"texts": texts[start : start + size]})
                for start in range(0, len(texts), size)
            )
            (scratch / str(size)).write_text("\n".join(bodies))
        with start_server(
            "senti_ray", "serve", scratch / "current", "--jobs-root", scratch, "--port"
        ) as (url, process):
            if soak:
                return run_soak(url, process, scratch, soak.resolve(), soak_seconds)
            if empty_only:
                return compare_with_empty_handler(url, run / "model", scratch / "1")
            for connections in (32, 1):
                measure_load("senti-ray", f"{url}/v1/predict", scratch / "1", connections)
            in_process_rate = len(texts) / min(
                time_call(model.predict_proba, texts) for _ in range(3)
            )
            for connections in (1, 4):
                rate = (
                    256
                    * measure_load(
                        "256 a request", f"{url}/v1/predict", scratch / "256", connections
                    )["rate"]
                )
                print_result("256 a request", reviews_per_second=rate, in_process=in_process_rate)
        for mode in ("haproxy", "default"):
            with start_server("benchmarks.peers.ray_serve", mode, run / "model") as (url, _):
                routes = [
                    ("empty/", 32),
                    ("torch/1", 1),
                    ("torch/8", 32),
                    ("torch/32", 32),
                    ("torch/1", 32),
                ]
                for route, connections in routes[: None if mode == "haproxy" else 3]:
                    measure_load(f"{mode} {route}", f"{url}/{route}", scratch / "1", connections)
