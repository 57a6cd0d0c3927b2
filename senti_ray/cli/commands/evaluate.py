"""Commands that evaluate, calibrate and register a model."""

from typing import Annotated

from typer import Argument, Option, Typer

from senti_ray.cli import options as shared
from senti_ray.cli.calling import GateFailure, Result, call
from senti_ray.cli.results.comparisons import print_evaluation
from senti_ray.cli.results.models import print_calibration, print_registration

commands = Typer()


@commands.command()
def evaluate(
    model: shared.ModelPath,
    inputs: shared.Inputs,
    against: Annotated[
        str | None,
        Option(
            metavar="OTHER",
            help="A MODEL to compare with. Exits with 3 if accuracy or a label's F1 is worse.",
        ),
    ] = None,
    against_map: Annotated[
        str | None,
        Option(
            metavar="MAP", help="What OTHER's labels mean, such as '1,2=negative 4,5=positive'."
        ),
    ] = None,
    min: Annotated[
        list[str] | None,
        Option(
            metavar="METRIC=VALUE",
            help="Such as recall.unhappy=0.85. Exits with 3 if it is not met, overall or in a "
            "--by group with 30 rows to count. Repeatable.",
        ),
    ] = None,
    as_json: shared.AsJson = False,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Also report metrics for each value. Repeatable."),
    ] = None,
    with_copies: Annotated[
        bool, Option("--with-copies", help="Also count rows that the model was trained on.")
    ] = False,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Write a report here.")] = None,
    device: shared.Device = "auto",
    address: shared.Address = None,
    text_column: shared.TextColumn = None,
    label_column: shared.LabelColumn = None,
    label_map: shared.LabelMap = None,
    encoding: shared.Encoding = None,
    max_bad_files: shared.MaxBadFiles = 0,
) -> Result:
    """Measure a model on labelled reviews."""
    result = call("evaluate", locals(), print_evaluation)
    if not result["passed"]:
        raise GateFailure(result)
    return result


@commands.command()
def calibrate(
    model: shared.ModelPath,
    inputs: shared.Inputs,
    output: Annotated[str, Option(metavar="DIRECTORY", help="A new directory for the model.")],
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="threshold.label, and threshold.recall or threshold.precision. "
            "Default: the model's current target.",
        ),
    ] = None,
    as_json: shared.AsJson = False,
    device: shared.Device = "auto",
    address: shared.Address = None,
    text_column: shared.TextColumn = None,
    label_column: shared.LabelColumn = None,
    label_map: shared.LabelMap = None,
    encoding: shared.Encoding = None,
    max_bad_files: shared.MaxBadFiles = 0,
) -> Result:
    """Set or move a model's threshold on labelled reviews, with no training."""
    return call("calibrate", locals(), print_calibration)


@commands.command()
def register(
    model: shared.ModelPath,
    name: Annotated[str, Argument(metavar="NAME", help="The registered model's name.")],
    alias: Annotated[str | None, Option(help="Point this alias at it, such as champion.")] = None,
    mlflow: Annotated[
        str | None, Option(metavar="URI", envvar="MLFLOW_TRACKING_URI", help="The MLflow server.")
    ] = None,
    as_json: shared.AsJson = False,
) -> Result:
    """Store a model in MLflow's registry, or move an alias to one that is there."""
    return call("register", locals(), print_registration)
