"""The page at /, the API reference, and their assets. None loads from another host."""

from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable
from mimetypes import guess_file_type

from fastapi import FastAPI, Request, Response

from senti_ray.serving.guards import STATIC_PREFIX

PAGES_DIRECTORY = files(__package__) / "pages"
SWAGGER_DIRECTORY = files("fastapi_offline") / "static"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; frame-ancestors 'none'; "
    "script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}


def add_pages(api: FastAPI) -> None:
    assets = [file for file in PAGES_DIRECTORY.iterdir() if file.name.endswith((".js", ".css"))]
    assets += [SWAGGER_DIRECTORY / "swagger-ui-bundle.js", SWAGGER_DIRECTORY / "swagger-ui.css"]
    files_by_path = {"/": PAGES_DIRECTORY / "index.html", "/docs": PAGES_DIRECTORY / "docs.html"}
    files_by_path |= {STATIC_PREFIX + file.name: file for file in assets}
    for path, file in files_by_path.items():
        api.add_route(path, partial(_serve_file, file), include_in_schema=False)


async def _serve_file(file: Traversable, request: Request) -> Response:
    return Response(file.read_bytes(), headers=HEADERS, media_type=guess_file_type(file.name)[0])
