import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from senti_ray import InputError
from senti_ray.engines.factory import build_engine, softmax
from senti_ray.schema.labels import LabelMap
from senti_ray.schema.options import InputOptions
from senti_ray.settings.loading import load_settings
from senti_ray.settings.schema import TrainingSettings
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import read_record
from senti_ray.training import loop as loop_module
from senti_ray.training import prepared as prepared_module
from senti_ray.training.checkpoint import limit_to_one_thread, restore, snapshot
from senti_ray.training.data import TrainingData
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.loop import Trainer
from senti_ray.training.plan import plan_epoch
from senti_ray.training.prepared import TokenizedCorpus
from senti_ray.training.preparing import prepare
from senti_ray.training.run_directory import RunDirectory
from tests.reviews import TINY, make_reviews, write

TEACHER_LABELS = ["negative", "neutral", "positive"]


@pytest.fixture(autouse=True)
def as_a_worker():
    with limit_to_one_thread():
        yield


def loop_over(folder, reviews, overrides=None, device="cpu", **others):
    settings = load_settings(
        overrides=TINY | {"ngrams.order": 0, "ngrams.baselines": False} | (overrides or {})
    )
    paths = {
        role: write(frame, folder / f"{role}.parquet")
        for role, frame in {"training": reviews, **others}.items()
        if frame is not None
    }
    source = TrainingInput.of(paths, InputOptions(), None, TEACHER_LABELS * ("taught" in paths))
    data = TrainingData(TokenizedCorpus(Location.from_uri(folder / "prepared")), settings)
    prepare(source, source.sources, data)
    for make in data.missing().values():
        make()
    return Trainer(data, torch.device(device))


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=200), st.integers(1, 20))
def test_a_plan_holds_each_row_once_within_its_limits(lengths, size):
    lengths, rows = np.array(lengths), np.arange(len(lengths))[::2]
    settings = TrainingSettings(batch_size=size, batch_tokens=3000, max_length=1000)
    batches = plan_epoch(rows, lengths, settings, epoch=1)
    assert sorted(np.concatenate(batches)) == rows.tolist()
    assert all(len(b) <= size and len(b) * min(lengths[b].max(), 1000) <= 3000 for b in batches)


def test_input_sorted_by_label_in_many_shards_is_learned(tmp_path, small_shards):
    reviews = make_reviews(1500)
    reviews.loc[::3, ["text", "label"]] = [
        [f"the film was so so {n}", "neutral"] for n in range(500)
    ]
    reviews.loc[1, "text"], reviews.loc[2, "text"] = None, "great " * 100_000
    loop = loop_over(
        tmp_path, reviews.sort_values("label"), {"training.epochs": 10, "training.patience": 10}
    )
    assert loop.labels == ["negative", "neutral", "positive"]
    assert len(loop.split.training) + len(loop.split.validation) == 1499
    *_, last = loop.run()
    assert last.validation["rows"] == len(loop.split.validation)
    assert last.validation["accuracy"] > 0.95


def test_training_stops_early_and_keeps_the_best_epoch(tmp_path):
    reviews = make_reviews(400)
    opposite = make_reviews(400, seed=1).replace({"positive": "negative", "negative": "positive"})
    loop = loop_over(tmp_path, reviews, {"training.epochs": 30}, validation=opposite)
    weights = [loop.learner.get_averaged_weights()["head.weight"] for _ in loop.run()]
    assert len(weights) == loop.best.epoch + 2 < 30
    assert np.array_equal(loop.best_weights["head.weight"], weights[-3])


@pytest.mark.parametrize("pauses", [1, 3, 7])
def test_a_checkpoint_resumes_exactly_also_within_an_epoch(tmp_path, monkeypatch, pauses):
    monkeypatch.setattr(loop_module, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop_module, "CHECKPOINT_STEPS", 20)
    settings = {"training.self_training": 2, "ngrams.order": 2}
    whole, resumed = (
        loop_over(tmp_path / name, make_reviews(200), settings, unlabelled=make_reviews(90, 1))
        for name in "ab"
    )
    running = whole.run()
    for _ in range(pauses):
        next(running)
    restore(resumed, snapshot(whole))
    losses = [[epoch and epoch.loss for epoch in run] for run in (resumed.run(), running)]
    assert losses[0] == losses[1] != []


def test_self_training_passes_on_what_the_ngram_term_knows(tmp_path):
    settings = {"ngrams.order": 2, "training.self_training": 2, "training.epochs": 2}
    others = {"unlabelled": make_reviews(4000, 1), "validation": make_reviews(300, 2)}
    taught, alone = (
        [
            *loop_over(
                tmp_path / f"{n}",
                make_reviews(150),
                settings | {"training.self_training": n},
                **others,
            ).run()
        ][-1]
        for n in (2, None)
    )
    assert taught.validation["network_accuracy"] > alone.validation["network_accuracy"] + 0.03


def as_taught(reviews, sure):
    """As a teacher scores them that gives the rest to "neutral", which never wins."""
    return reviews[["text"]].assign(
        review=np.arange(len(reviews)),
        prob_positive=sure * (reviews.label == "positive"),
        prob_neutral=1 - sure,
        prob_negative=sure * (reviews.label == "negative"),
    )


