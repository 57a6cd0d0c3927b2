"""The HTTP application, and its routes for scoring and for the server's state."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from senti_ray.errors import InputError
from senti_ray.integrations.registry import is_registry_uri
from senti_ray.model.calibrated import describe_threshold
from senti_ray.model.persistence import DIRECTORY_IN_RUN
from senti_ray.model.trained import Model
from senti_ray.schema.labels import get_label_positions
from senti_ray.serving import schemas
from senti_ray.serving.guards import (
    TOKEN_VARIABLE,
    UPLOAD_PATH,
    AuthMiddleware,
    BodyLimitMiddleware,
)
from senti_ray.serving.job_routes import build_job_router
from senti_ray.serving.jobs import JobService
from senti_ray.serving.metrics import PREDICT_PATH, MetricsCollector, MetricsMiddleware
from senti_ray.serving.request_bodies import describe_body, format_validation_error, parse_body
from senti_ray.serving.scorer import Scorer
from senti_ray.serving.static import add_pages
from senti_ray.serving.uploads import UploadHandler

API_DESCRIPTION = f"""Sentiment for reviews. To try a route, open it and press Execute.

If the server was started with `{TOKEN_VARIABLE}`, every route but `/healthz` needs that token.
Enter it under Authorize. A program sends it in a header:

```
curl localhost:8000/v1/predict \\
  -H "Authorization: Bearer $TOKEN" \\
  -d '{{"text": "Loved it."}}'
```
"""
BEARER_SCHEME = HTTPBearer(  # This only documents the token. AuthMiddleware checks it.
    scheme_name="token", description=f"The server's `{TOKEN_VARIABLE}`.", auto_error=False
)
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or wrong."},
    403: {"description": "Another origin, a location outside the roots, or jobs are off."},
    413: {"description": "The body is too large."},
    422: {"description": "The request is not valid; `detail` says why."},
    503: {"description": "The queue is full."},
}
PROTECTED_ROUTE: dict[str, Any] = {
    "dependencies": [Security(BEARER_SCHEME)],
    "responses": ERROR_RESPONSES,
}
BINARY_CONTENT = {"schema": {"type": "string", "format": "binary"}}


@dataclass
class FastPathMiddleware:
    """Calls `route.endpoint(request)` directly, without FastAPI's routing and dependencies."""

    app: ASGIApp
    route: APIRoute

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != self.route.path or scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        scope["route"] = self.route  # MetricsMiddleware reads this, which the router would set.
        try:
            response = await self.route.endpoint(Request(scope, receive))
        except HTTPException as error:
            response = JSONResponse({"detail": error.detail}, error.status_code)
        await response(scope, receive, send)


