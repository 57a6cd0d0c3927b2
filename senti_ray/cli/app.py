"""The `senti-ray` command."""

import atexit
import gc
import io
import sys
from typing import Annotated

from typer import Exit, Option, Typer

import senti_ray
from senti_ray.cli.commands import evaluate, export, score, serve, summarize, train

app = Typer(
    help="Review sentiment at cluster scale, on Ray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in score, summarize, train, evaluate, export, serve:
    app.add_typer(module.commands)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would report its objects as leaked
        gc.freeze()


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"senti-ray {senti_ray.__version__}")
        raise Exit


@app.callback()
def _start(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    # Collecting garbage among the imports, and again at the exit, takes a quarter of a small job.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label must print under any locale
        sys.stdout.reconfigure(errors="backslashreplace")
