"""Whole runs on small inputs, which start no Ray."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import senti_ray
from senti_ray.networks.network import KINDS
from senti_ray.readers.listing import list_inputs
from senti_ray.training.learner import TrainStep
from tests.reviews import TINY, make_reviews, write

HELD_OUT = make_reviews(300, seed=7, longest=6)
SHORT = {"training.batch_size": 16, "training.epochs": 6, "training.learning_rate": 0.005}


def accuracy(run):
    return np.mean(senti_ray.load(run).predict(HELD_OUT.text) == HELD_OUT.label)


def test_a_run_leaves_its_figures_beside_the_baselines(trained):
    metrics = json.loads((trained / "metrics.json").read_text())
    assert len(metrics["baselines"]) == 4
    assert all(found["accuracy"] > 0.7 for found in metrics["baselines"].values())
    assert metrics["validation"]["accuracy"] > 0.95 < accuracy(trained)
    assert "<svg" in (trained / "report.html").read_text()


def test_the_saved_model_gives_the_validation_figures(tmp_path):
    source, held_out = (
        write(make_reviews(200), tmp_path / "a.csv"),
        write(HELD_OUT, tmp_path / "b.csv"),
    )
    run = senti_ray.train(source, tmp_path / "run", validation=held_out, settings=TINY)
    assert senti_ray.evaluate(tmp_path / "run", held_out)["loss"] == pytest.approx(
        run["validation"]["loss"]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_each_network_trains_and_scores(kind, tmp_path):
    source = write(make_reviews(500, longest=6), tmp_path / "a.csv")
    settings = {"network.kind": kind, "network.filter_width": [1, 3], "ngrams.order": 0}
    settings["training.epochs"] = 6 if kind == "mlp" else 3  # a mean vector learns "not" slowly
    senti_ray.train(
        source, tmp_path / "run", settings=TINY | settings | {"ngrams.baselines": False}
    )
    senti_ray.score(tmp_path / "run", write(HELD_OUT, tmp_path / "b.csv"), tmp_path / "out")
    assert (pd.read_parquet(tmp_path / "out").predicted_label == HELD_OUT.label).mean() > 0.85
    assert senti_ray.load(tmp_path / "run").engine == ("reference" if kind == "cnn-lstm" else "cpu")


@pytest.mark.parametrize("preset", ["paper-lstm", "paper-lstm-cnn"])
def test_each_preset_learns(preset, tmp_path):
    source = write(make_reviews(500, longest=6), tmp_path / "a.csv")
    senti_ray.train(source, tmp_path / "run", preset=preset, settings=SHORT)
    assert accuracy(tmp_path / "run") > 0.85


def test_the_best_preset_trains_on_unlabelled_text_from_its_seventh_epoch(tmp_path, monkeypatch):
    def step(learner, share, rate):
        soft.append((share.targets.max(axis=1) < 1).sum())
        rows.append(share.global_row_count)
        return real(learner, share, rate)

    real, rows, soft = TrainStep.step, [], []
    monkeypatch.setattr(TrainStep, "step", step)
    run = senti_ray.train(
        write(make_reviews(500, longest=6), tmp_path / "a.csv"),
        tmp_path / "run",
        unlabelled=write(make_reviews(200, 1)[["text"]], tmp_path / "b.csv"),
        preset="best",
        settings=SHORT | {"training.epochs": 8, "training.patience": 8},
    )
    assert sum(rows) == 8 * sum(run["classes"]) + 2 * 200
    assert 0 < sum(soft) <= 2 * 200
    assert run["history"][-1]["validation"]["network_accuracy"] > 0.85 < accuracy(tmp_path / "run")


def test_a_run_that_was_interrupted_on_python_3_12_resumes(tmp_path):
    """The sample has had one epoch. Its input is written again, so it has another path and time."""
    run = shutil.copytree(Path(__file__).parents[1] / "data/interrupted-run-v1", tmp_path / "run")
    source = write(make_reviews(200, longest=6), tmp_path / "a.csv")
    identity = json.loads((run / "run.json").read_text())
    identity["data"] = {"training": [list_inputs(source)[0].version]}
    (run / "run.json").write_text(json.dumps(identity))
    [first], *_ = json.loads((run / ".status.json").read_text())
    history = senti_ray.train(source, run, settings=TINY)["history"]
    assert (history[0], len(history)) == (first, 3)
    assert history[-1]["loss"] < first["loss"]
    assert accuracy(run) > 0.85


def test_one_class_is_refused_and_leaves_the_folder_free(tmp_path):
    source = write(make_reviews(50).assign(label="good"), tmp_path / "a.csv")
    with pytest.raises(senti_ray.InputError, match="only one class, 'good'"):
        senti_ray.train(source, tmp_path / "run")
    assert not any((tmp_path / "run").iterdir())


def test_a_file_of_vectors_sets_the_width_and_must_fit_the_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = write(make_reviews(50), tmp_path / "a.csv")
    (tmp_path / "vectors.txt").write_text("zebra 0.1 0.2 0.3\n")
    settings = {"vectors.source": "vectors.txt"}
    with pytest.raises(senti_ray.InputError, match=r"^\S+ has a vector for none"):
        senti_ray.train(source, "run", settings=settings)
    (tmp_path / "vectors.txt").write_text("great 0.1 0.2 0.3\nawful -0.1 0 0\nZebra 1 0 0\n")
    senti_ray.train(source, "run", settings=settings)
    assert senti_ray.load("run").network.embedding_dim == 3
    assert senti_ray.load("run").tokenizer.vocabulary[-1] == "zebra"
