"""Make `base`, the ready model. It takes about an hour and a half on two cores.

python -m recipes.make_base DATA WORK

DATA holds the Parquet files that docs/base.md lists, each with `text`:

    reviews/    some with a `label`: stars, "1" to "5", or negative and positive
    sentences/  with a `label`: stars, or negative, neutral and positive
    foreign/    in other languages
    narrowing/  with no labels, on which the narrow network learns to follow the wide one
    dev/        with a `label`, to choose the epoch and fit the temperature

A step whose result is in WORK is not done again.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import senti_ray
from recipes.base_texts import (
    LABELS,
    SENTIMENTS,
    get_targets,
    select_replay_rows,
    select_student_rows,
    select_teacher_rows,
)
from recipes.hard_sentences import select_hard_sentences
from recipes.narrowing import select_narrowing_texts, train_narrow_model
from recipes.quick_teacher import load_onnx_teacher
from recipes.teacher import tune_teacher
from recipes.word_table import add_misspellings, find_words_to_ignore, map_to_unknown
from recipes.word_vectors import write_word_vectors
from senti_ray.cli.display import LogProgress
from senti_ray.evaluation.metrics import MetricAccumulator
from senti_ray.model import persistence
from senti_ray.settings.schema import NetworkSettings

PRETRAINED = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LANGUAGES = ("en",)  # its training rows in other languages are labelled as unreadable
SENTENCES, BUDGET = 300_000, 260_000
NARROW, NARROWING_EPOCHS = NetworkSettings(hidden_size=32, filter_width=2), 10
FIRST_MODEL_SETTINGS = {
    "text.vocabulary_size": 48_000,
    "text.min_count": 5,
    "vectors.tuning": 0.5,
    "ngrams.order": 0,
    "ngrams.baselines": False,
    "training.batch_size": 256,
    "training.epochs": 4,
    "training.patience": 4,
    "training.learning_rate": 0.005,
    "training.learning_rate_decay": 0.65,
    "training.word_dropout": 0.05,
    "training.dropout": 0.1,
    "training.averaging": 0.998,
}
STUDENT_SETTINGS = {
    "text.vocabulary_size": 100,  # of new words: the first model has them all
    "vectors.tuning": 0.5,
    "training.batch_size": 256,
    "training.epochs": 2,
    "training.learning_rate_decay": 0.5,
}


def load_without_languages(path):
    """Return a model that scores every text, as the steps that rank words and sentences need."""
    return replace(senti_ray.load(path), languages=None)


def train_first_model(data, work):
    """Train on the public labels and on synthetic rows."""
    labelled, vectors = work / "labelled.parquet", work / "vectors.txt"
    select_student_rows(data).to_parquet(labelled, index=False, row_group_size=20_000)
    write_word_vectors(sorted([*data.glob("reviews/*"), *data.glob("sentences/*")]), vectors)
    settings = FIRST_MODEL_SETTINGS | {"vectors.source": str(vectors)}
    options = {"validation": data / "dev", "settings": settings, "progress": LogProgress()}
    senti_ray.train(labelled, work / "first", **options)


def tune(data, work):
    rows, frozen = select_teacher_rows(data), ("embeddings.", "layer.0.")
    targets = get_targets(rows.label)
    tune_teacher(PRETRAINED, rows.text, targets, LABELS, work / "teacher", 40, 5e-5, frozen)


def choose_sentences(data, work):
    first = load_without_languages(work / "first")
    hard = select_hard_sentences(sorted(data.glob("reviews/*")), first, SENTENCES)
    hard.to_parquet(work / "hard.parquet", index=False, row_group_size=5000)


def distill(data, work):
    replay_path = work / "rehearsed.parquet"
    if not replay_path.exists():
        rows = select_replay_rows(pd.read_parquet(work / "labelled.parquet"))
        rows.to_parquet(replay_path, index=False, row_group_size=20_000)
    senti_ray.distill(
        load_onnx_teacher(work / "teacher"),
        work / "hard.parquet",
        work / "student",
        labelled=replay_path,
        from_model=work / "first",
        budget=BUDGET,
        teaching=work / "teaching",
        validation=data / "dev",
        settings=STUDENT_SETTINGS,
        device="cpu",
        progress=LogProgress(),
    )


def save_base(model, data):
    """Save in float16, and without the settings, which contain local paths."""
    weights = {name: array.astype(np.float16) for name, array in model.weights.items()}
    model = replace(model, weights=weights, text_columns=())
    dev = pd.read_parquet(data / "dev")
    classes = dev.label.replace(SENTIMENTS).map(LABELS.index).to_numpy()
    validation = MetricAccumulator.from_predictions(
        model.predict_proba(dev.text), classes
    ).compute_metrics(LABELS)
    training = {"validation": validation, "unknown_share": model.training["unknown_share"]}
    persistence.save(
        persistence.BASE_DIRECTORY, replace(model, training=training, languages=LANGUAGES)
    )


def main(data, work):
    work.mkdir(exist_ok=True)
    steps = {
        "first/model": train_first_model,
        "teacher": tune,
        "hard.parquet": choose_sentences,
        "student/model": distill,
    }
    for result, step in steps.items():
        if not (work / result).exists():
            step(data, work)
    ignored = find_words_to_ignore(data.glob("reviews/*"), data.glob("foreign/*"))
    wide = add_misspellings(map_to_unknown(load_without_languages(work / "student"), ignored))
    texts = select_narrowing_texts(sorted(data.glob("narrowing/*")))
    save_base(train_narrow_model(wide, texts, NARROW, NARROWING_EPOCHS), data)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