def test_a_student_learns_the_teachers_distribution_and_not_only_its_label(tmp_path, small_shards):
    taught = as_taught(make_reviews(2000), 0.7)
    taught.loc[0, ["prob_negative", "prob_neutral", "prob_positive"]] = None
    loop = loop_over(tmp_path, None, {"training.dropout": 0, "ngrams.order": 2}, taught=taught)
    assert 0 not in [*loop.split.training, *loop.split.validation]
    *_, last = loop.run()
    assert last.validation["accuracy"] > 0.95
    network = build_engine("cpu", loop.settings.network, loop.learner.get_averaged_weights())
    found = softmax(network.logits(*loop.split.reviews.take(loop.split.validation)), 1)
    assert found[:, 1].mean() == pytest.approx(0.3, abs=0.03)


def test_taught_rows_join_true_labels_and_only_true_labels_validate(tmp_path, monkeypatch):
    monkeypatch.setattr(prepared_module, "FEW_LABELS", 100)
    reviews = make_reviews(100)
    taught = as_taught(pd.concat([reviews, make_reviews(50, 1)]), 0.75)
    split = loop_over(tmp_path, reviews, taught=taught).split
    assert len(split.validation) == 8
    assert split.validation.max() < 100
    assert not {*(split.validation + 100)} & {*split.training}  # the same texts, as taught
    surest = split.targets[split.training].max(axis=1)
    assert surest.tolist() == [1] * 92 + [0.75] * 142


def test_a_few_true_labels_all_train_beside_a_teacher(tmp_path):
    taught = as_taught(make_reviews(200, 1), 0.75)
    split = loop_over(tmp_path, make_reviews(100), taught=taught).split
    assert set(range(100)) < set(split.training)
    assert len(split.validation) == 16


def test_the_split_does_not_depend_on_the_vocabulary(tmp_path):
    splits = [
        loop_over(tmp_path / f"{n}", make_reviews(300), {"text.vocabulary_size": n}).split
        for n in (3, 99)
    ]
    np.testing.assert_array_equal(splits[0].validation, splits[1].validation)


def test_the_vocabulary_sees_unlabelled_text_but_not_validation_text(tmp_path):
    reviews = make_reviews(50)
    others = {
        "validation": reviews.assign(text="hidden"),
        "unlabelled": reviews.assign(text="extra"),
    }
    loop = loop_over(tmp_path, reviews, **others)
    assert {"hidden", "extra"} & set(
        TokenizedCorpus(Location.from_uri(tmp_path / "prepared")).tokenizer().vocabulary
    ) == {"extra"}
    assert (len(loop.split.training), len(loop.split.validation)) == (50, 50)


def test_divergence_names_the_setting(tmp_path):
    loop = loop_over(tmp_path, make_reviews(200), {"training.learning_rate": 1e30})
    with pytest.raises(InputError, match="learning_rate"):
        next(loop.run())


def test_a_run_directory_is_only_for_the_run_that_made_it(tmp_path):
    path, run = (
        write(make_reviews(9), tmp_path / "a.csv"),
        RunDirectory(Location.from_uri(tmp_path / "run")),
    )

    def identity(overrides=None, **options):
        settings = load_settings(overrides=overrides)
        return TrainingInput.of({"training": path}, InputOptions(**options)).identity(settings)

    run.begin(identity(), load_settings())
    run.check(identity())
    with pytest.raises(InputError, match=r"training\.seed = 0, not 1"):
        run.check(identity({"training.seed": 1}))
    with pytest.raises(InputError, match="label_column"):
        run.check(identity(label_column="id"))
    with pytest.raises(InputError, match=r"holds a\.csv"):
        RunDirectory(Location.from_uri(tmp_path)).check(identity())
    write(make_reviews(10), path)
    with pytest.raises(InputError, match="other data"):
        run.check(identity())


def test_a_format_1_run_still_opens(model_path):
    run = RunDirectory(Location.from_uri(model_path.parent))
    stored = read_record(run.location / "run.json", 1)
    settings = load_settings(config=model_path.parent / "settings.yaml")
    run.check(
        TrainingInput({}, InputOptions(), LabelMap()).identity(settings) | {"data": stored["data"]}
    )
    assert run.is_finished()
    assert run.result()["validation"]["accuracy"] > 0.95


def test_neither_a_sentence_nor_a_text_is_on_both_sides_of_the_split(tmp_path, small_shards):
    reviews = make_reviews(900).assign(SentenceId=np.arange(900) // 9)
    reviews.loc[::9, "text"] = "The film"
    split = loop_over(tmp_path, reviews).split
    trained, held = reviews.iloc[split.training], reviews.iloc[split.validation]
    assert set(trained.SentenceId).isdisjoint(held.SentenceId)
    assert set(trained.text).isdisjoint(held.text)
    assert split.repeats == held.SentenceId.nunique() == 900 - len(trained) - len(held) > 0


def test_balancing_lets_a_rare_class_win_the_texts_that_it_is_typical_of(tmp_path):
    reviews = make_reviews(4000)
    reviews["label"] = np.where(
        (reviews.label == "negative") & (reviews.id % 5 == 0), "rare", "usual"
    )
    recalls = []
    for balance in (0, 1):
        *_, last = loop_over(
            tmp_path / f"{balance}", reviews, {"training.class_balance": balance}
        ).run()
        recalls.append(last.validation["recall"][0])
    assert recalls[0] < 0.3 < 0.6 < recalls[1]
