"""A mock Databricks workspace with Unity Catalog, for MLflow's real client.

It enforces the documented rules in which Databricks differs from an MLflow server. It has no
artifact storage for runs, and forwards other tracking requests to a real MLflow server.
"""

import json
import re
from dataclasses import dataclass, field

import httpx

from tests.integrations.http_stub import Response

USER_NAME = "ada@example.com"
CATALOG_PREFIX = "/api/2.0/mlflow/unity-catalog/"
PAGE_SIZE = 2


def make_response(body, status=200):
    return Response(status, json.dumps(body).encode())


def make_error(message, error_code="INVALID_PARAMETER_VALUE", status=400):
    return make_response({"error_code": error_code, "message": message}, status)


NOT_FOUND = make_error("Not found.", "RESOURCE_DOES_NOT_EXIST", 404)


@dataclass
class Workspace:
    tracking_url: str
    can_create_models: bool = True
    versions: dict = field(default_factory=dict)  # lists, by model name
    aliases: dict = field(default_factory=dict)  # version numbers, by (model name, alias)
    files: dict = field(default_factory=dict)

    def handle_request(self, request):
        if request.path == "/api/2.0/preview/scim/v2/Me":
            return make_response({"userName": USER_NAME})
        if request.path.startswith("/api/2.0/fs/"):
            return self._handle_files(request)
        if request.path.startswith(CATALOG_PREFIX):
            arguments = request.parameters | json.loads(request.body or "{}")
            endpoint = request.path.removeprefix(CATALOG_PREFIX)
            return self._handle_catalog(request.method, endpoint, arguments)
        if request.path.startswith("/api/2.0/mlflow/"):
            return self._handle_tracking(request)
        return NOT_FOUND

    def _handle_tracking(self, request):
        if request.path.endswith("experiments/create"):
            parent = json.loads(request.body)["name"].rpartition("/")[0]
            if parent not in (f"/Users/{USER_NAME}", "/Shared"):
                return make_error("An experiment name must be a path in an existing directory.")
        response = httpx.request(
            request.method,
            self.tracking_url + request.path,
            params=request.parameters,
            json=json.loads(request.body) if request.body else None,
            trust_env=False,
            timeout=180,
        )
        return Response(response.status_code, response.content)

    def _handle_catalog(self, method, endpoint, arguments):
        if endpoint.endswith("repository-enabled"):
            return make_response({"is_databricks_sdk_models_artifact_repository_enabled": True})
        if endpoint == "model-versions/emit-lineage":
            return make_response({})
        if endpoint == "model-versions/search":
            return self._search_versions(arguments)
        name = arguments["name"].lower()
        if name.count(".") != 2:
            return make_error("Please specify all three levels of the model.")
        if endpoint == "registered-models/create":
            return self._create_model(name)
        if name not in self.versions:
            return NOT_FOUND
        versions, alias_key = self.versions[name], (name, arguments.get("alias", "").lower())
        match method, endpoint:
            case "GET", "registered-models/get":
                aliases = [
                    {"alias": alias, "version": number}
                    for (model_name, alias), number in self.aliases.items()
                    if model_name == name
                ]
                return make_response({"registered_model": {"name": name, "aliases": aliases}})
            case "POST", "registered-models/alias":
                self.aliases[alias_key] = arguments["version"]
                return make_response({})
            case "GET", "registered-models/alias" if alias_key in self.aliases:
                version = versions[int(self.aliases[alias_key]) - 1]
            case "POST", "model-versions/create":
                version = {"name": name, "version": str(len(versions) + 1)}
                version |= {"tags": arguments["tags"], "status": "PENDING_REGISTRATION"}
                versions.append(version)
            case "POST", "model-versions/finalize":
                version = versions[int(arguments["version"]) - 1]
                version["status"] = "READY"
            case "GET", "model-versions/get":
                version = versions[int(arguments["version"]) - 1]
            case _:
                return NOT_FOUND
        return make_response({"model_version": version})

    def _create_model(self, name):
        if not self.can_create_models:
            return make_error("No CREATE MODEL privilege.", "PERMISSION_DENIED", 403)
        if name in self.versions:
            return make_error("The model exists.", "RESOURCE_ALREADY_EXISTS")
        self.versions[name] = []
        return make_response({"registered_model": {"name": name}})

    def _search_versions(self, arguments):
        if not (match := re.fullmatch(r"name ?= ?'([^']+)'", arguments["filter"])):
            return make_error("The filter must have the format name = 'model_name'.")
        versions = self.versions.get(match[1].lower(), [])
        start = int(arguments.get("page_token", 0))
        end = start + PAGE_SIZE
        page = [version | {"tags": []} for version in versions[start:end]]
        next_page_token = str(end) if end < len(versions) else ""
        return make_response({"model_versions": page, "next_page_token": next_page_token})

    def _handle_files(self, request):
        resource, _, path = request.path.removeprefix("/api/2.0/fs/").partition("/")
        path = f"/{path}"
        if request.method == "PUT":
            self.files[path] = request.body
            return make_response({})
        if resource == "files":
            return Response(200, self.files[path]) if path in self.files else NOT_FOUND
        children = {
            f"{path}/{file.removeprefix(f'{path}/').partition('/')[0]}"
            for file in self.files
            if file.startswith(f"{path}/")
        }
        entries = [
            {"path": child, "is_directory": child not in self.files, "file_size": 1}
            for child in children
        ]
        return make_response({"contents": entries}) if entries else NOT_FOUND
