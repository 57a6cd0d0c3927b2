"""The command that exports a model to ONNX."""

from typing import Annotated

from typer import Option, Typer

from senti_ray.cli import options as shared
from senti_ray.cli.calling import Result, call

commands = Typer()


@commands.command()
def export(
    model: shared.ModelPath,
    output: Annotated[
        str, Option(metavar="DIRECTORY", help="Where to write. An earlier export is replaced.")
    ],
    as_json: shared.AsJson = False,
) -> Result:
    """Write a model as model.onnx, tokenizer.json and config.json, to run without senti-ray."""
    return call("export", locals(), _print_export)


def _print_export(result: Result) -> None:
    print(f"Exported model {result['model_id']} to {result['output']}.")
