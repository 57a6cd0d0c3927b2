"""Bulk jobs as whole processes, start-up included. REVIEWS is Parquet with a column `text`."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
from typer import Option

import senti_ray
from benchmarks.corpora import FILE_ROWS, read_texts, write_corpus
from benchmarks.measurement import print_result, time_call, time_module
from benchmarks.peers import networks

ONNX_SAMPLE_BYTES = 400_000_000  # of text


def time_scoring(model, source, output, row_count, *options, watch="ray::Map"):
    """Run `score`, check that the ids 0 to `row_count` came back in order, and return its usage."""
    usage = time_module(
        "senti_ray", "score", model, source, "--output", output, *options, watch=watch
    )
    ids = pq.read_table(output, columns=["id"])["id"].cast("int64")
    assert np.array_equal(ids, np.arange(row_count))
    return usage


def time_first_scoring(model, source, row_count, *options, watch="ray::Map"):
    """As `time_scoring`, with a temporary output."""
    with tempfile.TemporaryDirectory() as directory:
        return time_scoring(model, source, Path(directory, "out"), row_count, *options, watch=watch)


def export_for_peers(model, directory, onnx_model=None):
    """Copy `model` to `directory`, with the network of `onnx_model`, if any, as int8.onnx."""
    shutil.copytree(model.folder.path, directory)
    if onnx_model:
        graph = networks.export_onnx_int8(onnx_model)
        (directory / "int8.onnx").write_bytes(graph)
    return directory


def time_pipeline(module, arguments, source, options=()):
    """Return the seconds of `python -m module *arguments source OUTPUT *options`."""
    with tempfile.TemporaryDirectory() as output:
        usage = time_module(module, *arguments, source, output, *options)
        row_counts = {pyarrow.dataset.dataset(path).count_rows() for path in (source, output)}
        assert len(row_counts) == 1
    return usage.seconds


def time_peer(kind, export, source, options):
    """`options` is (batch size, actors, threads)."""
    return time_pipeline("benchmarks.peers.ray_data", (kind, export), source, options)


def estimate_peer_seconds(kind, candidates, export, table, sample_rows, row_count):
    """Tune on a small sample, run a large one, and extend the line through both to `row_count`."""
    small_rows = sample_rows // 6
    small = write_corpus(export.with_name(f"{kind}-small"), table, small_rows)
    small_seconds = {options: time_peer(kind, export, small, options) for options in candidates}
    # Start-up dominates the small sample, so the best options for each actor count continue.
    slowest_first = sorted(small_seconds, key=small_seconds.get, reverse=True)
    finalists = {options[1]: options for options in slowest_first}.values()
    large = write_corpus(export.with_name(f"{kind}-large"), table, sample_rows)
    seconds, best = min((time_peer(kind, export, large, options), options) for options in finalists)
    print_result(f"{kind} sample", options=best, rows=sample_rows, seconds=seconds)
    seconds_per_row = (seconds - small_seconds[best]) / (sample_rows - small_rows)
    return seconds + (row_count - sample_rows) * seconds_per_row


def measure_bulk_scoring(
    model: str,
    reviews: Path,
    rows: int = 1_000_000,
    peer: Annotated[list[str] | None, Option(help="onnx or tutorial; repeatable.")] = None,
    wide: Annotated[bool, Option(help="ONNX Runtime runs the 64-unit network.")] = False,
):
    """Time `score` from Parquet to Parquet, on threads and on Ray, beside Ray Data pipelines."""
    predictor = senti_ray.load(model)
    core_count = os.cpu_count()
    table = read_texts(reviews)
    texts = table["text"].combine_chunks()
    one_core_rate = len(texts) / time_call(predictor.scores, texts, 1, repeats=3)
    with tempfile.TemporaryDirectory() as directory:
        source = write_corpus(Path(directory, "in"), table, rows)
        seconds = {}
        for name, options in {"default": [], "ray": ["--workers", core_count]}.items():
            usage = time_first_scoring(model, source, rows, "--device=cpu", *options)
            seconds[name] = usage.seconds
            efficiency = rows / usage.seconds / (core_count * one_core_rate)
            print_result(f"score, {name}", **usage._asdict(), fraction_of_core_rate=efficiency)

        peer_settings = {  # the batch sizes to try, and the rows of the sample
            "tutorial": ((32, 128), 30_000),
            "onnx": ((8, 16, 64), ONNX_SAMPLE_BYTES * len(texts) // texts.nbytes),
        }
        for kind in peer or ():
            onnx_model = predictor
            if wide:
                onnx_model = networks.with_random_weights(predictor, networks.WIDE)
            export = export_for_peers(predictor, Path(directory, kind), onnx_model)
            batch_sizes, sample_rows = peer_settings[kind]
            candidates = [(size, core_count, 1) for size in batch_sizes]
            candidates.append((batch_sizes[-1], 1, core_count))
            peer_seconds = estimate_peer_seconds(
                kind, candidates, export, table, min(sample_rows, rows), rows
            )
            speedups = {f"{name}_speedup": peer_seconds / seconds[name] for name in seconds}
            print_result(kind, seconds=peer_seconds, **speedups)


def measure_dataset(model: str, reviews: Path, rows: int = 1_000_000):
    """Time `senti_ray.score` on a Dataset, beside an ONNX Runtime actor for each core."""
    predictor = senti_ray.load(model)
    with tempfile.TemporaryDirectory() as directory:
        source = write_corpus(Path(directory, "in"), read_texts(reviews), rows)
        export = export_for_peers(predictor, Path(directory, "export"), predictor)
        seconds = time_pipeline("benchmarks.dataset_job", [model], source)
        peer_seconds = time_peer("onnx", export, source, (16, os.cpu_count(), 1))
    print_result(
        "Dataset", seconds=seconds, onnx_seconds=peer_seconds, speedup=peer_seconds / seconds
    )


def measure_ray_start(model: str, reviews: Path, rows: int = 30_000):
    """Time a small job in one process, and with one worker on a Ray that it must start."""
    with tempfile.TemporaryDirectory() as directory:
        source = write_corpus(Path(directory, "in"), read_texts(reviews), rows)
        local_seconds, ray_seconds = (
            min(time_first_scoring(model, source, rows, *options).seconds for _ in range(3))
            for options in (["--workers=1"], ["--workers=1", "--address=local"])
        )
    print_result("score", local_seconds=local_seconds, ray_seconds=ray_seconds)


def make_product_reviews(paths, row_count, product_count):
    """Return a year of reviews. Each text ends with its row index, so that none is a duplicate."""
    texts = pa.concat_tables(map(read_texts, paths))["text"].cast(pa.string())
    generator = np.random.default_rng(0)
    texts = texts.take(generator.integers(len(texts), size=row_count))
    indices = pa.array(np.arange(row_count)).cast("string")
    days = np.datetime64("2024-01-01") + generator.integers(365, size=row_count)
    columns = {
        "text": pc.binary_join_element_wise(texts, indices, " #"),
        "product": pa.array(generator.integers(product_count, size=row_count)).cast("string"),
        "date": pc.strftime(pa.array(days), "%d/%m/%Y"),
    }
    return pa.table(columns)


def measure_summaries(reviews: list[Path], rows: int = 1_000_000, products: int = 100):
    """Time `summarize` beside `score`, on reviews with generated products and dates."""
    with tempfile.TemporaryDirectory() as directory:
        source, scores, page = (Path(directory, name) for name in ("a.parquet", "out", "a.html"))
        pq.write_table(make_product_reviews(reviews, rows, products), source, FILE_ROWS)
        summarize = "summarize", scores, "--by=product", "--over=date"
        commands = {
            "score": ("score", "base", source, "--output", scores),
            "summarize --json": (*summarize, "--json"),
            "summarize --report": (*summarize, "--report", page),
        }
        for name, command in commands.items():
            print_result(name, **time_module("senti_ray", *command, watch="python")._asdict())
