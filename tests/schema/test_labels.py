from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from senti_ray import InputError
from senti_ray.readers.listing import list_inputs
from senti_ray.readers.shards import read_shards
from senti_ray.readers.source import open_files
from senti_ray.schema.labels import LabelMap, get_label_positions, has_placeholder
from senti_ray.schema.options import InputOptions
from senti_ray.schema.split import stratified_split
from senti_ray.training.labels import choose_labels
from tests.reviews import write


def read_labels(path, cells, label_map=None):
    write(pd.DataFrame({"text": "words", "Sentiment": cells}), path)
    corpus = open_files(list_inputs(path), InputOptions(), labelled=True)
    [(_, table)] = read_shards(corpus.shards, corpus.columns.schema)
    parsed_map, column = LabelMap.parse(label_map), table["Sentiment"]
    labels = choose_labels(
        parsed_map.count_labels(column, np.ones(len(cells), bool)), corpus, parsed_map
    )
    return labels, parsed_map.encode_classes(column, labels).tolist()


@pytest.mark.parametrize(
    ("suffix", "cells", "labels", "classes"),
    [
        ("csv", ["Good", " good", "Good", "Bad", "", "NA"], ["Bad", "Good"], [1, 1, 1, 0, -1, -1]),
        ("csv", ["10", "2", "-1"], [-1, 2, 10], [2, 1, 0]),
        ("csv", ["5", "5.0", "4.5"], [4.5, 5.0], [1, 1, 0]),
        ("csv", ["01", "02"], ["01", "02"], [0, 1]),
        ("parquet", ["10", "2"], ["2", "10"], [1, 0]),
        ("parquet", [1.0, np.nan, 5.0], [1.0, 5.0], [0, -1, 1]),
        ("parquet", [True, False], [False, True], [1, 0]),
        ("jsonl", [1, 0], [0, 1], [1, 0]),
        ("tsv", ["positive", "very negative"], ["very negative", "positive"], [1, 0]),
    ],
)
def test_labels_keep_their_spelling_and_type(tmp_path, suffix, cells, labels, classes):
    assert repr(read_labels(tmp_path / f"a.{suffix}", cells)) == repr((labels, classes))


def test_a_map_merges_labels_and_drops_those_it_omits(tmp_path):
    result = read_labels(tmp_path / "a.parquet", [1.0, 2, 3, 5], "1,2=bad 4,5='very good'")
    assert result == (["bad", "very good"], [0, 0, -1, 1])


@pytest.mark.parametrize(
    ("cells", "label_map", "message"),
    [
        (["good", "Good"], None, "only one class"),
        (["", ""], None, "no labels"),
        (range(100), None, "looks like an id"),
        ([1, 2], "1=bad 1=good", "label_map"),
        ([1, 2], "1:bad", "label_map"),
    ],
)
def test_labels_that_cannot_be_learned_are_refused(tmp_path, cells, label_map, message):
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "a.csv", cells, label_map)


def test_the_split_is_stratified_and_keeps_copies_together():
    classes = np.repeat([0, 1, 2, 3], [1800, 200, 4, 2])
    held_out = stratified_split(classes, np.arange(len(classes)) // 2, 0.1, seed=0)
    assert np.bincount(classes[held_out], minlength=4).tolist() == [180, 20, 2, 0]
    assert np.array_equal(held_out[::2], held_out[1::2])


@pytest.mark.parametrize("missing", ["None", "#N/A", "\\N", "<NA>", "NULL", "#DIV/0!", "?", "-"])
def test_a_missing_value_is_no_class(tmp_path, missing):
    assert read_labels(tmp_path / "a.csv", ["0", missing, "1"]) == ([0, 1], [0, -1, 1])


@pytest.mark.parametrize(
    ("cells", "column", "is_placeholder"),
    [
        ("-1 1 2 3", "label", True),
        ("-1.0 0 1 2 3 4", "label", True),
        ("-1 1", "label", False),
        ("-2 -1 0 1 2", "label", False),
        ("-1 0 1", "Sentiment", False),
    ],
)
def test_minus_one_is_no_label_where_it_is_off_the_scale(cells, column, is_placeholder):
    assert has_placeholder(Counter(cells.split()), column) == is_placeholder


def test_minus_one_beside_zero_and_one_is_refused_as_ambiguous():
    with pytest.raises(InputError, match=r"no label, or be a class.*'0=0 1=1'.*'0=0 1=1 -1=-1'"):
        has_placeholder(Counter(["-1", "0", "1"]), "label")


@pytest.mark.parametrize(
    ("cells", "positions"),
    [
        (["1 star", "2 stars", "10 stars"], [1, 2, 10]),
        (["1.0 out of 5 stars", "4.5 out of 5 stars"], [1, 4.5]),
        (["ONE", "TWO", "FIVE"], [1, 2, 5]),
        (["★☆☆", "★★★"], [1, 3]),
    ],
)
def test_labels_that_count_have_an_order(tmp_path, cells, positions):
    labels, _ = read_labels(tmp_path / "a.csv", cells[::-1])
    assert (labels, get_label_positions(labels).tolist()) == (cells, positions)
    assert get_label_positions([*cells, "spam"]) is None


@pytest.mark.parametrize(
    ("text", "labels", "cells", "classes", "dropped"),
    [
        ("pos=good", ["bad", "good"], "pos good bad 1.5 NA", [1, 1, 0, -1, -1], {"1.5": 1}),
        ("4=1", [0, 1], "0 2 4", [0, -1, 1], {"2": 1}),
        ("1=0 5=2", [0, 1, 2], "1 2 5", [0, -1, 2], {"2": 1}),
        (None, ["None", "Some"], "none some null", [0, 1, -1], {}),
    ],
)
def test_a_models_own_labels_need_no_translating(text, labels, cells, classes, dropped):
    parsed_map, column = LabelMap.parse(text).keeping(labels), pa.chunked_array([cells.split()])
    assert parsed_map.encode_classes(column, labels).tolist() == classes
    assert parsed_map.count_dropped(column, np.ones(len(column), bool)) == dropped
