"""`score` on inputs of different forms. REVIEWS is Parquet with a column `text`."""

import os
import resource
import shutil
import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
from python_calamine import load_workbook

import senti_ray
from benchmarks.bulk import time_first_scoring, time_scoring
from benchmarks.corpora import read_texts, write_corpus
from benchmarks.measurement import print_result, time_call, time_module
from senti_ray.progress import Progress

DAY_COUNT, CORRECTED_DAY_COUNT = 1000, 10


def write_files(table, directory, split_rows):
    """Write `table` as Parquet files of one row group each, which start at `split_rows`."""
    for index, (start, stop) in enumerate(pairwise([0, *split_rows, len(table)])):
        path = directory / f"{index}.parquet"
        pq.write_table(table[start:stop], path, 1 << 30, use_dictionary=False)


def write_even_files(table, directory, file_count):
    write_files(table, directory, np.arange(1, file_count) * len(table) // file_count)


LAYOUTS = {
    "one CSV": lambda table, directory: pyarrow.csv.write_csv(table, directory / "all.csv"),
    "one row group": lambda table, directory: write_files(table, directory, []),
    "10,000 files": lambda table, directory: write_even_files(table, directory, 10_000),
    "uneven files": lambda table, directory: write_files(
        table, directory, [len(table) >> 2 * shift for shift in range(9, 0, -1)]
    ),
}


def measure_layouts(model: str, reviews: Path, rows: int = 1_500_000):
    """Time the same reviews in awkward layouts, against well-split Parquet."""
    with tempfile.TemporaryDirectory() as directory:
        source = write_corpus(Path(directory, "in"), read_texts(reviews), rows)
        table = pq.read_table(source)
        baseline = time_first_scoring(model, source, rows, watch="")
        print_result("well-split Parquet", **baseline._asdict())
        for name, write_layout in LAYOUTS.items():
            shutil.rmtree(source)
            source.mkdir()
            write_layout(table, source)
            os.sync()
            usage = time_first_scoring(model, source, rows, watch="")
            print_result(name, **usage._asdict(), relative_rate=baseline.seconds / usage.seconds)


def measure_rerun(model: str, reviews: Path, rows: int = 1_000_000):
    """Time a first run on 1,000 files, a rerun with 1% corrected, and one with no change."""
    texts = read_texts(reviews)
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, "days"), Path(directory, "out")
        source.mkdir()
        table = pq.read_table(write_corpus(Path(directory, "in"), texts, rows))
        write_even_files(table, source, DAY_COUNT)
        os.sync()
        first_seconds = time_scoring(model, source, output, rows).seconds
        print_result("first run", seconds=first_seconds)
        generator = np.random.default_rng(0)
        for path in generator.choice(sorted(source.iterdir()), CORRECTED_DAY_COUNT, False):
            day = pq.read_table(path)
            new_texts = texts["text"].take(generator.integers(len(texts), size=len(day)))
            pq.write_table(day.set_column(1, "text", new_texts), path, use_dictionary=False)
        for name in "1% corrected", "unchanged":
            seconds = time_scoring(model, source, output, rows).seconds
            print_result(name, seconds=seconds, fraction_of_first=seconds / first_seconds)


def measure_tables(model: str, reviews: Path, rows: int = 1_000_000):
    """Time the same files as plain Parquet, as a Delta table and as an Iceberg table."""
    from deltalake import convert_to_deltalake
    from pyiceberg.catalog.sql import SqlCatalog

    with tempfile.TemporaryDirectory() as directory:
        plain = write_corpus(Path(directory, "plain"), read_texts(reviews), rows)
        delta, iceberg = (
            shutil.copytree(plain, Path(directory, name), copy_function=os.link)
            for name in ("delta", "iceberg")
        )
        convert_to_deltalake(delta)
        uri = os.environ["PYICEBERG_CATALOG__LAKE__URI"] = f"sqlite:///{directory}/catalog.db"
        catalog = SqlCatalog("lake", uri=uri, warehouse=f"file://{directory}/warehouse")
        catalog.create_namespace("db")
        table = catalog.create_table("db.reviews", pyarrow.dataset.dataset(plain).schema)
        table.add_files(sorted(map(str, iceberg.iterdir())))
        sources = {"Parquet": plain, "Delta": delta, "Iceberg": "iceberg://lake/db.reviews"}
        for name, source in sources.items():
            print_result(name, seconds=time_first_scoring(model, source, rows).seconds)


class InterruptAfterFirstPart(Progress):
    def advance(self, stage, done, total):
        if done:
            raise KeyboardInterrupt


def measure_many_files(model: str, files: int = 1_000_000):
    """Measure the time to the first part, and the driver's memory, on files of one review each."""

    def score_first_part(directory):
        progress = InterruptAfterFirstPart()
        with suppress(KeyboardInterrupt):
            senti_ray.score(
                model, f"{directory}/in", f"{directory}/out", workers=1, progress=progress
            )

    with tempfile.TemporaryDirectory() as directory:
        for index in range(files):
            path = Path(directory, "in", str(index // 1000), f"{index}.jsonl")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text('{"text": "Not bad at all."}\n')
        seconds = time_call(score_first_part, directory)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print_result("first part", seconds=seconds, peak_mb=peak_mb)


def measure_workbook(reviews: Path, rows: int = 50_000):
    """Time `inspect` on a workbook and on the same rows as CSV, beside python-calamine alone."""
    texts = read_texts(reviews).to_pandas().text.sample(rows, replace=True, random_state=0)
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(["id", "product", "stars", "text"])
    for index, text in enumerate(texts):
        sheet.append([index, f"item {index % 97}", index % 5 + 1, f"{text} ({index})"])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "reviews.xlsx")
        workbook.save(path)

        def read_cells():
            return load_workbook(path).get_sheet_by_index(0, load_merged_cells=False).to_python()

        header, *cells = read_cells()
        table = pyarrow.table(list(zip(*cells, strict=True)), header)
        pyarrow.csv.write_csv(table, path.with_suffix(".csv"))
        for source in path, path.with_suffix(".csv"):
            seconds = min(time_module("senti_ray", "inspect", source).seconds for _ in range(3))
            print_result(f"inspect {source.name}", seconds=seconds)
        print_result("python-calamine", seconds=time_call(read_cells, repeats=3))
