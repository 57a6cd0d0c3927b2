"""A command as a Ray job: its log ends with one line of JSON, whatever happens."""

import json
import sys
import traceback
from typing import Any

from senti_ray.cli.app import app
from senti_ray.cli.calling import GateFailure

OMITTED_KEYS = (
    "history",
    "reliability",
    "disagreements",
)  # long, and in the run directory or a report


def main(command: str) -> None:
    summary: dict[str, Any]
    try:
        result = app([command, *sys.argv[1:]], prog_name="senti-ray", standalone_mode=False)
        if not isinstance(result, dict):  # --help, or an interrupt
            sys.exit(result)
        status, summary = 0, _omit_long_values(result)
    except GateFailure as gate_failure:
        status, summary = 3, _omit_long_values(gate_failure.result)
    except SystemExit as system_exit:
        if not system_exit.code:
            raise
        status, summary = (
            int(system_exit.code),
            {"error": str(system_exit.__cause__ or "interrupted")},
        )
    except Exception as error:
        status = getattr(error, "exit_code", 1)  # 2 for a wrong option
        summary = {"error": getattr(error, "format_message", error.__str__)()}
        if status == 1:
            traceback.print_exc()
    sys.stderr.flush()
    header = {"command": command, "status": "failed" if status else "succeeded", "exit": status}
    print(json.dumps({**header, **summary}), flush=True)
    sys.exit(status)


def _omit_long_values(result: dict[str, Any]) -> dict[str, Any]:
    summary = {key: value for key, value in result.items() if key not in OMITTED_KEYS}
    if "against" in summary:
        summary["against"] = _omit_long_values(summary["against"])
    return summary
