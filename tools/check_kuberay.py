"""Check the RayJob and the RayService against the schemas of a release of KubeRay.

python tools/check_kuberay.py KUBERAY_CHECKOUT/ray-operator/config/crd/bases
"""

import sys
from pathlib import Path
from typing import Any

import jsonschema
import yaml

ROOT = Path(__file__).parents[1]
FILES = {"jobs/rayjob.yaml": "rayjobs", "serve/rayservice.yaml": "rayservices"}


def strict(schema: dict[str, Any]) -> dict[str, Any]:
    """As kubectl is, which refuses a field that the schema does not name."""
    if "items" in schema:
        return schema | {"items": strict(schema["items"])}
    if "properties" not in schema:
        return schema
    properties = {name: strict(field) for name, field in schema["properties"].items()}
    return schema | {"properties": properties, "additionalProperties": False}


def main(schemas: Path) -> None:
    for file, plural in FILES.items():
        resource = yaml.safe_load((ROOT / file).read_text())
        definition = yaml.safe_load((schemas / f"ray.io_{plural}.yaml").read_text())["spec"]
        versions = {f"{definition['group']}/{v['name']}": v for v in definition["versions"]}
        schema = versions[resource["apiVersion"]]["schema"]["openAPIV3Schema"]
        jsonschema.Draft4Validator(strict(schema)).validate(resource)
        print(f"{file} is valid.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
