"""The papers' corpora with a teacher: fine-tune one, distill it, and test both."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from typer import Option

import senti_ray
from benchmarks.measurement import print_result
from recipes.teacher import tune_teacher
from senti_ray.cli.display import LogProgress
from senti_ray.settings.loading import parse_assignments


def read_imdb(data):
    """Return training, validation and test rows, unlabelled text, and the student's settings."""
    train = pd.read_parquet(data / "imdb/train.parquet").sample(frac=1, random_state=0)
    test, extra_texts = (
        pd.read_parquet(data / f"imdb/{name}.parquet") for name in ("test", "unlabelled")
    )
    settings = {"training.epochs": 10, "training.patience": 10, "training.word_dropout": 0.1}
    return train[2000:], train[:2000], test, extra_texts, settings | {"vectors.tuning": 0.5}


def read_sst(data):
    options = {"sep": "\t", "quoting": 3, "keep_default_na": False}
    phrases = pd.read_csv(data / "rotten-tomatoes/train.tsv", **options)
    phrases = phrases.rename(columns={"Phrase": "text", "Sentiment": "label"})
    train, dev, test = (
        pd.read_csv(data / f"sst/sentences-{name}.csv") for name in ("train", "dev", "test")
    )
    long = phrases[phrases.text.str.count(" ") >= 3]
    extra_texts = pd.concat([phrases, pd.read_parquet(data / "imdb/unlabelled.parquet")[:20_000]])
    settings = {"training.metric": "accuracy", "training.patience": 7, "vectors.tuning": 0.5}
    return pd.concat([train, train, long]), dev, test, extra_texts, settings


def measure_distillation(
    corpus: Literal["imdb", "sst"],
    data: Path,
    work: Path,
    pretrained: str = "FacebookAI/roberta-large",
    budget: int = 500_000,
    run: str = "student",
    assignments: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE")] = None,
):
    """DATA is as for `accuracy`. Neither the teacher nor `base` is trained on a test text."""
    train, dev, test, extra_texts, settings = {"imdb": read_imdb, "sst": read_sst}[corpus](data)
    teacher = work / "teacher"
    if not teacher.exists():
        work.mkdir(exist_ok=True)
        for name, table in {"train": train, "dev": dev, "test": test}.items():
            table[["text", "label"]].to_parquet(work / f"{name}.parquet", index=False)
        texts = (
            pd.concat([train.text, extra_texts.text])
            .drop_duplicates()
            .sample(frac=1, random_state=0)
        )
        texts.to_frame().to_parquet(work / "texts.parquet", index=False, row_group_size=2000)
        labels, classes = np.unique(train.label.astype(str), return_inverse=True)
        targets = np.eye(len(labels))[classes]
        tune_teacher(pretrained, train.text, targets, labels.tolist(), teacher, 128, 2e-5)
        print_accuracies("The teacher", teacher, work)
    senti_ray.distill(
        teacher,
        work / "texts.parquet",
        work / run,
        labelled=work / "train.parquet",
        validation=work / "dev.parquet",
        from_model="base",
        budget=budget,
        teaching=work / "teaching",
        settings={"training.batch_size": 256} | settings | parse_assignments(assignments or []),
        progress=LogProgress(),
    )
    print_accuracies("The student", work / run, work)


def print_accuracies(name, model, work):
    splits = (work / f"{split}.parquet" for split in ("dev", "test"))
    dev, test = (senti_ray.evaluate(model, path, with_copies=True) for path in splits)
    print_result(name, validation_accuracy=dev["accuracy"], test_accuracy=test["accuracy"])
