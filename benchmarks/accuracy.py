"""Accuracy of the presets: train, select on validation rows, and then read the test rows."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from typer import Argument, Option

import senti_ray
from benchmarks.corpora import tokenize_finished_run, write_split
from benchmarks.measurement import print_result, time_call
from senti_ray.settings.loading import parse_assignments

REPORTED_METRICS = "accuracy", "spearman", "calibration_error", "recall"
GLOVE = {"vectors.source": "GLOVE"}
WORD2VEC = {"vectors.source": "word2vec"}
CNN = {"network.filters": 250, "training.epochs": 10}  # the paper gives no settings
SELF_TRAINING = {
    "training.start": "base",
    "training.self_training": 3,
    "training.epochs": 14,
    "training.patience": 14,
    "training.learning_rate": 0.003,
    "training.learning_rate_decay": 0.92,
    "training.word_dropout": 0.35,
    "training.dropout": 0.1,
    "training.averaging": 0.998,
    "vectors.tuning": 0.3,
}
PAPER_B = [
    (3, 100, 500),
    (3, 100, 1000),
    (3, 50, 500),
    (3, 200, 500),
    (10, 100, 500),
    (30, 200, 500),
    (50, 100, 500),
]
ROWS = {  # the split, the preset, and other settings
    "default": ("imdb", "default", {}),
    "scratch": ("imdb", "default", {"training.start": "scratch"}),
    "word2vec": ("imdb", "default", WORD2VEC),
    "self-trained": ("imdb-unlabelled", "default", SELF_TRAINING),
    "best": ("imdb-unlabelled", "best", {}),
    "best-word2vec": ("imdb-unlabelled", "best", WORD2VEC),
    "phrases-random": ("random", "phrases", GLOVE | {"training.class_balance": 0}),
    "phrases-held-out": ("sentences", "phrases", GLOVE),
    "sst": ("sst", "phrases", GLOVE | {"training.metric": "accuracy"}),
    "sst-from-base": (
        "sst",
        "default",
        {
            "training.start": "base",
            "training.metric": "accuracy",
            "training.batch_size": 128,
            "training.class_balance": 0.3,
            "training.epochs": 5,
        },
    ),
    "a-learned": ("random", "paper-lstm-cnn", {}),
    "a-glove": ("random", "paper-lstm-cnn", GLOVE),
    **{
        f"a-{kind}": ("random", "paper-lstm-cnn", GLOVE | {"network.kind": kind})
        for kind in ("bilstm", "cnn-lstm")
    },
    **{
        f"b-{epochs}-{units}-{length}": (
            "imdb",
            "paper-lstm",
            {"training.epochs": epochs, "network.hidden_size": units, "text.last_tokens": length},
        )
        for epochs, units, length in PAPER_B
    },
    **{f"b-{kind}": ("imdb", "paper-lstm", {"network.kind": kind}) for kind in ("mlp", "gru")},
    "b-cnn": ("imdb", "paper-lstm", {"network.kind": "cnn"} | CNN),
    **{
        f"b-{method}": ("imdb", "paper-lstm", WORD2VEC | {"vectors.method": method})
        for method in ("skip-gram", "cbow")
    },
}


def measure_baselines(run, test):
    model = senti_ray.load(run)
    frame = pd.read_csv(test) if test.suffix == ".csv" else pd.read_parquet(test)
    frame = frame[frame.text.str.strip() != ""]
    encoded = model.tokenizer.encode(pa.array(list(frame.text)))
    data = tokenize_finished_run(run)
    return data.measure_baselines(
        encoded.ids, encoded.offsets, frame.label.map(model.labels.index).to_numpy()
    )


def measure_character_svm(training, test):
    """Its n-gram lengths and penalty are chosen by cross-validation on the training rows."""
    training, test = pd.read_parquet(training), pd.read_parquet(test)
    pipeline = make_pipeline(
        TfidfVectorizer(analyzer="char", sublinear_tf=True, min_df=2), LinearSVC()
    )
    grid = {"tfidfvectorizer__ngram_range": [(1, 3), (2, 5)], "linearsvc__C": [0.1, 0.3, 1]}
    return (
        GridSearchCV(pipeline, grid, cv=3)
        .fit(training.text, training.label)
        .score(test.text, test.label)
    )


def measure_presets(
    data: Path,
    runs: Path,
    rows: Annotated[list[str] | None, Argument(help=", ".join(ROWS))] = None,
    workers: int | None = None,
    device: str = "auto",
    assignments: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE")] = None,
    baselines: bool = False,
):
    """Train each ROW into RUNS, and print its metrics on the test rows.

    DATA holds imdb/{train,test,unlabelled}.parquet, rotten-tomatoes/train.tsv,
    sst/sentences-{dev,test}.csv and glove/*100d*. A ROW may also be a CSV file with the columns
    `text` and `label`, which is split 80:20 and compared with a character n-gram SVM.
    """
    runs.mkdir(exist_ok=True)
    for row in rows or ROWS:
        split_name, preset, settings = ROWS.get(row, (row, "default", {}))
        if settings.get("vectors.source") == "GLOVE":
            settings = settings | {"vectors.source": str(next(data.glob("glove/*100d*")))}
        settings = settings | {"ngrams.baselines": not preset.startswith("paper")}
        settings |= parse_assignments(assignments or [])
        training, test, options = write_split(split_name, data, runs)
        options |= {"preset": preset, "settings": settings, "workers": workers, "device": device}
        run = runs / Path(row).stem
        seconds = time_call(partial(senti_ray.train, training, run, **options))
        metrics = senti_ray.evaluate(run, test, with_copies=True)
        results = {key: metrics[key] for key in REPORTED_METRICS}
        if baselines:
            results["baselines"] = measure_baselines(run, test)
        if row not in ROWS:
            results["character_svm"] = measure_character_svm(training, test)
        print_result(row, **results, seconds=seconds)


def measure_engine_agreement(model: str, reviews: Path):
    """Compare the CPU engine with the reference. REVIEWS is Parquet with `text` and `label`."""
    table = pd.read_parquet(reviews)
    probabilities = []
    for engine in ("cpu", "reference"):
        predictor = senti_ray.load(model, engine)
        probabilities.append(predictor.predict_proba(table.text))
        predicted = np.array(predictor.labels)[probabilities[-1].argmax(axis=1)]
        print_result(engine, accuracy=np.mean(predicted == table.label))
    actual, expected = probabilities
    differences = np.abs(actual - expected).max(axis=1)
    print_result(
        "agreement",
        same_label=np.mean(actual.argmax(axis=1) == expected.argmax(axis=1)),
        mean_difference=differences.mean(),
        max_difference=differences.max(),
    )
