"""The page and uploads, on a real server with a token. The last test stops that server."""

import io
import json
import ssl
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

import senti_ray
from senti_ray.model.persistence import BASE_DIRECTORY
from senti_ray.serving.deployment import MAX_ONGOING_REQUESTS, MAX_QUEUED_REQUESTS
from senti_ray.serving.uploads import MAX_CONCURRENT_UPLOADS
from tests.browser import ACTION_TIMEOUT_MS, find_layout_errors, needs_browser
from tests.execution.processes import kill, wait_until, workers
from tests.multilingual_reviews import GERMAN, GERMAN_ERROR
from tests.serving.pages import drop_files, open_app_page, type_review, wait_for_summary
from tests.serving.servers import (
    TIMEOUT_SECONDS,
    list_uploaded_files,
    run_server,
    start_incomplete_request,
)
from tests.serving.tls_proxy import needs_nginx, run_tls_proxy
from tests.summary.products import make_reviews

pytestmark = pytest.mark.slow
TOKEN = "sesame"
expect.set_options(timeout=ACTION_TIMEOUT_MS)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    with run_server(root, BASE_DIRECTORY.path, TOKEN, ["--max-replicas", 1]) as server:
        yield server


@contextmanager
def open_unlocked_page(url, **options):
    with open_app_page(url, **options) as page:
        submit_token(page, TOKEN)
        expect(page.locator("#model")).to_contain_text("Model")
        yield page


@pytest.fixture
def page(server):
    with open_unlocked_page(server.url) as page:
        yield page


def submit_token(page, token):
    page.fill("#token", token)
    page.press("#token", "Enter")


def download_scores(page):
    with page.expect_download() as download:
        page.click("#scores")
    return pd.read_csv(download.value.path())


def test_an_upload_returns_its_scores_and_leaves_no_file(server):
    reviews = make_reviews()
    options = {"name": "../../a.parquet", "format": "parquet"}
    response = server.http.post("/v1/score", params=options, content=reviews.to_parquet())
    scores = pd.read_parquet(io.BytesIO(response.content))
    assert scores.text.tolist() == reviews.text.tolist()
    assert scores.predicted_label.tolist() == senti_ray.load("base").predict(reviews.text)
    response = server.http.post("/v1/score?name=--keep.csv", content="a,b\n1,2\n")
    assert response.status_code == 422
    assert response.json()["detail"].startswith("--keep.csv has no text column")
    assert " text_column" in response.json()["detail"]
    wait_until(lambda: not any(server.uploads.iterdir()))


def test_concurrent_uploads_are_limited_and_an_abandoned_one_is_deleted(server):
    with ExitStack() as connections:
        for _ in range(MAX_CONCURRENT_UPLOADS):
            connections.enter_context(start_incomplete_request(server, "/v1/score"))
        wait_until(lambda: len(list_uploaded_files(server)) == MAX_CONCURRENT_UPLOADS)
        assert server.http.post("/v1/score", content="text\ngood").status_code == 503
    wait_until(lambda: not any(server.uploads.iterdir()))
    for authorization, expected in ("", "Send the token"), ("Bearer x", "The token is wrong"):
        response = server.http.post("/v1/score", headers={"Authorization": authorization})
        assert response.json()["detail"].startswith(expected)


@needs_browser
def test_the_page_asks_for_the_token_and_then_names_the_model(server):
    with open_app_page(server.url) as page:
        expect(page.locator("#access")).to_contain_text("needs a token")
        submit_token(page, "guess 好")
        expect(page.locator("#access")).to_have_text("That token is wrong.")
        submit_token(page, TOKEN)
        accuracy = senti_ray.load("base").training["validation"]["accuracy"]
        for expected in "Model base", "reviews in English", f"right on {accuracy:.1%}":
            expect(page.locator("#model")).to_contain_text(expected)


@needs_browser
def test_a_prediction_shows_its_confidence_and_its_phrases(page):
    type_review(page, "It was awful")
    assert page.inner_text("#verdict") == "negative"
    assert "awful" in page.inner_text("#phrases tr:has(.bad) >> nth=0")
    assert "starting point" in page.inner_text("#phrases")
    type_review(page, "<img src=x onerror=alert(1)> wonderful")
    assert "wonderful" in page.inner_text("#phrases tr:has(.good) >> nth=0")
    assert page.locator("#result img").count() == 0
    type_review(page, "the blorptastic frobnicator")
    assert page.inner_text("#verdict").startswith("Unsure")
    assert "does not know" in page.inner_text("#unknown")
    assert find_layout_errors(page) == []
    type_review(page, "awful " * 4000)
    assert "up to 20,000 characters" in page.inner_text("#unexplained")
    page.fill("#review", GERMAN)
    expect(page.locator("#error")).to_contain_text(GERMAN_ERROR)
    expect(page.locator("#result")).to_be_hidden()


