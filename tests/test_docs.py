"""The commands and programs in the manual, run in order in one directory."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from senti_ray.cli.app import app
from tests.reviews import make_reviews, write

ROOT = Path(__file__).parents[1]
PAGES = (
    "tutorial",
    "recipes",
    "training",
    "scoring",
    "python",
    "input",
    "settings",
    "tuning",
    "few-labels",
)


def run_shell(code):
    """In this process where that needs no shell and starts no Ray, which is far quicker."""
    lines = [shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()]
    if all(words[:1] == ["senti-ray"] and words[1] != "tune" for words in lines):
        for words in lines:
            result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, (words, result.output)
    else:
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        subprocess.run(
            ["sh", "-ec", code], env=os.environ | {"PATH": path}, check=True, timeout=300
        )


@pytest.mark.slow
def test_the_manual_runs(tmp_path, monkeypatch):
    reviews = make_reviews(60)
    write(reviews, tmp_path / "reviews.csv")
    write(make_reviews(100, seed=1), tmp_path / "held-out.csv")
    stars = make_reviews(300)
    write(stars[["text"]].assign(stars=stars.id % 5 + 1), tmp_path / "stars.csv")
    write(make_reviews(250, seed=2)[["text"]], tmp_path / "unlabelled.csv")
    write(make_reviews(1200, seed=3), tmp_path / "data/imdb-train.parquet")
    write(make_reviews(100, seed=4), tmp_path / "data/imdb-held-out.parquet")
    monkeypatch.chdir(tmp_path)
    run_shell("\n".join(re.findall("(?m)^senti-ray .*", (ROOT / "README.md").read_text())))
    for page in PAGES:
        text = (ROOT / f"docs/{page}.md").read_text()
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        assert blocks
        for language, code in blocks:
            run_shell(code) if language == "sh" else exec(code, {})


def test_every_link_within_the_manual_resolves():
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page, path, anchor)
