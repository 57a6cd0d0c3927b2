import numpy as np
import pandas as pd

import senti_ray
from tests.summary.products import make_history, make_scores, make_steady_counts


def get_cells(records):
    return [(record["key"], record["period"]) for record in records]


def test_a_small_period_of_only_complaints_is_reported(summarize, run_summarize):
    frame = make_history(kettle=make_steady_counts(5) | {6: (17, 17)}, fan=make_steady_counts(6))
    summary = summarize(frame)
    assert (
        get_cells(summary["moved"]) == get_cells(summary["groups"][:1]) == [("kettle", "2024-06")]
    )
    assert "Worse   kettle, 2024-06: 100% negative, from 20% before." in run_summarize(frame)


def test_the_start_of_a_month_does_not_erase_an_alarm(summarize, run_summarize):
    for july in (0, 2), (5, 25):
        frame = make_history(kettle=make_steady_counts(5) | {6: (60, 100), 7: july})
        assert get_cells(summarize(frame)["moved"]) == [("kettle", "2024-06")]
    assert "In 2024-07: 20% negative of 25 reviews (9–39%)." in run_summarize(frame)


def test_stray_future_dates_do_not_displace_recent_periods(summarize):
    strays = dict.fromkeys([10, 11, 12], (0, 1))
    frame = make_history(kettle=make_steady_counts(5) | {6: (60, 100)} | strays)
    assert get_cells(summarize(frame)["moved"]) == [("kettle", "2024-06")]


def test_a_spike_does_not_enter_the_baseline_of_later_periods(summarize, run_summarize):
    recovered = make_steady_counts(3, 200, 1000) | {2: (800, 1000)}
    still_bad = make_steady_counts(1) | {2: (60, 100), 3: (60, 100)}
    frame = make_history(fan=recovered, kettle=still_bad)
    moves = summarize(frame)["moved"]
    expected = [("fan", "2024-02"), ("kettle", "2024-02"), ("kettle", "2024-03")]
    assert sorted(get_cells(moves)) == expected
    assert {move["before"] for move in moves} == {0.2}
    output = run_summarize(frame)
    assert output.count("Worse   kettle") == 1
    assert "Also in 2024-02." in output


def test_a_new_group_is_compared_with_the_others(summarize, run_summarize):
    frame = make_history(fan=make_steady_counts(6), kettle={6: (55, 100)}, oven={6: (9, 50)})
    kettle, oven = summarize(frame)["new_groups"]
    assert (kettle["key"], kettle["worse"], oven["worse"]) == ("kettle", True, False)
    output = run_summarize(frame)
    assert "New     kettle, since 2024-06: 55% negative of 100 reviews, against 19%" in output
    assert "oven (9 of 50 negative)" in output


def test_groups_that_cannot_be_compared_are_named(summarize, run_summarize):
    frame = make_history(
        fan=make_steady_counts(5) | {6: (1, 1)},
        kettle={1: (1, 3), 6: (55, 100)},
        oven=make_steady_counts(2),
        whisk=make_steady_counts(1),
    )
    frame.loc[frame["product"] == "whisk", "date"] = None
    reasons = {record["key"]: record["reason"] for record in summarize(frame)["not_compared"]}
    assert reasons == {
        "fan": "too_few_reviews",
        "kettle": "too_few_earlier_reviews",
        "oven": "no_recent_reviews",
        "whisk": "no_dates",
    }
    output = run_summarize(frame)
    assert "kettle, 2024-06 (55 of 100 negative)" in output
    assert "oven (last in 2024-02)" in output


def test_no_change_is_not_claimed_when_nothing_was_compared(run_summarize):
    output = run_summarize(make_history(fan={1: (0, 2), 2: (2, 2)}))
    assert "No recent period could be compared" in output
    assert "No recent change" not in output


def test_no_change_is_not_claimed_when_no_label_is_a_complaint(run_summarize):
    frame = make_scores().replace({"negative": "x", "positive": "y"})
    output = run_summarize(frame)
    assert "Changes were not tested" in output
    assert "--negative" in output
    assert "No recent change" not in output


