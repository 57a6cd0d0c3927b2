import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import senti_ray
from senti_ray import InputError
from senti_ray.training.segments import select_segments
from senti_ray.workflows import distill
from senti_ray.writers.part_writer import PartWriter
from tests.model.tiny_transformer import save_transformer
from tests.reviews import TINY, make_reviews, write

SETTINGS = TINY | {"training.batch_size": 32}


@pytest.fixture
def source(tmp_path):
    reviews = make_reviews(1200).rename(columns={"text": "remark"}).drop(columns="label")
    reviews.loc[5, "remark"] = None
    return write(reviews, tmp_path / "reviews.csv")


def run_distill(teacher, source, name="run", **options):
    options = {"budget": 3000, "settings": SETTINGS, "text_column": "remark"} | options
    return senti_ray.distill(teacher, source, source.with_name(name), **options)


def test_a_review_is_split_into_sentences_and_clauses():
    review = "Lovely view.Cold room, but kind staff!<br />Mr. X agrees"
    texts = {text for _, text in select_segments([review], 24, seed=0)}
    assert {review, "Lovely view.", "Cold room, but kind staff!", "Cold room"} <= texts


@given(st.lists(st.text("ab .,\n", min_size=1).filter(str.strip)), st.integers(0, 60))
def test_segments_are_distinct_parts_of_their_reviews_within_the_budget(reviews, budget):
    segments = select_segments(reviews, budget, seed=0)
    assert bool(reviews and budget) <= len(segments) <= budget
    assert len({text for _, text in segments}) == len(segments)
    assert all(
        " ".join(text.split()) in " ".join(reviews[index].split()) for index, text in segments
    )


def test_a_student_learns_from_a_teacher_and_no_review_stays_in_the_run(model, source, tmp_path):
    result = run_distill(model, source)
    assert result["teacher"]["agreement"] > 0.9
    assert 30 < result["teacher"]["rows"] < 100
    report = (tmp_path / "run/report.html").read_text()
    assert f"<b>{result['teacher']['agreement']:.2%}</b>agreement" in report
    assert f"<b>{result['teacher']['times_as_fast']:,.1f}</b>times as fast" in report
    assert not (tmp_path / "run/teaching").exists()
    held_out = write(make_reviews(300, seed=1), tmp_path / "b.csv")
    assert senti_ray.evaluate(tmp_path / "run", held_out)["accuracy"] > 0.9
    assert senti_ray.load(tmp_path / "run").text_columns == ("remark",)
    assert run_distill(model, source) == result
    with pytest.raises(InputError, match="budget = 3000, not 2000"):
        run_distill(model, source, budget=2000)


def test_the_teacher_labels_no_text_twice_and_none_past_the_budget(
    model, source, tmp_path, monkeypatch, small_shards
):
    take, rows = PartWriter.take, []

    def fail_once(sink, shard, table, scores):
        rows.append(len(table))
        if len(rows) == 5:
            rows[-1] = 0
            raise OSError("The disk is full.")
        return take(sink, shard, table, scores)

    monkeypatch.setattr(PartWriter, "take", fail_once)
    monkeypatch.setattr(distill, "MAX_LOCAL_SHARDS", 100)
    options = {"teaching": tmp_path / "kept", "budget": 1000}
    with pytest.raises(OSError, match="disk is full"):
        run_distill(model, source, **options)
    run_distill(model, source, **options)
    run_distill(model, source, "other", **options, settings=SETTINGS | {"training.seed": 1})
    segments, held_out = (
        pd.read_parquet(tmp_path / "kept" / name) for name in ("pieces", "held-out")
    )
    assert 900 < sum(rows) == len(segments) + len(held_out) <= 1000
    assert not set(segments.review) & set(held_out.review)
    with pytest.raises(InputError, match="Set teaching to"):
        run_distill(model, source, "third", teaching=tmp_path / "kept")


def test_true_labels_teach_what_the_teacher_does_not_know(model, source, tmp_path):
    words = {"negative": "naff", "positive": "ace"}
    labelled = make_reviews(600, longest=3)
    labelled["remark"] = [f"{words[row.label]} {row.id}" for row in labelled.itertuples()]
    run_distill(model, source, labelled=write(labelled, tmp_path / "true.csv"))
    assert senti_ray.load(tmp_path / "run").predict(list(words.values())) == list(words)

    unknown = write(labelled.replace({"positive": "happy"}), tmp_path / "other.csv")
    with pytest.raises(InputError, match="happy"):
        run_distill(model, source, "refused", labelled=unknown)
    assert not (tmp_path / "refused").exists()


def test_a_hugging_face_classifier_teaches(source, tmp_path):
    result = run_distill(save_transformer(tmp_path / "bert"), source, budget=600)
    assert senti_ray.load(tmp_path / "run").labels == ["NEGATIVE", "POSITIVE"]
    assert result["teacher"]["times_as_fast"] > 0
