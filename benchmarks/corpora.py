"""The inputs of the benchmarks: generated corpora, splits, and tokenized training data."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from senti_ray.schema.options import InputOptions
from senti_ray.settings.loading import load_settings
from senti_ray.storage.location import Location
from senti_ray.training.data import TrainingData
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.prepared import TokenizedCorpus
from senti_ray.training.preparing import prepare
from senti_ray.training.run_directory import RunDirectory

FILE_ROWS, GROUP_ROWS = 50_000, 12_500


def read_texts(path):
    """Return a table with only the column `text` of the Parquet file at `path`."""
    return pq.read_table(path, columns=["text"])


def write_corpus(directory, reviews, row_count):
    """Write `row_count` rows sampled from `reviews`, with ids and no dictionary encoding."""
    directory.mkdir()
    generator, reviews = np.random.default_rng(0), reviews.combine_chunks()
    for start in range(0, row_count, FILE_ROWS):
        ids = np.arange(start, min(start + FILE_ROWS, row_count))
        table = reviews.take(generator.integers(len(reviews), size=len(ids))).add_column(
            0, "id", [ids]
        )
        pq.write_table(table, directory / f"{start:09d}.parquet", GROUP_ROWS, use_dictionary=False)
    os.sync()
    return directory


def write_train_and_test(frame, is_held_out, directory, name):
    paths = [directory / f"{name}-{side}.parquet" for side in ("train", "test")]
    for path, mask in zip(paths, (~is_held_out, is_held_out), strict=True):
        if not path.exists():
            frame[mask].to_parquet(path, index=False)
    return paths


def write_split(name, data, directory):
    """Return the training file, the test file, and the options of `train` for split `name`."""
    generator, phrases = np.random.default_rng(0), data / "rotten-tomatoes/train.tsv"
    if name.startswith("imdb"):
        options = {"unlabelled": data / "imdb/unlabelled.parquet"} if name != "imdb" else {}
        return data / "imdb/train.parquet", data / "imdb/test.parquet", options
    if name == "sst":
        return (
            phrases,
            data / "sst/sentences-test.csv",
            {"validation": data / "sst/sentences-dev.csv"},
        )
    if name.endswith(".csv"):
        frame = pd.read_csv(name, keep_default_na=False).drop_duplicates("text")
        frame = frame[frame.text.str.strip() != ""]
        return *write_train_and_test(
            frame, generator.random(len(frame)) < 0.2, directory, Path(name).stem
        ), {}
    frame = pd.read_csv(phrases, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)
    frame = frame.rename(columns={"Phrase": "text", "Sentiment": "label"})
    if name == "random":
        return *write_train_and_test(
            frame[["text", "label"]], generator.random(len(frame)) < 0.2, directory, name
        ), {}
    is_held_out = generator.random(frame.SentenceId.max() + 1) < 0.2
    return *write_train_and_test(frame, is_held_out[frame.SentenceId], directory, name), {}


def prepare_training_data(reviews, directory, overrides=None):
    """Return the TrainingData that `train` has when its first epoch starts."""
    settings = load_settings(overrides=overrides)
    inputs = TrainingInput.of({"training": reviews}, InputOptions())
    data = TrainingData(TokenizedCorpus(Location.from_uri(directory)), settings)
    prepare(inputs, inputs.sources, data)
    for job in data.missing().values():
        job()
    return data


def tokenize_finished_run(run):
    """Return the TrainingData of the finished `run`, whose input files must still exist."""
    stored = json.loads(Path(run, "run.json").read_text())
    paths = {role: [file[0] for file in files] for role, files in stored["data"].items()}
    paths.pop("vectors", None)
    options = InputOptions(
        tuple(stored["--text-column"]),
        stored["--label-column"],
        stored["--label-map"],
        stored["--encoding"],
        group_columns=tuple(filter(None, [stored["--group-column"]])),
    )
    inputs = TrainingInput.of(paths, options)
    settings = load_settings(config=Path(run, "settings.yaml"))
    data = TrainingData(RunDirectory(Location.from_uri(run)).prepared, settings)
    prepare(inputs, inputs.sources, data)
    return data
