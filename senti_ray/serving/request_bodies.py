"""JSON request bodies, which routes parse themselves in order to accept any `Content-Type`."""

import json
from typing import Any

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from senti_ray.serving.schemas import RequestBody

MAX_FIELD_PATH_LENGTH = 100


async def parse_body[Body: RequestBody](request: Request, schema: type[Body]) -> tuple[Body, int]:
    """Return the validated body and its size in bytes, or raise `HTTPException` with 422.

    It uses `json`, because pydantic's parser rejects the whole body for one unpaired surrogate.
    """
    try:
        content = await request.body()
        return schema.model_validate(json.loads(content)), len(content)
    except ValidationError as error:
        raise HTTPException(422, format_validation_error(error)) from None
    except ValueError, RecursionError, ClientDisconnect:
        raise HTTPException(422, "The body is not valid JSON.") from None


def describe_body(schema: type[RequestBody]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that calls `parse_body` with `schema`."""
    content = {"application/json": {"schema": schema.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def format_validation_error(error: ValidationError | RequestValidationError) -> str:
    """Return the field path and the message of the first error."""
    first_error = error.errors()[0]
    field_path = ".".join(map(str, first_error["loc"]))[:MAX_FIELD_PATH_LENGTH]
    return f"{field_path or 'body'!a}: {first_error['msg']}"
