"""Middleware that checks a request's credentials and size before it reaches a route."""

import hmac
import ipaddress
import os
import pkgutil
import re
from collections.abc import Iterable
from dataclasses import dataclass

from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from senti_ray.errors import InputError
from senti_ray.execution.ray_private import read_serve_environment_variable
from senti_ray.serving.schemas import MAX_FILE_BYTES

TOKEN_VARIABLE = "SENTI_RAY_TOKEN"
PROXY_CALLBACK_VARIABLE = "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH"
PROXY_CALLBACK = f"{__name__}.proxy_middleware"
PROXY_TIMEOUT_SECONDS = 30
MAX_BODY_BYTES = 8 << 20
PUBLIC_PATHS = ("/", "/healthz", "/docs", "/openapi.json")  # They expose no model and no data.
STATIC_PREFIX = "/static/"  # Also public.
UPLOAD_PATH = "/v1/score"
LOCAL_HOST_PATTERN = re.compile(rb"(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def require_token(host: str | None) -> str | None:
    """Return the bearer token, if any. Raise `InputError` if `host` needs one and none is set."""
    token = _get_token()
    if not token and not is_loopback(host):
        raise InputError(
            f"Serving on {host} needs a bearer token. Set {TOKEN_VARIABLE} to a long secret."
        )
    return token


def require_body_limit(host: str | None, local_callbacks: Iterable[str | None] = ()) -> None:
    """Raise `InputError` if `host` is not loopback and a Serve process lacks the body limit.

    Serve reads a whole request body into memory before the application can reject it. Only
    middleware that its own processes load at start-up prevents that, so each one is queried.

    Args:
        host: The address on which Serve listens.
        local_callbacks: Further values of `PROXY_CALLBACK_VARIABLE` to check.
    """
    if is_loopback(host):
        return
    callbacks = read_serve_environment_variable(PROXY_CALLBACK_VARIABLE, PROXY_TIMEOUT_SECONDS)
    if not all(map(_installs_body_limit, {*callbacks, *local_callbacks})):
        raise InputError(
            f"Serving on {host} needs a limit on request bodies. Set "
            f"{PROXY_CALLBACK_VARIABLE}={PROXY_CALLBACK} on every node before Ray starts."
        )


def proxy_middleware() -> list[Middleware]:
    """Return the middleware for Serve's HTTP servers. `PROXY_CALLBACK_VARIABLE` names this."""
    return [Middleware(BodyLimitMiddleware, token=_get_token())]


@dataclass
class AuthMiddleware:
    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = None
        path = scope.get("path", "")
        is_public = path in PUBLIC_PATHS or path.startswith(STATIC_PREFIX)
        if scope["type"] == "http" and not is_public:
            rejection = _check_access(dict(scope["headers"]), self.token)
        await (rejection or self.app)(scope, receive, send)


@dataclass
class BodyLimitMiddleware:
    """An upload has a higher limit than other bodies, so its credentials are checked first."""

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        max_bytes = MAX_BODY_BYTES
        if scope.get("path", "").endswith(UPLOAD_PATH):
            if rejection := _check_access(headers, self.token):
                return await rejection(scope, receive, send)
            max_bytes = MAX_FILE_BYTES
        byte_count = int(headers.get(b"content-length", 0))
        if b"transfer-encoding" in headers:  # A chunked body does not declare its size.
            byte_count, receive = await _buffer_body(receive, max_bytes)
        if byte_count > max_bytes:
            detail = f"The body is over {max_bytes >> 20} MB. Send less, or start a bulk job."
            return await _build_error(413, detail)(scope, receive, send)
        await self.app(scope, receive, send)


def _get_token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def _installs_body_limit(callback_path: str | None) -> bool:
    """Another callback qualifies if its result includes that of `proxy_middleware`."""
    middleware = pkgutil.resolve_name(callback_path)() if callback_path else None
    return any(entry.cls is BodyLimitMiddleware for entry in middleware or ())


def _build_error(status: int, detail: str, challenge: str | None = None) -> JSONResponse:
    headers = {"WWW-Authenticate": challenge} if challenge else None
    return JSONResponse({"detail": detail}, status, headers)


def _check_access(headers: dict[bytes, bytes], token: str | None) -> JSONResponse | None:
    """Return the response that rejects the request, or None if it is allowed.

    Without a `token`, cross-origin requests and DNS rebinding (a foreign `Host`) are rejected.
    """
    if token:
        scheme, _, provided_token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not provided_token:
            detail = "Send the token, in the header Authorization: Bearer TOKEN."
            return _build_error(401, detail, "Bearer")
        if not hmac.compare_digest(provided_token, token.encode()):
            return _build_error(401, "The token is wrong.", 'Bearer error="invalid_token"')
        return None
    host = headers.get(b"host", b"localhost")
    if LOCAL_HOST_PATTERN.fullmatch(host) and headers.get(b"origin") in (None, b"http://" + host):
        return None
    detail = f"Without {TOKEN_VARIABLE}, only localhost and its own page are served."
    return _build_error(403, detail)


async def _buffer_body(receive: Receive, max_bytes: int) -> tuple[int, Receive]:
    """Read until the body ends or exceeds `max_bytes`. Return its size and a replaying reader."""
    body = bytearray()
    message: Message = {"more_body": True}
    while message.get("more_body") and len(body) <= max_bytes:
        message = await receive()
        body += message.get("body", b"")
    buffered_messages = [{**message, "body": bytes(body)}]

    async def replay_body() -> Message:
        return buffered_messages.pop() if buffered_messages else await receive()

    return len(body), replay_body
