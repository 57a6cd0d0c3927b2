"""With few labels or none: `base`, a transformer as a model, `distill`, `--from`, rare classes."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, balanced_accuracy_score, f1_score, make_scorer
from typer import Option

import senti_ray
from benchmarks.measurement import print_result, time_call
from benchmarks.peers import baselines as peers
from recipes.base_texts import SENTIMENTS

UNSEEN = "kotzias_amazon", "kotzias_yelp", "dynasent_r1_test", "dynasent_r2_test"
LEARNABLE = "clothing", "cebab_train", "hotels_tripadvisor", "apps_threads", "amazon_instruments"
SPLIT_COUNT = 3
RANKING = make_scorer(average_precision_score, response_method="predict_proba", pos_label="unhappy")


def read_reviews(path):
    """Different texts, shuffled, each negative, neutral or positive."""
    if path.suffix == ".tsv":
        table = pd.read_csv(path, sep="\t")
        table = table.rename(columns={"verified_reviews": "text", "rating": "label"})
    else:
        table = pd.read_parquet(path)
    table = table[["text", "label"]].dropna().drop_duplicates("text")
    table = table[table.text.str.strip() != ""].sample(frac=1, random_state=0)
    return table.assign(label=table.label.astype(str).replace(SENTIMENTS))


def drop_neutral(table, max_rows_per_label=None):
    table = table[table.label != "neutral"]
    return table.groupby("label").head(max_rows_per_label) if max_rows_per_label else table


def compute_balanced_accuracy(score_polarity, table):
    return 100 * balanced_accuracy_score(table.label == "positive", score_polarity(table.text) > 0)


def train_model(table, **options):
    with tempfile.TemporaryDirectory() as directory:
        table.to_parquet(f"{directory}/in.parquet", index=False)
        settings = {"ngrams.baselines": False}
        senti_ray.train(f"{directory}/in.parquet", f"{directory}/run", settings=settings, **options)
        return senti_ray.load(f"{directory}/run")


def compare_without_labels(data, domains):
    """Balanced accuracy, negative against positive, on up to 500 rows of each."""
    directory = data / "reviews"
    tables = {name: read_reviews(directory / f"{name}.parquet") for name in UNSEEN} | domains
    learned = drop_neutral(
        pd.concat(read_reviews(directory / f"{name}.parquet") for name in LEARNABLE)
    )
    linear = peers.fit_tfidf(learned)
    polarities = {"base": peers.load_polarity_scorer("base"), "VADER": peers.load_vader()}
    polarities["TF-IDF"] = linear.decision_function
    if find_spec("fasttext"):
        polarities["fastText"] = peers.fit_fasttext(
            learned.groupby("label").sample(20_000, random_state=0)
        )
    polarities["DistilBERT"] = peers.load_polarity_scorer(f"hf:{peers.DISTILBERT}")
    polarities["nlptown"] = peers.load_polarity_scorer(f"hf:{peers.NLPTOWN}")
    for name, score_polarity in polarities.items():
        results = [
            compute_balanced_accuracy(score_polarity, drop_neutral(table, 500))
            for table in tables.values()
        ]
        by_table = dict(zip(tables, results, strict=True))
        print_result(name, **by_table, mean_of_first_four=np.mean(results[:4]))


def compare_with_pipeline(data):
    """A Hugging Face classifier through senti-ray, and through its own pipeline."""
    import transformers

    baseline = transformers.pipeline("text-classification", peers.DISTILBERT, device="cpu")
    candidate = senti_ray.load(f"hf:{peers.DISTILBERT}")
    for name, rows in {"kotzias_yelp": 600, "clothing": 200}.items():
        texts = read_reviews(data / f"reviews/{name}.parquet").text[:rows].tolist()
        same = np.mean(
            np.equal(candidate.predict(texts), [results["label"] for results in baseline(texts)])
        )
        seconds = time_call(candidate.predict, texts)
        ratios = {
            size: time_call(lambda: baseline(texts, batch_size=size)) / seconds  # noqa: B023
            for size in (1, 8, 32)
        }
        print_result(name, reviews_per_second=rows / seconds, same_label=same, speedups=ratios)


def compare_with_teacher(table, teacher, budget):
    """From up to 20,000 reviews of `table`, without their labels."""
    test = drop_neutral(table[:3000], 500)
    with tempfile.TemporaryDirectory() as directory:
        table[["text"]][3000:23_000].to_parquet(f"{directory}/in.parquet", index=False)
        run, options = f"{directory}/run", {"budget": budget}
        result = senti_ray.distill(teacher, f"{directory}/in.parquet", run, **options)
        models = {"teacher": teacher, "student": run}
        results = {
            name: compute_balanced_accuracy(peers.load_polarity_scorer(m), test)
            for name, m in models.items()
        }
    print_result("balanced accuracy", **results, details=result["teacher"])


def compare_with_few_labels(domains):
    """Macro F1 of three classes from 1,000 labels."""
    for name, table in domains.items():
        results = []
        for split in range(SPLIT_COUNT):
            table = table.sample(frac=1, random_state=split)
            training, test = table[:1000], table[1000:5000]
            models = train_model(training, from_model="base"), peers.fit_tfidf(training, "f1_macro")
            predictions = (model.predict(test.text) for model in models)
            results.append([100 * f1_score(test.label, p, average="macro") for p in predictions])
        candidate, baseline = np.mean(results, axis=0)
        print_result(f"{name}, macro F1", from_base=candidate, tfidf=baseline)


def compare_on_rare_class(domains):
    """Average precision for the unhappy, with default settings: as they come, or at 2%."""
    for name, table in domains.items():
        table = table.assign(label=np.where(table.label == "negative", "unhappy", "ok"))
        unhappy, ok = table[table.label == "unhappy"], table[table.label == "ok"][:8000]
        if len(unhappy) > len(ok) / 5:
            unhappy = unhappy[: len(ok) // 49]
        results = []
        for split in range(SPLIT_COUNT):
            table = pd.concat([unhappy, ok]).sample(frac=1, random_state=split)
            training, test = table[: len(table) * 2 // 3], table[len(table) * 2 // 3 :]
            models = train_model(training), peers.fit_tfidf(training, RANKING)
            scores = (model.predict_proba(test.text)[:, 1] for model in models)
            results.append([average_precision_score(test.label == "unhappy", s) for s in scores])
        candidate, baseline = np.mean(results, axis=0)
        fraction = len(unhappy) / len(table)
        print_result(f"{name}, {fraction:.1%} unhappy", senti_ray=candidate, tfidf=baseline)


def measure_few_labels(
    data: Path,
    part: Annotated[list[str] | None, Option(help="ready, pipeline, distill, warm, rare")] = None,
    domain: list[Path] | None = None,
    teacher: str = f"hf:{peers.DISTILBERT}",
    budget: int = 60_000,
):
    """Compare with the usual baselines. This downloads two Hugging Face models.

    DATA holds reviews/*.parquet, as docs/base.md lists them, and wild/amazon_alexa.tsv. A domain is
    a Parquet file that `base` was not trained on, with `text`, and stars or sentiments as `label`.
    """
    paths = [data / "wild/amazon_alexa.tsv", *(domain or [])]
    domains = {path.stem: read_reviews(path) for path in paths}
    parts = {
        "ready": partial(compare_without_labels, data, domains),
        "pipeline": partial(compare_with_pipeline, data),
        "distill": partial(compare_with_teacher, [*domains.values()][-1], teacher, budget),
        "warm": partial(compare_with_few_labels, domains),
        "rare": partial(compare_on_rare_class, domains),
    }
    for name in part or parts:
        parts[name]()
