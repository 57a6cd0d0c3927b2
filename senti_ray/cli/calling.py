"""Calling a workflow with a command's arguments, and printing its result."""

import json
from collections.abc import Callable
from typing import Any

import senti_ray
from senti_ray.cli.display import format_result, show_progress

Result = dict[str, Any]


class GateFailure(SystemExit):
    """Exit status 3: the model is worse than its baseline, or misses a minimum."""

    def __init__(self, result: Result) -> None:
        super().__init__(3)
        self.result = result


def call(name: str, arguments: dict[str, Any], print_result: Callable[[Result], None]) -> Result:
    """Call `senti_ray.<name>` with `arguments`, print the result as text or JSON, and return it."""
    as_json = arguments.pop("as_json", False)
    with show_progress() as progress:
        if "settings" in arguments:
            from senti_ray.settings.loading import parse_assignments

            arguments["settings"] = parse_assignments(arguments["settings"] or [])
        if "label_map" in arguments:
            arguments["label_map"] = " ".join(maps) if (maps := arguments["label_map"]) else None
        result = getattr(senti_ray, name)(**arguments, progress=progress)
    if as_json:
        print(json.dumps(result))
    else:
        print_result(format_result(result))
    return result
