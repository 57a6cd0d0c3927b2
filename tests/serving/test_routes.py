"""The application in this process, without Ray."""

import socket
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
import uvicorn
from fastapi.testclient import TestClient

import senti_ray
from senti_ray.model.threshold import Threshold
from senti_ray.serving.metrics import MetricsCollector
from senti_ray.serving.routes import build_app
from senti_ray.serving.scorer import Scorer
from tests.browser import needs_browser
from tests.multilingual_reviews import GERMAN, GERMAN_ERROR
from tests.serving.firefox import needs_firefox, open_firefox
from tests.serving.pages import (
    DISABLE_TIMEOUTS,
    drop_files,
    open_app_page,
    type_review,
    wait_for_summary,
)


@pytest.fixture
def build_client(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTI_RAY_UPLOADS", str(tmp_path))

    def build(model, model_uri="/runs/first/model"):
        async def collect_all_replicas():
            return [metrics.collect_families()]

        metrics = MetricsCollector(model, collect_all_replicas)
        app = build_app(Scorer(model, metrics), model_uri, metrics, None, None)
        return TestClient(app, "http://localhost")

    return build


@contextmanager
def serve_app(app):
    """Yield the URL at which a thread serves `app`."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@needs_browser
def test_the_page_marks_a_label_that_only_the_threshold_selects(build_client, model):
    probability = float(model.predict_proba(["great"])[0, 0]) / 2
    app = build_client(replace(model, threshold=Threshold(0, probability))).app
    with serve_app(app) as url, open_app_page(url) as page:
        type_review(page, "great")
        assert page.inner_text("#verdict") == f"By its threshold, {model.labels[0]}"
        assert f"from a probability of {probability:.1%}" in page.inner_text("#threshold")


@pytest.mark.slow
@needs_firefox
def test_the_page_scores_a_review_and_dropped_files_in_firefox(
    build_client, model, tmp_path_factory
):
    read_scores = """async () => {
      const blob = window.blobsByUrl[document.getElementById("scores").href];
      return blob.text();
    }"""
    # The page's content security policy forbids fetching its own download links.
    record_blobs = """{
      const createUrl = URL.createObjectURL, blobsByUrl = (window.blobsByUrl = {});
      URL.createObjectURL = (blob) => {
        const url = createUrl(blob);
        blobsByUrl[url] = blob;
        return url;
      };
    }"""
    profile_directory = tmp_path_factory.mktemp("firefox")
    with serve_app(build_client(model).app) as url, open_firefox(profile_directory) as page:
        preload_script = f"() => {{ {DISABLE_TIMEOUTS} {record_blobs} }}"
        page.send_command("script.addPreloadScript", functionDeclaration=preload_script)
        page.navigate(url)
        page.wait_for_text("#model", model.id)
        page.set_value("#review", "awful")
        page.wait_for_text("#label", "negative")
        page.wait_for_text("#phrases", "awful")

        drop_files(page, {"a.csv": "comment,review\ngreat,awful\n"})
        page.wait_for_text("#file-error", "“Text column”")
        page.set_value("[name=text_column]", "comment")
        page.wait_for_text("#scored-columns", "“comment”")
        assert '"great","awful","positive"' in page.evaluate(read_scores)

        wait_for_summary(page)
        read_directory = {"b.csv": "text\ngreat\nawful\n", "c.csv": f'text\n"{GERMAN}"\n'}
        drop_files(page, read_directory, on_summary=True)
        page.wait_for_text("#files li:first-child", "Scored 2 of 2 rows.")
        page.wait_for_text("#files li:last-child", "cannot read 1 in German")


def test_responses_show_the_threshold_that_selected_their_labels(build_client, model):
    assert build_client(model).post("/v1/predict", json={"text": "a"}).json()["threshold"] is None
    client = build_client(replace(model, threshold=Threshold(0, 1e-9)))
    expected = {"label": model.labels[0], "probability": 1e-9, "recall": None, "precision": None}
    assert client.get("/v1/model").json()["threshold"] == expected
    for route in "/v1/predict", "/v1/explain":
        response = client.post(route, json={"text": "great"}).json()
        assert response["threshold"] == expected
        assert response["predictions"][0]["label"] == model.labels[0]


def test_a_text_in_an_unsupported_language_has_an_error_and_no_scores(build_client):
    client = build_client(senti_ray.load("base"))
    assert client.get("/v1/model").json()["languages"] == ["en"]
    for route in "/v1/predict", "/v1/explain":
        response = client.post(route, json={"texts": [GERMAN, "It was really awful."]})
        german, english = response.json()["predictions"]
        assert (german["label"], german["language"], german["error"]) == (None, "de", GERMAN_ERROR)
        assert german.get("explanation") is None
        assert (english["label"], english["language"], english["error"]) == ("negative", "en", None)


def test_a_model_without_languages_scores_such_a_text_and_counts_it(build_client, model):
    client = build_client(model)
    [prediction] = client.post("/v1/predict", json={"text": GERMAN}).json()["predictions"]
    assert (prediction["label"], prediction["language"]) == (*model.predict([GERMAN]), None)
    assert 'unsupported_language_rows_total{language="de"' in client.get("/metrics").text


def test_the_predict_route_is_documented_and_takes_only_post(build_client, model):
    client = build_client(model)
    operation = client.get("/openapi.json").json()["paths"]["/v1/predict"]["post"]
    assert operation["security"] == [{"token": []}]
    assert client.get("/v1/predict").status_code == 405


@pytest.mark.parametrize(
    ("model_uri", "expected"),
    [
        ("/runs/first/model", "first"),
        ("s3://key:secret@bucket?region=x", "bucket"),
        ("models:/reviews/3", "models:/reviews/3"),
    ],
)
def test_the_model_is_named_without_credentials(build_client, model, model_uri, expected):
    assert build_client(model, model_uri).get("/v1/model").json()["name"] == expected
