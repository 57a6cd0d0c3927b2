"""Commands that read and score reviews."""

import sys
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

import senti_ray
from senti_ray.cli import options as shared
from senti_ray.cli.calling import Result, call
from senti_ray.cli.display import exit_on_error
from senti_ray.cli.results.rows import print_inspection, print_scoring

commands = Typer()


@commands.command()
def score(
    model: shared.ModelPath,
    inputs: shared.Inputs,
    output: Annotated[
        str,
        Option(
            metavar="OUT",
            help="A directory, one .parquet, .csv or .jsonl file, or iceberg://CATALOG/NAMESPACE.TABLE.",
        ),
    ],
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Input columns to pass on. Default: all.")
    ] = None,
    format: Annotated[
        Literal["parquet", "csv", "jsonl", "delta", "iceberg"] | None,
        Option(help="Of a directory's parts, or a table."),
    ] = None,
    partition_by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Write a directory for each of its values.")
    ] = None,
    removed: Annotated[
        Literal["keep", "drop"] | None,
        Option(help="What becomes of the scores of files that are gone. OUT remembers it."),
    ] = None,
    on_model_change: Annotated[
        Literal["keep", "rescore"] | None,
        Option(help="What becomes of the rows that another model scored. OUT remembers it."),
    ] = None,
    exact_csv: Annotated[
        bool, Option("--exact-csv", help="Put no apostrophe before what a spreadsheet would run.")
    ] = False,
    engine: Annotated[
        Literal["cpu", "cuda", "reference", "reference-cuda"] | None,
        Option(help="Default: cpu, or cuda on GPUs; both give the same scores."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace earlier scores in OUT.")
    ] = False,
    workers: shared.Workers = None,
    device: shared.Device = "auto",
    address: shared.Address = None,
    text_column: shared.TextColumn = None,
    encoding: shared.Encoding = None,
    max_bad_files: shared.MaxBadFiles = 0,
) -> Result:
    """Score every row once, in order. Run it again to resume, or to score what has changed."""
    return call("score", locals(), print_scoring)


@commands.command()
def predict(
    model: shared.ModelPath,
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT]...", help="Default: a line each on stdin.")
    ] = None,
    as_json: shared.AsJson = False,
    explain: Annotated[
        bool, Option("--explain", help="Add the phrases behind each label.")
    ] = False,
) -> None:
    """Print a label and its confidence for each text."""
    from senti_ray.cli.predicting import format_predictions, read_line_batches

    with exit_on_error():
        loaded = senti_ray.load(model)
        stdin: Any = sys.stdin.buffer
        for batch in [texts] if texts else read_line_batches(stdin):
            sys.stdout.write("\n".join([*format_predictions(loaded, batch, as_json, explain), ""]))
            sys.stdout.flush()


@commands.command()
def inspect(
    inputs: shared.Inputs,
    as_json: shared.AsJson = False,
    text_column: shared.TextColumn = None,
    label_column: shared.LabelColumn = None,
    label_map: shared.LabelMap = None,
    group_column: shared.GroupColumn = None,
    encoding: shared.Encoding = None,
    max_bad_files: shared.MaxBadFiles = 0,
) -> Result:
    """Show how the input will be read."""
    return call("inspect", locals(), print_inspection)
