import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from senti_ray.cli.app import app
from tests.manual import get_documented_commands
from tests.reviews import write
from tests.summary.products import make_reviews

PAGE = Path(__file__).parents[2] / "docs/summaries.md"


def test_the_manuals_commands_and_program_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(make_reviews(), tmp_path / "reviews.csv")
    printed = ""
    for line in get_documented_commands("summaries", "senti-ray"):
        result = CliRunner().invoke(app, shlex.split(line)[1:])
        assert result.exit_code == 0, result.output
        printed += result.stdout
    text = PAGE.read_text()
    assert re.search("^(Worse .*), …", text, re.MULTILINE)[1] in printed
    exec(re.search("```python\n(.*?)```", text, re.DOTALL)[1])
    assert capsys.readouterr().out.startswith("kettle 2024-03")
