import pytest
from matplotlib.figure import Figure

import senti_ray
from senti_ray.reports import summary_charts
from senti_ray.summary.formatting import SummaryFormatter
from tests.browser import find_layout_errors, needs_browser, open_page
from tests.summary.products import make_history, make_scores, make_steady_counts

MARKUP = "<img src=x onerror=alert(1)> [bold]$x^$ 茶"
LEGEND_OVERLAPS = """() => [...document.querySelectorAll("svg [id^=legend]")].map((legend) => {
  const axes = legend.closest("svg").querySelector("[id^=axes]").getBoundingClientRect();
  return legend.getBoundingClientRect().top < axes.bottom;
})"""


@pytest.fixture
def draw_charts(monkeypatch):
    """Return the matplotlib axes of each chart of a DataFrame's summary, by title."""

    def draw_on_axes(draw, **_):
        axes = Figure().add_subplot()
        draw(axes)
        return axes

    def draw_frame(frame):
        summary = senti_ray.summarize(frame, by="product", over="date")
        return summary_charts.SummaryCharts(SummaryFormatter(summary)).render()

    monkeypatch.setattr(summary_charts, "render_chart", draw_on_axes)
    return draw_frame


def test_the_group_chart_plots_the_latest_period_however_small(draw_charts):
    frame = make_history(kettle=make_steady_counts(5) | {6: (1, 2)}, fan=make_steady_counts(5))
    axes = draw_charts(frame)["Groups, in their latest period"]
    names = [label.get_text() for label in axes.get_yticklabels()]
    shares = [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "o"]
    assert dict(zip(names, shares, strict=True)) == {"kettle": 50, "fan (2024-05)": 20}


def test_periods_without_reviews_leave_a_gap_and_a_model_change_is_marked(draw_charts):
    frame = make_history(kettle=dict.fromkeys([1, 2, 9], (20, 100)))
    frame.loc[frame.date >= "2024-09", "model_id"] = "n"
    line, marker = draw_charts(frame)["All reviews"].lines
    positions, shares = line.get_data()
    assert list(positions - positions[0]) == [0, 1, 7, 8]
    assert list(map(str, shares)) == ["20.0", "20.0", "nan", "20.0"]
    assert (marker.get_label(), marker.get_xdata()[0]) == ("model changed", positions[-1] - 0.5)


@needs_browser
def test_the_page_fits_a_phone_escapes_text_and_keeps_legends_outside_the_axes(tmp_path):
    frame = make_scores().replace({"kettle": MARKUP})
    frame["text"] += f" {MARKUP}"
    for _ in range(2):  # A report can overwrite an earlier report.
        senti_ray.summarize(frame, by="product", over="date", report=tmp_path / "summary.html")
    with open_page((tmp_path / "summary.html").as_uri()) as page:
        assert f"Worse: {MARKUP}" in page.inner_text("#moved")
        assert MARKUP in page.inner_text("#moved blockquote")
        assert (page.locator("svg").count(), page.locator("img").count()) == (5, 0)
        assert page.evaluate(LEGEND_OVERLAPS) == [False]
        assert find_layout_errors(page) == []
