from datetime import date

import duckdb
import pandas as pd
import pytest

import senti_ray
from tests.reviews import write
from tests.summary.products import make_scores


@pytest.mark.parametrize("file_name", ["table.parquet", "table.csv"])
def test_duckdb_reads_one_row_for_each_group_and_period(run_summarize, tmp_path, file_name):
    frame = make_scores()
    for _ in range(2):  # A table can overwrite an earlier table.
        run_summarize(frame, f"--output={tmp_path / file_name}")
    table = duckdb.sql(f"select * from '{tmp_path / file_name}'")
    assert table.columns[:4] == ["product", "period", "aspect", "rows"]
    [totals] = table.aggregate("count(*), count(aspect), sum(rows), sum(count_negative)").fetchall()
    assert totals == (10, 0, len(frame), (frame.predicted_label == "negative").sum())
    kettle = table.filter("product = 'kettle' and period = '2024-03'")
    [row] = kettle.select("period_start, share_negative, low_negative, high_negative").fetchall()
    assert row[0] == date(2024, 3, 1)
    assert row[1:] == pytest.approx((0.6, 0.5020, 0.6906), abs=1e-4)


def test_group_values_stay_separate_and_stay_text(summarize, tmp_path):
    frame = make_scores()[:4].assign(
        product=["a / b", "a", None, "=1+1"], period=["c", "b / c", "d", "d"]
    )
    summarize(frame, by=["product", "period"], over=None, output=tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv", keep_default_na=False)
    expected = [["", "d"], ["'=1+1", "d"], ["a", "b / c"], ["a / b", "c"]]
    assert table[["product", "input_period"]].values.tolist() == expected


def test_other_files_are_not_overwritten(tmp_path):
    scores = write(make_scores(5), tmp_path / "scores/a.parquet")
    reviews = write(make_scores(5), tmp_path / "reviews.csv")
    read_directory = scores.read_bytes(), reviews.read_bytes()
    for output, message in [
        (reviews, "is not a summary table"),
        (scores, "is part of the scores"),
        (scores.with_name("table.parquet"), "is part of the scores"),
        (tmp_path / "table.xlsx", "must end in .parquet or .csv"),
    ]:
        with pytest.raises(senti_ray.InputError, match=message):
            senti_ray.summarize(scores.parent, output=output)
    assert (scores.read_bytes(), reviews.read_bytes()) == read_directory
