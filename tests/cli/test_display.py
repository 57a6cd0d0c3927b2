import io

import pytest
from rich.console import Console

from senti_ray.cli.display import (
    LiveDisplay,
    LogProgress,
    TerminalProgress,
    exit_on_error,
    format_result,
)
from senti_ray.errors import InputError, Message, Parameter

CONTROLS = "a\x1b[2J\x9b\r\n\x07\u202eé.csv"
ESCAPED = r"a\x1b[2J\x9b\r\n\x07\u202eé.csv"


def test_trial_table_is_rendered_as_plain_text():
    screen = io.StringIO()
    row = {
        "trial": 0,
        "state": "running",
        "loss": None,
        "network.filter_width": "[bold]",
        "error": None,
    }
    rows = [row, row | {"trial": 1, "state": "stopped", "loss": 0.123456}]
    with LiveDisplay(console=Console(file=screen, force_terminal=True)) as display:
        TerminalProgress(display).table(rows)
    for expected in ("filter width", "[bold]", "0.1235", "50%"):
        assert expected in screen.getvalue()


def test_errors_have_flags_and_no_control_characters(capsys):
    with pytest.raises(SystemExit), exit_on_error():
        raise InputError(Message("{}: set {text_column} or {}", CONTROLS, Parameter("by", "a b")))
    assert capsys.readouterr().err == f"Error: {ESCAPED}: set --text-column or --by 'a b'\n"


def test_notes_have_no_control_characters(capsys):
    LogProgress().note(CONTROLS)
    assert capsys.readouterr().err == f"{ESCAPED}\n"
    screen = io.StringIO()
    TerminalProgress(LiveDisplay(console=Console(file=screen))).note(CONTROLS)
    assert screen.getvalue() == f"{ESCAPED}\n"


def test_results_have_no_control_characters_in_keys_or_values():
    result = {"labels": {CONTROLS: 1}, "notes": [(CONTROLS, Message("{encoding}"), None)]}
    assert format_result(result) == {
        "labels": {ESCAPED: 1},
        "notes": [(ESCAPED, "--encoding", None)],
    }
