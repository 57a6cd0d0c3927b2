from pathlib import Path

import pytest
import yaml
from fastapi import FastAPI
from fastapi.testclient import TestClient

import senti_ray
from senti_ray.serving.guards import AuthMiddleware, BodyLimitMiddleware
from senti_ray.serving.path_allowlist import OutsideRootsError, PathAllowlist
from senti_ray.serving.schemas import JobRequest


def get_status(token, path="/v1/x", **headers):
    """Return 404 if the middleware lets the request through."""
    return (
        TestClient(AuthMiddleware(FastAPI(), token), "http://localhost:8000")
        .post(path, headers=headers)
        .status_code
    )


def test_a_token_guards_all_but_the_pages():
    header_values = ["Bearer secret", "bearer secret", "Bearer secre", "secret", ""]
    assert [get_status("secret", authorization=value) for value in header_values] == [
        404,
        404,
        401,
        401,
        401,
    ]
    assert [get_status("secret", path) for path in ("/healthz", "/metrics")] == [404, 401]


def test_only_an_authenticated_client_may_send_a_large_file():
    client = TestClient(BodyLimitMiddleware(FastAPI(), "secret"))

    def post_body(path, megabytes, token):
        headers = {"content-length": str(megabytes << 20), "authorization": f"Bearer {token}"}
        return client.post(path, headers=headers).status_code

    assert [post_body("/v1/score", size, "secret") for size in (100, 101)] == [404, 413]
    assert (post_body("/v1/score", 100, "guess"), post_body("/v1/predict", 9, "secret")) == (
        401,
        413,
    )


def test_without_a_token_only_the_servers_own_page_may_call():
    assert get_status(None) == get_status(None, origin="http://localhost:8000") == 404
    assert (
        get_status(None, origin="http://localhost:9000") == get_status(None, origin="null") == 403
    )
    assert get_status(None, host="shop.example", origin="http://shop.example") == 403


def test_serving_beyond_loopback_needs_a_token(model_path, monkeypatch):
    monkeypatch.delenv("SENTI_RAY_TOKEN", raising=False)
    with pytest.raises(senti_ray.InputError, match="SENTI_RAY_TOKEN"):
        senti_ray.serve(model_path, host="0.0.0.0")


@pytest.fixture
def resolve_request(tmp_path):
    for name in ("root/in/a.csv", "root/leaky/b.csv", "root-2/c.csv"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("text\na\n")
    (tmp_path / "root/link").symlink_to(tmp_path / "root-2")
    (tmp_path / "root/leaky/c.csv").symlink_to(tmp_path / "root-2/c.csv")
    allowlist = PathAllowlist.from_uris([str(tmp_path / "root")])
    return lambda input_uri, output_uri: allowlist.resolve_request(
        JobRequest(input=input_uri.format(tmp_path), output=output_uri.format(tmp_path))
    )


def test_a_glob_within_a_root_is_allowed(resolve_request, tmp_path):
    [file], output = resolve_request("{}/root/i*/*.csv", "{}/root/out")
    assert (file.name, output.path) == ("a.csv", f"{tmp_path}/root/out")


@pytest.mark.parametrize(
    "uri",
    [
        "{}/root/../root-2",
        "{}/root-2",
        "{}/root/link",
        "{}/roo*",
        "file://{}/root/in",
        "other://root",
        "in",
        "{}/root/\0",
    ],
)
def test_a_location_outside_the_roots_is_rejected(resolve_request, uri):
    for uris in (uri, "{}/root/out"), ("{}/root/in", f"{uri}/out"):
        with pytest.raises(OutsideRootsError):
            resolve_request(*uris)


@pytest.mark.parametrize("uri", ["{}/root/leaky", "{}/root/l*/*.csv"])
def test_a_listed_link_to_outside_the_roots_is_rejected(resolve_request, uri):
    with pytest.raises(OutsideRootsError):
        resolve_request(uri, "{}/root/out")


def test_the_configs_match_the_serve_schema():
    from ray.serve.schema import ServeDeploySchema

    from senti_ray.serving.deployment import Arguments, build

    directory = Path(__file__).parents[2] / "serve"
    service = yaml.safe_load((directory / "rayservice.yaml").read_text())
    for text in (directory / "config.yaml").read_text(), service["spec"]["serveConfigV2"]:
        [application] = ServeDeploySchema(**yaml.safe_load(text)).applications
        assert application.import_path == f"{build.__module__}:{build.__name__}"
        assert Arguments(**application.args).jobs_roots == []
