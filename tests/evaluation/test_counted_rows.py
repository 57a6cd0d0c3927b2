"""Which rows are counted in training and in evaluation."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.evaluation.metrics import MetricAccumulator
from tests.reviews import TINY, make_reviews, write

QUICK_SETTINGS = TINY | {"training.epochs": 1, "ngrams.baselines": False}
REVIEWS = make_reviews(300).drop_duplicates("text")[:200]


@pytest.fixture
def train(tmp_path):
    def train(frame, **options):
        source = write(frame, tmp_path / "a.csv")
        return senti_ray.train(source, tmp_path / "run", **{"settings": QUICK_SETTINGS, **options})

    return train


@pytest.fixture
def evaluate(tmp_path):
    return lambda frame, model=tmp_path / "run", **options: senti_ray.evaluate(
        model, write(frame, tmp_path / "c.csv"), **options
    )


def test_copies_of_validation_rows_are_not_trained_on(train, evaluate, tmp_path):
    held_out = REVIEWS[:50].assign(text=REVIEWS.text.str.upper())
    run = train(REVIEWS, validation=write(held_out, tmp_path / "b.csv"))
    assert (sum(run["classes"]), run["validation"]["rows"]) == (150, 50)

    model = shutil.copytree(tmp_path / "run/model", tmp_path / "copy")
    metrics = evaluate(REVIEWS, model)
    assert (metrics["rows"], metrics["copied_rows"]) == (50, 150)
    assert metrics["confusion"] == run["validation"]["confusion"]
    with pytest.raises(InputError, match="trained on the text of all 150"):
        evaluate(REVIEWS[50:])
    assert evaluate(REVIEWS, with_copies=True)["rows"] == 200


def test_a_finished_run_keeps_no_review_outside_its_report(train, tmp_path):
    train(REVIEWS.assign(text="Call 5558675309 now. " + REVIEWS.text))
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert {path.name for path in files if b"5558675309" in path.read_bytes()} <= {"report.html"}
    assert not [path for path in files if path.suffix == ".arrow"]


def test_a_map_keeps_the_models_own_labels_and_names_what_it_drops(evaluate, model):
    reviews = REVIEWS.replace({"positive": "pos"})
    reviews.iloc[:3, 2] = ["1.5", "1.5", None]
    metrics = evaluate(reviews, model, label_map="pos=positive")
    assert (metrics["rows"], metrics["unlabelled_rows"]) == (197, 1)
    assert (metrics["dropped_rows"], metrics["dropped_labels"]) == (2, {"1.5": 2})


def test_a_model_remembers_its_map(train, evaluate):
    stars = REVIEWS.replace({"negative": "1", "positive": "5"})
    stars.iloc[::10, 2] = "3"
    train(stars[:100], label_map="1,2=0 4,5=1")
    metrics = evaluate(stars[100:])
    assert (metrics["rows"], metrics["dropped_labels"]) == (90, {"3": 10})
    mapped = stars[100:].query("label != '3'").replace({"1": "0", "5": "1"})
    assert evaluate(mapped)["confusion"] == metrics["confusion"]
    with pytest.raises(InputError, match=r"does not know.*'great'"):
        evaluate(stars[100:].replace({"5": "great"}))


def test_minus_one_beside_stars_is_no_class(train, evaluate):
    stars = REVIEWS.assign(label=[-1, 1, 2, 5] * 50)
    assert train(stars[:100])["validation"]["labels"] == [1, 2, 5]
    assert evaluate(stars[100:])["dropped_labels"] == {"-1": 25}


def test_several_columns_are_crossed(evaluate, model):
    reviews = REVIEWS.assign(shop=["de", "fr"] * 100, year=[1] * 120 + [2] * 80)
    metrics = evaluate(reviews, model, by=["shop", "year"])["by"]
    rows = {value: group["rows"] for value, group in metrics.items()}
    assert rows == {"de / 1": 60, "de / 2": 40, "fr / 1": 60, "fr / 2": 40}


def test_a_label_with_no_true_row_does_not_halve_the_macro_f1():
    probabilities = np.eye(2)[[1] * 97 + [0] * 3]
    metrics = MetricAccumulator.from_predictions(probabilities, np.ones(100, int)).compute_metrics(
        ["bad", "good"]
    )
    assert metrics["macro_f1"] == pytest.approx(2 * 97 / 197)


def test_a_class_that_occurs_in_one_group_is_trained_on(train):
    reviews = REVIEWS.assign(shop=np.arange(200) // 10)
    reviews.iloc[5::20, 2] = list("qrstuvwxyz")
    keep_all = {label: label for label in reviews.label}
    run = train(reviews, group_column="shop", label_map=keep_all)
    assert run["classes"][2:] == [1] * 10
    assert run["validation"]["rows"] == 20


def test_a_setting_that_the_run_did_not_store_is_compared_with_its_default(train, tmp_path):
    settings = {
        "settings": QUICK_SETTINGS,
        "output": tmp_path / "run",
        "inputs": tmp_path / "a.csv",
    }
    run, file = train(REVIEWS), tmp_path / "run/run.json"
    stored = json.loads(file.read_text())
    del stored["training.seed"]
    file.write_text(json.dumps(stored))
    assert senti_ray.train(**settings) == run
    with pytest.raises(InputError, match=r"training\.seed = 0, not 7"):
        senti_ray.train(**settings | {"settings": QUICK_SETTINGS | {"training.seed": 7}})


def test_a_corrupt_parquet_page_counts_as_a_bad_file(tmp_path, model):
    write(REVIEWS[:100], tmp_path / "in/a.parquet")
    REVIEWS[100:].to_parquet(path := tmp_path / "in/b.parquet", index=False, row_group_size=20)
    data, start = path.read_bytes(), pq.read_metadata(path).row_group(4).column(1).data_page_offset
    path.write_bytes(data[:start] + b"\xff" * 30 + data[start + 30 :])
    with pytest.raises(InputError, match=r"b\.parquet is damaged"):
        senti_ray.evaluate(model, tmp_path / "in")
    assert senti_ray.evaluate(model, tmp_path / "in", max_bad_files=1)["rows"] == 100
    run = senti_ray.train(
        tmp_path / "in", tmp_path / "run", settings=QUICK_SETTINGS, max_bad_files=1
    )
    assert sum(run["classes"]) + run["validation"]["rows"] == 100


def test_a_report_replaces_only_a_report(evaluate, model, tmp_path):
    for _ in range(2):
        evaluate(REVIEWS, model, report=tmp_path / "report.html")
    (tmp_path / "index.html").write_text("<h1>Our shop</h1>")
    with pytest.raises(InputError, match="not a senti-ray report"):
        evaluate(REVIEWS, model, report=tmp_path / "index.html")
    assert (tmp_path / "index.html").read_text() == "<h1>Our shop</h1>"


def test_a_stored_model_keeps_its_text_hashes_and_label_map(evaluate, model_path):
    stars = make_reviews(400).replace({"negative": "1", "positive": "5"})
    metrics = evaluate(stars, model_path.parents[1] / "model-v2")
    assert (metrics["copied_rows"], metrics["rows"]) == (276, 124)
