"""Each interface on small and large inputs. REVIEWS is Parquet with `text` and `label`."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import httpx
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

import senti_ray
from benchmarks.corpora import write_corpus
from benchmarks.measurement import measure_rates, print_result, time_call, time_module
from benchmarks.peers import networks
from benchmarks.serving import start_server

REQUEST_ROWS = 1000


def post_bodies(client, bodies):
    for body in bodies:
        client.post("/v1/predict", content=body).raise_for_status()


def make_calls(model_name, model, client, source):
    """Return a function for each interface that scores `source`, by name."""
    column = pq.read_table(source)["text"]
    texts = column.to_pylist()
    lines_path = source.with_name("lines.txt")
    with lines_path.open("w") as file:
        for chunk in pc.replace_substring_regex(column, "[\r\n]", " ").chunks:
            file.writelines(f"{text}\n" for text in chunk.to_pylist())
    bodies = [
        json.dumps({"texts": texts[start : start + REQUEST_ROWS]}, ensure_ascii=False).encode()
        for start in range(0, len(texts), REQUEST_ROWS)
    ]
    run_cli = partial(time_module, "senti_ray")
    score = partial(run_cli, "score", model_name, source, "--overwrite", "--output")
    return {
        "score": partial(score, source.with_name("parquet")),
        "score-csv": partial(score, source.with_name("csv"), "--format=csv"),
        "score-jsonl": partial(score, source.with_name("jsonl"), "--format=jsonl"),
        "evaluate": partial(run_cli, "evaluate", model_name, source),
        "inspect": partial(run_cli, "inspect", source),
        "predict": partial(run_cli, "predict", model_name, stdin_path=lines_path),
        "python-list": partial(model.predict, texts),
        "python-arrow": partial(model.predict_proba, column),
        "http": partial(post_bodies, client, bodies),
    }


def measure_interfaces(
    model: str, reviews: Path, rows: list[int] | None = None, interface: list[str] | None = None
):
    """Time commands as whole processes, and Python and HTTP warm.

    HTTP has one connection, with up to 1,000 texts in a request.
    """
    predictor = senti_ray.load(model)
    table = pq.read_table(reviews, columns=["text", "label"])
    with (
        start_server("senti_ray", "serve", model, "--max-replicas=1", "--port") as (url, _),
        httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
    ):
        for row_count in rows or (1, 1000, 1_000_000):
            with tempfile.TemporaryDirectory() as directory:
                source = write_corpus(Path(directory, "in"), table, row_count)
                calls = make_calls(model, predictor, client, source)
                for name in interface or calls:
                    seconds = time_call(calls[name], repeats=2 if row_count <= 1000 else 1)
                    print_result(name, rows=row_count, seconds=seconds)


def measure_small_jobs(model: str, reviews: Path):
    """Time small commands beside `import torch`, and one warm review beside ONNX Runtime."""
    import_torch = partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
    print_result("import torch", seconds=time_call(import_torch, repeats=3))
    table = pq.read_table(reviews)[:1000]
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "a.csv")
        pyarrow.csv.write_csv(table, source)
        for command in (
            ["--help"],
            ["predict", model, "Not bad at all."],
            ["score", model, source, "--output", Path(directory, "out"), "--overwrite"],
            ["inspect", source],
        ):
            print_result(
                command[0], seconds=time_call(time_module, "senti_ray", *command, repeats=3)
            )

    predictor = senti_ray.load(model)
    runner = networks.load_onnx_runner(predictor)
    texts = table["text"].to_pylist()
    encoded = predictor.tokenizer.encode(table["text"].combine_chunks())
    batches, _ = networks.make_sorted_batches(encoded, 1)
    rate, peer_rate = measure_rates(
        [
            (len(texts), lambda: [predictor.predict([text]) for text in texts]),
            (len(texts), lambda: [runner(*batch) for batch in batches]),
        ]
    )
    print_result("one review", ms=1e3 / rate, onnx_ms=1e3 / peer_rate, speedup=rate / peer_rate)
