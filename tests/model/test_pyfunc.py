import json
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server

import senti_ray
from senti_ray import InputError
from senti_ray.model.pyfunc import PyfuncModel, save_pyfunc
from tests.multilingual_reviews import GERMAN, GERMAN_ERROR
from tests.reviews import make_reviews

TEXTS = ["great", "dull"]


def save_and_load(model, directory, declare_inputs):
    save_pyfunc(model, directory / "model", declare_inputs)
    return mlflow.pyfunc.load_model(directory / "model", suppress_warnings=True)


@pytest.fixture(scope="module", params=[False, True], ids=["mlflow", "unity-catalog"])
def pyfunc_model(request, model, tmp_path_factory):
    return save_and_load(model, tmp_path_factory.mktemp("pyfunc"), request.param)


def test_a_frame_gets_the_score_columns_of_the_signature(pyfunc_model, model):
    reviews = make_reviews(20).set_index("id")[::-1]
    reviews.loc[3, "text"] = None
    scores = pyfunc_model.predict(reviews)
    assert pyfunc_model.metadata.get_output_schema().input_names() == list(scores)
    pd.testing.assert_frame_equal(scores, model.score(reviews)[list(scores)])


@pytest.mark.parametrize(
    "data",
    [
        TEXTS,
        tuple(TEXTS),
        np.array(TEXTS),
        np.array(TEXTS)[:, None],
        pd.Series(TEXTS, name="review"),
        pd.Series(TEXTS, dtype="category"),
        {"text": TEXTS, "id": [1, 2]},
        [{"text": text, "id": 1} for text in TEXTS],
        pd.DataFrame({"0": TEXTS}),  # from spark_udf
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_collection_of_texts_is_accepted(pyfunc_model, data):
    assert pyfunc_model.predict(data).predicted_label.tolist() == ["positive", "negative"]


@pytest.mark.parametrize("data", ["great", {"text": "great"}])
def test_a_single_text_gives_one_row(pyfunc_model, data):
    assert pyfunc_model.predict(data).predicted_label.tolist() == ["positive"]


@pytest.mark.parametrize("values", [[], [None, None], [np.nan, np.nan], [pd.NA]])
def test_an_all_null_batch_keeps_the_column_types(pyfunc_model, values):
    for data in values, pd.DataFrame({"text": values}):
        scores = pyfunc_model.predict(data)
        assert scores.error.tolist() == ["text is null"] * len(values)
        assert scores.dtypes.equals(pyfunc_model.predict(TEXTS).dtypes)


def test_the_language_column_is_a_string_even_if_all_null(tmp_path):
    pyfunc_model = save_and_load(senti_ray.load("base"), tmp_path, declare_inputs=False)
    assert pyfunc_model.metadata.get_output_schema().input_dict()["language"].type.name == "string"
    scores = pyfunc_model.predict([GERMAN])
    assert (scores.language[0], scores.error[0]) == ("de", GERMAN_ERROR)
    assert scores.predicted_label.isna().all()
    assert pyfunc_model.predict([None]).dtypes.equals(scores.dtypes)


def test_a_missing_column_or_a_number_is_rejected(pyfunc_model):
    with pytest.raises(InputError, match=r"columns \['text'\]; got \['sku'\]"):
        pyfunc_model.predict(pd.DataFrame({"sku": ["a1"]}))
    with pytest.raises(InputError, match="must be strings"):
        pyfunc_model.predict([1, 2])


def test_several_text_columns_are_joined_in_training_order(model):
    pyfunc_model = PyfuncModel(replace(model, text_columns=("title", "body")))
    expected = pyfunc_model.predict(["not\ngreat"])
    for data in {"body": ["great"], "title": ["not"]}, pd.DataFrame({"0": ["not"], "1": ["great"]}):
        pd.testing.assert_frame_equal(pyfunc_model.predict(data), expected)


def test_mlflows_scoring_server_accepts_every_request_format(model, tmp_path):
    pyfunc_model = save_and_load(model, tmp_path, declare_inputs=False)
    for body in [
        {"inputs": TEXTS},
        {"inputs": {"text": TEXTS}},
        {"instances": [{"text": text} for text in TEXTS]},
        {"dataframe_records": [{"text": text} for text in TEXTS]},
        {"dataframe_split": {"columns": ["text"], "data": [[text] for text in TEXTS]}},
    ]:
        result = scoring_server.invocations(
            json.dumps(body), "application/json", pyfunc_model, None
        )
        predictions = json.loads(result.response)["predictions"]
        assert [row["predicted_label"] for row in predictions] == ["positive", "negative"]


@pytest.mark.parametrize(("labels", "dtype"), [([1, 5], np.float64), ([False, True], np.str_)])
def test_nulls_survive_the_casts_of_spark_udf(model, labels, dtype):
    scores = PyfuncModel(replace(model, labels=labels)).predict(["great", ""])
    scores = pd.DataFrame(scores)
    assert scores["predicted_label"].astype(dtype)[0] == dtype(labels[1])
    assert scores["predicted_label"].astype(dtype).isna().tolist() == [False, True]
    assert scores["error"].astype(np.str_).isna().tolist() == [True, False]