@needs_browser
def test_a_dropped_file_is_summarized_and_its_scores_can_be_downloaded(page, server):
    reviews = make_reviews()
    reviews["date"] = "01/" + reviews.date.str[5:7] + "/2024"
    drop_files(page, {"<b>march.csv": reviews.to_csv(index=False)})
    expect(page.locator("#counts")).to_have_text("Scored 905 of 905 rows.")
    assert page.inner_text("#scored-columns") == "The text comes from the column “text”."
    page.select_option("[name=by]", "product")
    page.select_option("[name=over]", "date")
    expect(page.locator("#file-error")).to_contain_text("ambiguous")
    assert "“Date order: dmy”" in page.inner_text("#file-error")
    assert download_scores(page).text.tolist() == reviews.text.tolist()
    page.select_option("[name=date_order]", "dmy")
    changes = page.frame_locator("#summary").locator("#moved")
    for expected in "Worse: kettle", "lid leaks":
        expect(changes).to_contain_text(expected)
    assert find_layout_errors(page) == []
    wait_until(lambda: not any(server.uploads.iterdir()))
    assert "lid leaks" not in server.log.read_text()


@needs_browser
def test_every_dropped_file_is_scored_with_its_own_options(page):
    drop_files(page, {"a.csv": "review\nLoved it\n", "b.csv": "comment,review\nBad,Fine\n"})
    statuses = page.locator("#files span")
    expect(statuses).to_have_text(["Scored 1 of 1 rows.", "Not scored."])
    page.click("#files >> text=b.csv")
    error = page.inner_text("#file-error")
    assert error.startswith("b.csv has several text columns")
    assert "“Text column”" in error
    assert page.get_attribute("[name=text_column]", "aria-invalid") == "true"
    page.select_option("[name=text_column]", "comment")
    expect(page.locator("#scored-columns")).to_contain_text("“comment”")
    assert download_scores(page).predicted_label.tolist() == ["negative"]
    page.click("#files >> text=a.csv")
    assert page.inner_text("[name=text_column] :checked") == "review (auto)"
    assert download_scores(page).predicted_label.tolist() == ["positive"]

    wait_for_summary(page)
    drop_files(page, {"c.csv": "text\nGood\nBad\n"}, on_summary=True)
    assert page.inner_text("#file-name") == "c.csv"
    expect(page.locator("#counts")).to_have_text("Scored 2 of 2 rows.")


@needs_browser
def test_the_api_reference_runs_its_example_with_the_token(page):
    execute_reference_example(page)
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html.dark-mode")
    assert find_layout_errors(page) == []


def execute_reference_example(page):
    page.click("text=API")
    page.click(".btn.authorize")
    page.fill(".auth-container input", TOKEN)
    page.click(".auth-container .authorize")
    page.click(".btn-done")
    page.click(".opblock-summary-path[data-path='/v1/predict']")
    page.click(".execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"label": "negative"')


@needs_browser
@needs_nginx
def test_the_page_works_under_a_path_prefix_behind_a_tls_proxy(server, tmp_path):
    with run_tls_proxy(tmp_path, server.port) as url:
        tls_context = ssl.create_default_context(cafile=tmp_path / "certificate.pem")
        with httpx.Client(verify=tls_context, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
            assert client.get(f"{url}v1/model").status_code == 401
        with open_unlocked_page(url, ignore_https_errors=True) as page:
            type_review(page, "It was awful")
            assert page.inner_text("#verdict") == "negative"
            # The file exceeds nginx's default body limit of 1 MB.
            row = json.dumps({"text": "It was awful", "padding": "0" * 2000})
            drop_files(page, {"a.jsonl": f"{row}\n" * 1000})
            expect(page.locator("#counts")).to_have_text("Scored 1,000 of 1,000 rows.")
            assert download_scores(page).predicted_label.tolist() == ["negative"] * 1000
            execute_reference_example(page)


@needs_browser
def test_a_full_unresponsive_or_stopped_server_each_has_its_message(page, server):
    def assert_error(text, expected):
        page.fill("#review", text)
        expect(page.locator("#error")).to_contain_text(expected)
        expect(page.locator("#result")).to_be_hidden()

    def fill_queue():
        """Serve rejects some requests of a burst although its queue has room, so this repeats."""
        for _ in range(MAX_ONGOING_REQUESTS):
            connections.enter_context(start_incomplete_request(server, "/v1/predict"))
        with suppress(httpx.TimeoutException):  # A queued probe also takes a slot.
            probes = (server.http.get("/healthz", timeout=2) for _ in range(2))
            return all(probe.status_code == 503 for probe in probes)

    with ExitStack() as connections:
        type_review(page, "great")
        for _ in range(MAX_QUEUED_REQUESTS):
            connections.enter_context(start_incomplete_request(server, "/v1/predict"))
        wait_until(fill_queue)
        assert_error("awful", "too busy")
    wait_until(lambda: server.http.get("/healthz").is_success)
    page.click("#retry")
    expect(page.locator("#label")).to_have_text("negative")

    [replica] = workers(server.process, "ray::ServeRepl")
    replica.suspend()
    page.fill("#review", "great")
    expect(page.locator("#waiting")).to_be_visible()
    expect(page.locator("#result")).to_be_hidden()
    page.evaluate("expireTimeouts()")
    expect(page.locator("#error")).to_contain_text("has not answered")

    kill([*server.process.children(recursive=True), server.process])
    assert_error("dull", "cannot be reached")
