"""The command that serves a model."""

from typing import Annotated

from typer import Option, Typer

import senti_ray
from senti_ray.cli import options as shared
from senti_ray.cli.display import LogProgress, exit_on_error

commands = Typer()


@commands.command()
def serve(
    model: shared.ModelPath,
    host: Annotated[str, Option(help="Beyond loopback, set SENTI_RAY_TOKEN.")] = "127.0.0.1",
    port: int = 8000,
    jobs_root: Annotated[
        list[str] | None, Option(metavar="PATH", help="Allow bulk jobs under this directory.")
    ] = None,
    max_replicas: Annotated[
        int | None, Option(min=1, help="Default: the CPU count minus one.")
    ] = None,
    address: shared.Address = None,
) -> None:
    """Serve a model over HTTP, with a page at /."""
    arguments = dict(locals())
    with exit_on_error():
        senti_ray.serve(**arguments, progress=LogProgress())
