import pytest
from typer.testing import CliRunner

import senti_ray
from senti_ray.cli.app import app
from tests.reviews import write


@pytest.fixture
def summarize(tmp_path):
    """Write a DataFrame of scores to a file, and summarize it by product and date."""

    def summarize_frame(frame, file_name="scores.parquet", **options):
        options = {"by": "product", "over": "date"} | options
        return senti_ray.summarize(write(frame, tmp_path / file_name), **options)

    return summarize_frame


@pytest.fixture
def run_summarize(tmp_path):
    """Like `summarize`, but run the command and return its standard output."""

    def run_command(frame, *options):
        path = write(frame, tmp_path / "scores.csv")
        arguments = ["summarize", str(path), "--by=product", "--over=date", *options]
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run_command