def test_groups_cut_from_a_list_are_named(run_summarize):
    counts = {f"shop{index:02}": {1: (0, 30), 2: (30 - index // 10, 30)} for index in range(22)}
    output = run_summarize(make_history(**counts))
    assert "Also worse: shop10, shop11, shop12, shop13, shop14 and 7 more." in output
    assert "Groups not shown: shop20, shop21." in output


def test_a_change_spread_over_small_groups_is_reported_overall(summarize):
    counts = {f"shop{index}": {1: (1, 5), 2: (3, 5)} for index in range(40)}
    summary = summarize(make_history(**counts))
    [move] = summary["moved_overall"]
    assert (summary["moved"], move["now"], move["within_groups"]) == ([], 0.6, True)


def test_a_change_in_the_mix_of_groups_is_labelled_as_such(run_summarize):
    frame = make_history(fan={1: (50, 500), 2: (10, 100)}, kettle={1: (50, 100), 2: (250, 500)})
    output = run_summarize(frame)
    assert "only a change in the mix of groups" in output
    assert "Worse   kettle" not in output


def test_a_model_change_is_marked_and_is_not_a_trend(summarize, run_summarize):
    frame = make_scores()
    frame.loc[frame.date >= "2024-03", ["model_id", "confidence"]] = "n", 0.6
    summary = summarize(frame)
    assert summary["model_changes"] == [{"period": "2024-03", "before": "m", "now": "n"}]
    assert summary["moved"] == summary["moved_overall"] == summary["drift"] == []
    assert [record["reason"] for record in summary["not_compared"]] == ["model_changed"] * 3
    for record in summary["groups"] + summary["periods"]:
        assert not any(phrase["new"] for phrase in record["complaints"])
    assert "The model changed in 2024-03 (from m to n)." in run_summarize(frame)


def test_a_change_after_a_model_change_is_measured_against_the_new_model(summarize):
    frame = make_history(fan=make_steady_counts(3) | {4: (40, 100), 5: (40, 100), 6: (80, 100)})
    frame.loc[frame.date >= "2024-04", "model_id"] = "n"
    [move] = summarize(frame)["moved"]
    assert (move["period"], move["before"], move["model"]) == ("2024-06", 0.4, "n")


def test_parts_with_different_labels_and_columns_are_combined(tmp_path):
    frame = make_scores()
    is_march = frame.date >= "2024-03"
    stars = frame[is_march].drop(columns=["prob_negative", "prob_neutral", "prob_positive"])
    stars["predicted_label"] = stars.predicted_label.map({"negative": "1", "positive": "5"})
    frame[~is_march].to_parquet(tmp_path / "a.parquet")
    stars.assign(model_id="n", language="en").to_parquet(tmp_path / "b.parquet")
    summary = senti_ray.summarize(tmp_path, by="product", over="date")
    assert sorted(summary["negative"]) == ["1", "negative"]
    assert (summary["groups"][0]["complaining"], summary["moved"]) == (0.6, [])


def test_drift_in_unknown_words_is_detected(summarize):
    frame = make_scores()
    frame.loc[(frame["product"] == "blender") & (frame.date >= "2024-03"), "unknown_share"] = 0.5
    [drift] = summarize(frame)["drift"]
    assert (drift["key"], drift["measure"], drift["change"]) == ("blender", "unknown_share", 0.5)


def test_a_wave_of_complaints_is_not_drift(summarize):
    frame = make_scores()
    frame["confidence"] = np.where(frame.predicted_label == "negative", 0.7, 0.95)
    frame.loc[frame.text.str.contains("lid leaks"), ["confidence", "unknown_share"]] = 0.5, 0.1
    summary = summarize(frame)
    assert (len(summary["moved"]), summary["drift"]) == (1, [])


def test_many_steady_groups_have_no_changes(summarize):
    frame = make_scores(2000).query("product == 'toaster'")
    frame["product"] = pd.Series(range(100)).sample(len(frame), replace=True, random_state=0).values
    summary = summarize(frame)
    assert summary["moved"] == summary["drift"] == []
    assert not any(phrase["new"] for group in summary["groups"] for phrase in group["complaints"])
