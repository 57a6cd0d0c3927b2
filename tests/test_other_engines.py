"""Real Spark, and ClickHouse's own readers of Delta and Iceberg.

These tests are skipped unless pyspark and chdb are installed. Spark needs Java.
"""

import datetime
import sys

import mlflow
import pandas as pd
import pytest
from deltalake import convert_to_deltalake

import senti_ray
from senti_ray.model.threads import get_allowed_thread_count
from tests.mlflow_server import mlflow_server
from tests.readers import lakes
from tests.reviews import make_reviews, write

pytestmark = [pytest.mark.slow, pytest.mark.long]
SHOPS = ["a/b", "50% off", "x=y", "café", None]
REVIEWS = make_reviews(50).assign(shop=SHOPS * 10)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder.master("local[2]")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.chdir(tmp_path_factory.mktemp("spark"))
        with builder.config("spark.ui.enabled", "false").getOrCreate() as session:
            yield session


def get_predictions(frame, columns=("id", "shop", "predicted_label")):
    return frame.sort_values("id")[list(columns)].astype(object).fillna("").to_numpy().tolist()


@pytest.mark.parametrize("as_table", [False, True])
def test_what_spark_writes_is_scored_into_partitions_that_it_reads(
    spark, model, tmp_path, as_table
):
    max_timestamp = datetime.datetime(9999, 12, 31)
    rows = [(row.id, row.text, SHOPS[row.id % 5], max_timestamp) for row in REVIEWS.itertuples()]
    frame = spark.createDataFrame(rows, "id long, text string, shop string, until timestamp")
    frame.write.parquet(str(tmp_path / "in"), partitionBy=[] if as_table else ["shop"])
    if as_table:
        convert_to_deltalake(tmp_path / "in")
    senti_ray.score(model, tmp_path / "in", tmp_path / "out", partition_by="shop")
    actual = spark.read.parquet(str(tmp_path / "out"))
    assert get_predictions(actual.drop("until").toPandas()) == get_predictions(model.score(REVIEWS))
    assert {row.until for row in actual.collect()} == {max_timestamp}


def test_a_model_works_in_a_udf_on_one_thread(spark, model):
    from pyspark.sql.functions import pandas_udf, udf

    sentiment = pandas_udf(lambda texts: pd.Series(model.predict(texts)), "string")
    frame = spark.createDataFrame(REVIEWS[["id", "text"]])
    actual = frame.select(sentiment("text"), udf(get_allowed_thread_count, "int")()).collect()
    assert [tuple(row) for row in actual] == [(label, 1) for label in model.predict(REVIEWS.text)]


def test_a_registered_model_works_in_spark_udf(spark, model, tmp_path, monkeypatch):
    with mlflow_server(tmp_path) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        sentiment = mlflow.pyfunc.spark_udf(spark, senti_ray.register(model, "reviews")["uri"])
        frame = spark.createDataFrame([("great",), (None,)], "review string")
        actual = [row[0] for row in frame.select(sentiment("review")).collect()]
    assert [(row.predicted_label, row.error) for row in actual] == [
        ("positive", None),
        (None, "text is null"),
    ]


@pytest.mark.parametrize("table_format", ["delta", "iceberg"])
def test_clickhouse_reads_a_table_of_scores_after_a_correction(
    model, tmp_path, monkeypatch, table_format
):
    chdb, catalog = pytest.importorskip("chdb"), lakes.create_catalog(tmp_path, monkeypatch)
    monkeypatch.chdir(tmp_path)
    output = tmp_path / "out" if table_format == "delta" else "iceberg://lake/db.scores"
    for reviews in REVIEWS, REVIEWS[7:]:
        source = write(reviews, tmp_path / "a.parquet")
        senti_ray.score(model, source, output, format=table_format, partition_by="predicted_label")
    if table_format == "delta":
        table = f"deltaLakeLocal('{output}')"
    else:
        table = (
            f"icebergLocal('{catalog.load_table('db.scores').location().removeprefix('file://')}')"
        )
    actual = chdb.query(f"SELECT * FROM {table}", "DataFrame")
    assert get_predictions(actual) == get_predictions(model.score(REVIEWS[7:]))
