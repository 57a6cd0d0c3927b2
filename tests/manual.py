"""The commands that the manual shows at a prompt."""

import re
from pathlib import Path


def get_documented_commands(page, program):
    text = (Path(__file__).parents[1] / f"docs/{page}.md").read_text()
    commands = re.findall(rf"^\$ ({program} .*)", text, re.MULTILINE)
    assert commands
    return commands
