from dataclasses import replace

import pytest

import senti_ray
from tests.browser import needs_browser, open_page
from tests.reviews import make_reviews, write

MARKUP = "<img src=x onerror=alert(1)>"


@needs_browser
def test_the_report_shows_mistakes_and_labels_as_text(trained, tmp_path):
    reviews = make_reviews(100, seed=3).replace({"positive": MARKUP})
    reviews["<b>shop"] = reviews.id.map(lambda row: ["10", "2", "1", "<b>"][row % 4])
    reviews.loc[0, ["text", "label"]] = f"{MARKUP} a great film , superb !", "negative"
    model = replace(senti_ray.load(trained), labels=["negative", MARKUP])
    other = replace(model, labels=model.labels[::-1])
    source, report = write(reviews, tmp_path / "a.csv"), tmp_path / "new/report.html"
    metrics = senti_ray.evaluate(model, source, report=report, by="<b>shop", against=other)
    with open_page(report.as_uri()) as page:
        assert f"{metrics['accuracy']:.2%}" in page.inner_text(".figures")
        assert page.inner_text("#mistakes").count(MARKUP) >= 2
        first_cells = page.locator("#groups tr > :first-child").all_inner_texts()
        assert first_cells == ["<b>shop", "1", "2", "10", "<b>"]
        assert "This model is better beyond noise" in page.inner_text("#against")
        assert MARKUP in page.inner_text("#disagreements")
        assert "NB-weighted logistic regression" in page.inner_text("body")
        assert (page.locator("svg").count(), page.locator("img").count()) == (4, 0)


def test_a_report_never_replaces_data(model, tmp_path):
    source = write(make_reviews(9), tmp_path / "a.csv")
    with pytest.raises(senti_ray.InputError, match=r"\.html"):
        senti_ray.evaluate(model, source, report=source)
