"""Tables that the caller holds."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.readers.listing import list_inputs
from senti_ray.readers.source import open_files
from senti_ray.schema.labels import LabelMap, format_label_rules
from senti_ray.schema.options import InputOptions
from tests.reviews import TINY, make_reviews, write

REVIEWS = make_reviews(300)


def test_a_table_gets_the_columns_and_scores_of_bulk_scoring(model, tmp_path):
    frame = REVIEWS.assign(Error="E", text=REVIEWS.text.mask(REVIEWS.id == 3))
    senti_ray.score(model, write(frame, tmp_path / "a.parquet"), tmp_path / "out")
    expected = pd.read_parquet(tmp_path / "out")
    pd.testing.assert_frame_equal(model.score(frame), expected)
    for rows in pa.table(frame), pa.record_batch(frame):
        actual = model.score(rows)
        assert type(actual) is type(rows)
        pd.testing.assert_frame_equal(actual.to_pandas(), expected)


def test_a_frame_keeps_its_index_and_its_own_values(model):
    frame = pd.DataFrame({"a": ["great", "\ud800", None], 7: [1, "x", {}]}, [5, 5, 2], dtype=object)
    actual = model.score(frame, text_column="a")
    pd.testing.assert_frame_equal(actual[["a", 7]], frame)
    assert actual.error.isna().tolist() == [True, False, False]
    assert list(frame) == ["a", 7]


@pytest.mark.parametrize("texts", [[], [np.nan], pd.Categorical(["dull", None])])
def test_a_batch_may_be_empty_or_hold_no_text(model, texts):
    actual = model.score(pd.DataFrame({"text": texts}))
    np.testing.assert_array_equal(actual.prob_positive, model.predict_proba(list(texts))[:, 1])


@pytest.mark.parametrize("rows", [["great"], {"text": ["great"]}, REVIEWS.text, REVIEWS[["id"]]])
def test_what_is_no_table_of_texts_is_refused(model, rows):
    with pytest.raises(InputError, match=r"is no table|no text column"):
        model.score(rows)


def test_commands_read_a_table_as_they_do_its_file(model, tmp_path):
    file = write(REVIEWS, tmp_path / "a.parquet")
    views = pa.schema({"id": "int64", "text": pa.string_view(), "label": pa.string_view()})
    for rows in REVIEWS, pa.table(REVIEWS).cast(views):
        results = [senti_ray.evaluate(model, source) | {"inputs": None} for source in (rows, file)]
        assert results[0] == results[1]
        assert senti_ray.inspect(rows) | {"formats": 0} == senti_ray.inspect(file) | {"formats": 0}


def test_a_run_knows_its_table_and_its_map_however_they_are_given(tmp_path):
    def train(rows, label_map):
        options = {"validation": REVIEWS[:50], "settings": TINY | {"training.epochs": 1}}
        return senti_ray.train(rows, tmp_path, label_map=label_map, **options)

    stars = REVIEWS[50:].assign(label=REVIEWS.id % 3)
    first = train(stars, {0: "negative", 1: "negative", 2: "positive"})
    assert (
        json.loads((tmp_path / "run.json").read_text())["--label-map"] == "0,1=negative 2=positive"
    )
    assert train(pd.concat([stars[:9], stars[9:]]), "2=positive 0=negative 1=negative") == first
    with pytest.raises(InputError, match="other data"):
        train(stars[1:], "0,1=negative 2=positive")


@pytest.mark.parametrize("rules", [{"very bad": "it's bad", (1, 2): 0}, {"1,5": "a", "x=y": "b"}])
def test_a_stored_map_means_what_its_dict_did(rules):
    assert LabelMap.parse(format_label_rules(rules)) == LabelMap.parse(rules)


def test_a_shard_travels_with_its_own_rows_alone(small_shards):
    shards = open_files(list_inputs(make_reviews(3000)), InputOptions()).shards
    assert max(len(pickle.dumps(shard)) for shard in shards) < 10_000
