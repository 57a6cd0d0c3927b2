import json
from datetime import datetime

import pandas as pd
import pytest

import senti_ray
from senti_ray.summary import aggregation
from senti_ray.text.languages import UNSUPPORTED_MESSAGES
from tests.multilingual_reviews import GERMAN
from tests.reviews import write
from tests.summary.products import get_phrases, make_reviews, make_scores

MARKUP = "<img src=x onerror=alert(1)> [bold]$x^$ 茶"


def test_reports_the_product_that_got_worse_and_its_new_complaint(summarize):
    summary = summarize(make_scores())
    worst, [move] = summary["groups"][0], summary["moved"]
    assert (worst["key"], worst["period"], worst["rows"]) == ("kettle", "2024-03", 100)
    assert worst["shares"] == {"negative": 0.6, "neutral": 0, "positive": 0.4}
    assert worst["intervals"]["negative"] == pytest.approx([0.5020, 0.6906], abs=1e-4)
    assert (move["key"], move["before"], move["now"]) == ("kettle", 0.2, 0.6)
    top, *others = worst["complaints"]
    assert (top["phrase"], top["rows"], top["new"]) == ("lid leaks", 40, True)
    assert not any(phrase["new"] or phrase["repeated"] for phrase in others)
    assert len(set(top["examples"])) == 3
    assert all("lid leaks" in example and "<br" not in example for example in top["examples"])


def test_a_dataframe_gives_the_same_summary_as_its_file(summarize):
    frame = make_scores()
    assert senti_ray.summarize(frame, by="product", over="date") == summarize(frame)


def test_a_group_of_five_reviews_is_ranked_last(summarize):
    for over in "date", None:
        assert summarize(make_scores(), over=over)["groups"][-1]["key"] == "whisk"


def test_every_row_is_accounted_for(summarize):
    frame = make_scores()
    frame.loc[:2, ["predicted_label", "confidence"]] = None
    frame.loc[3:4, "date"] = None, "soon"
    frame.loc[5, "product"] = None
    summary = summarize(frame, "scores.csv")
    assert (summary["unscored_rows"], summary["undated_rows"]) == (3, 2)
    assert sum(group["rows"] for group in summary["groups"]) == summary["rows"] == len(frame) - 3
    assert "" in {group["key"] for group in summary["groups"]}
    assert "'soon'" in summary["notes"][0]


def test_unscored_rows_are_reported_by_error_and_by_group(summarize, run_summarize):
    frame = make_scores().assign(error=None)
    german = UNSUPPORTED_MESSAGES["de"]
    frame.loc[frame["product"] == "blender", ["predicted_label", "error"]] = None, german
    summary = summarize(frame)
    assert summary["unscored"] == [{"error": german, "rows": 300}]
    assert summary["unscored_groups"] == [{"key": "blender", "rows": 300, "share": 1}]
    output = run_summarize(frame)
    assert "Left out 300 rows: text is in an unsupported language: German (de)." in output
    assert "left out: blender (100%)" in output
    with pytest.raises(senti_ray.InputError, match=r"has a score\. 300 rows: .*German"):
        summarize(frame[frame["product"] == "blender"])


def test_a_timestamp_belongs_to_the_day_in_its_own_time_zone(summarize):
    timestamp = pd.Timestamp(datetime(2024, 3, 31, 23, 30), tz="America/New_York")
    assert summarize(make_scores(5).assign(date=timestamp))["periods"][0]["period"] == "2024-03"


@pytest.mark.parametrize(
    ("labels", "options", "expected_negative"),
    [((1, 5), {}, "1"), ((False, True), {}, "false"), (("z", "a"), {"negative": "Z"}, "z")],
)
def test_other_labels_get_a_polarity(summarize, labels, options, expected_negative):
    frame = make_scores()[["text", "product", "date", "predicted_label"]]
    frame["predicted_label"] = [labels[label == "positive"] for label in frame.predicted_label]
    summary = summarize(frame, **options)
    assert summary["negative"] == [expected_negative]
    assert get_phrases(summary["groups"][0])[0] == "lid leaks"


def test_reads_the_output_of_score_and_rejects_an_incomplete_one(tmp_path):
    source = write(make_reviews().rename(columns={"text": "words"}), tmp_path / "a.csv")
    senti_ray.score("base", source, tmp_path / "all", text_column="words")
    senti_ray.score("base", source, tmp_path / "few.csv", text_column="words", keep="product")
    assert "stopped working" in get_phrases(senti_ray.summarize(tmp_path / "all")["overall"])
    without_text = senti_ray.summarize(tmp_path / "few.csv", by="product")
    assert (without_text["rows"], get_phrases(without_text["overall"])) == (905, [])
    assert "keep" in without_text["notes"][0]
    (tmp_path / "all/_SUCCESS").unlink()
    for scores, message in (tmp_path / "all", "is incomplete"), (source, "holds no scores"):
        with pytest.raises(senti_ray.InputError, match=message):
            senti_ray.summarize(scores)


def test_a_stored_model_and_its_successor_in_one_output(model_path, tmp_path):
    reviews = make_reviews()
    is_march = reviews.date >= "2024-03"
    reviews.loc[reviews.index[~is_march][:7], "text"] = GERMAN
    inputs, scores = tmp_path / "reviews", tmp_path / "scores"
    write(reviews[~is_march], inputs / "a.csv")
    senti_ray.score(model_path, inputs, scores)
    assert "cannot read: 7 in German (de)" in senti_ray.summarize(scores)["notes"][0]

    write(reviews[is_march], inputs / "b.csv")
    senti_ray.score("base", inputs, scores, on_model_change="keep")
    summary = senti_ray.summarize(scores, by="product", over="date")
    assert [change["period"] for change in summary["model_changes"]] == ["2024-03"]
    assert (summary["rows"], summary["moved"], summary["drift"]) == (len(reviews), [], [])
    assert summary["labels"] == ["negative", "neutral", "positive"]


def test_invalid_arguments_are_rejected(summarize, monkeypatch):
    frame = make_scores(5)
    for options, message in [
        ({"by": "shop"}, "no column 'shop'"),
        ({"over": "product"}, "is no date"),
        ({"negative": "angry"}, "No review has the label"),
        ({"period": "weekly"}, "period must be one of day, .*; got 'weekly'"),
    ]:
        with pytest.raises(senti_ray.InputError, match=message):
            summarize(frame, **options)
    for unscored in frame[:0], frame.assign(predicted_label=None):
        with pytest.raises(senti_ray.InputError, match="No review there has a score"):
            summarize(unscored, over=None)
    monkeypatch.setattr(aggregation, "MAX_CELLS", 5)
    with pytest.raises(senti_ray.InputError, match="too many"):
        summarize(frame)


def test_the_command_prints_text_or_json(run_summarize):
    frame = make_scores().replace({"kettle": f"{MARKUP}\x1b[2J"})
    output = run_summarize(frame)
    assert f"Worse   {MARKUP}" in output
    assert "[2J, 2024-03: 60% negative, from 20% before. lid leaks (40, new)" in output
    assert "\x1b" not in output
    assert json.loads(run_summarize(frame, "--json"))["rows"] == len(frame)