def build_app(
    scorer: Scorer,
    model_uri: str,
    metrics: MetricsCollector,
    jobs: JobService | None,
    token: str | None,
) -> FastAPI:
    """Return one replica's application. `jobs` is None if bulk jobs are off."""
    app = FastAPI(
        title="senti-ray", version="1", description=API_DESCRIPTION, docs_url=None, redoc_url=None
    )
    app.add_middleware(FastPathMiddleware, route=_add_predict_route(app, scorer))
    app.add_middleware(BodyLimitMiddleware, token=token)
    app.add_middleware(AuthMiddleware, token=token)
    app.add_middleware(MetricsMiddleware, metrics=metrics)

    @app.exception_handler(InputError)
    def handle_input_error(request: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    def handle_invalid_query(request: Request, error: RequestValidationError) -> Response:
        return JSONResponse({"detail": format_validation_error(error)}, 422)

    app.include_router(_build_scoring_router(scorer), tags=["Scoring"], **PROTECTED_ROUTE)
    app.include_router(build_job_router(jobs), tags=["Bulk jobs"], **PROTECTED_ROUTE)
    server_router = _build_server_router(scorer.model, model_uri, metrics)
    app.include_router(server_router, tags=["Server"], **PROTECTED_ROUTE)

    @app.get("/healthz", tags=["Server"])
    async def health() -> dict[str, str]:
        """Succeeds once a replica is warm."""
        return {"status": "ok"}

    add_pages(app)
    return app


def _add_predict_route(app: FastAPI, scorer: Scorer) -> APIRoute:
    @app.post(
        PREDICT_PATH,
        tags=["Scoring"],
        response_model=schemas.Predictions,
        openapi_extra=describe_body(schemas.PredictRequest),
        **PROTECTED_ROUTE,
    )
    async def predict(request: Request) -> Response:
        """Get a label and probabilities for each text, or the reason why it has none."""
        body, byte_count = await parse_body(request, schemas.PredictRequest)
        return _build_response(scorer.model, await scorer.predict(body.get_texts(), byte_count))

    # Serve searches the routes in order on every request, so the busiest route goes first.
    route = app.router.routes.pop()
    assert isinstance(route, APIRoute)
    app.router.routes.insert(0, route)
    return route


def _build_scoring_router(scorer: Scorer) -> APIRouter:
    router = APIRouter()
    upload_handler = UploadHandler(scorer.model)

    @router.post(
        "/v1/explain",
        response_model=schemas.Explanations,
        openapi_extra=describe_body(schemas.PredictRequest),
    )
    async def explain(request: Request) -> Response:
        """Get the same predictions, with the phrases behind each label."""
        body, _ = await parse_body(request, schemas.PredictRequest)
        texts = body.get_texts()
        if sum(len(text or "") for text in texts) > schemas.MAX_EXPLAINED_CHARACTERS:
            detail = f"Explain at most {schemas.MAX_EXPLAINED_CHARACTERS:,} characters at once."
            raise HTTPException(422, detail)
        return _build_response(scorer.model, await scorer.explain(texts))

    media_types = [*schemas.MEDIA_TYPES.values(), schemas.EVENTS_MEDIA_TYPE]
    file_body = {"required": True, "content": {"application/octet-stream": BINARY_CONTENT}}

    @router.post(
        UPLOAD_PATH,
        response_class=Response,
        responses={200: {"content": dict.fromkeys(media_types, BINARY_CONTENT)}},
        openapi_extra={"requestBody": file_body},
    )
    async def score_file(
        request: Request, options: Annotated[schemas.UploadOptions, Query()]
    ) -> Response:
        """Send a file of reviews, and get its rows with their scores. Nothing is kept.

        With `Accept: application/x-ndjson`, the response is lines of JSON: the progress, the
        summary that `by` and `over` request, and the scores in base64.
        """
        return upload_handler.build_response(options, request)

    return router


def _build_server_router(model: Model, model_uri: str, metrics: MetricsCollector) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/model")
    async def describe_model() -> schemas.ModelInfo:
        """Get the served model, its metrics on the validation rows, and the server's limits."""
        positions = get_label_positions(model.labels)
        threshold = describe_threshold(model)
        return schemas.ModelInfo(
            id=model.id,
            name=_get_display_name(model_uri),
            description=model.description,
            labels=model.labels,
            positions=None if positions is None else positions.tolist(),
            languages=None if model.languages is None else list(model.languages),
            threshold=None if threshold is None else schemas.ThresholdInfo(**threshold),
            explains=model.network.pools,
            network=model.network.model_dump(),
            engine=model.engine,
            metrics=model.training.get("validation", {}),
        )

    @router.get("/metrics", response_class=Response, name="metrics")
    async def scrape_metrics() -> Response:
        """Get every replica's metrics, for Prometheus."""
        return Response(await metrics.scrape(), media_type="text/plain; version=0.0.4")

    return router


def _build_response(model: Model, predictions: list[dict[str, Any]]) -> Response:
    body = {"model": model.id, "threshold": describe_threshold(model), "predictions": predictions}
    return Response(to_json(body), media_type="application/json")


def _get_display_name(uri: str) -> str:
    """Return a registry URI, or the name of the model's or its run's directory without secrets."""
    if is_registry_uri(uri):
        return uri
    path = PurePosixPath(uri.partition("?")[0])
    return (path.parent if path.name == DIRECTORY_IN_RUN else path).name.rpartition("@")[2]
