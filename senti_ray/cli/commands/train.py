"""Commands that train a model."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from senti_ray.cli import options as shared
from senti_ray.cli.calling import Result, call
from senti_ray.cli.results.models import print_run

commands = Typer()
Tracking = Annotated[
    str | None, Option(metavar="URI", envvar="MLFLOW_TRACKING_URI", help="Log to this MLflow.")
]


@commands.command()
def train(
    inputs: shared.Inputs,
    output: shared.Run,
    from_model: shared.FromModel = None,
    validation: shared.Validation = None,
    unlabelled: shared.Unlabelled = None,
    preset: shared.Preset = None,
    config: shared.Config = None,
    settings: shared.Assignments = None,
    mlflow: Tracking = None,
    workers: shared.Workers = None,
    device: shared.Device = "auto",
    address: shared.Address = None,
    text_column: shared.TextColumn = None,
    label_column: shared.LabelColumn = None,
    label_map: shared.LabelMap = None,
    group_column: shared.GroupColumn = None,
    encoding: shared.Encoding = None,
    max_bad_files: shared.MaxBadFiles = 0,
) -> Result:
    """Train a model on labelled reviews. Run it again to resume."""
    return call("train", locals(), print_run)


@commands.command()
def tune(
    inputs: shared.Inputs,
    output: shared.Run,
    space: Annotated[str | None, Option(metavar="FILE.yaml", help="The search space.")] = None,
    trials: Annotated[
        int | None, Option(help="Maximum number of trials. Default: 16, or the whole grid.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Start no trial after this long.")] = None,
    search: Annotated[
        Literal["optuna", "random", "grid"] | None,
        Option(help="Default: grid for a space of grids, else optuna."),
    ] = None,
    metric: Annotated[
        Literal["loss", "accuracy", "macro_f1", "spearman"] | None,
        Option(help="The metric that ranks epochs and trials. Default: training.metric."),
    ] = None,
    asha: Annotated[
        bool | None, Option(help="Stop weak trials early. Default: unless on a grid.")
    ] = None,
    min_speed: Annotated[
        float, Option(help="The winner must score this many reviews a second on a core.")
    ] = 0,
    gpu_share: Annotated[
        float, Option(help="Fraction of a GPU for a trial with one worker.")
    ] = 0.25,
    mlflow: Tracking = None,
    from_model: shared.FromModel = None,
    validation: shared.Validation = None,
    unlabelled: shared.Unlabelled = None,
    preset: shared.Preset = None,
    config: shared.Config = None,
    settings: shared.Assignments = None,
    workers: Annotated[int, Option(help="Number of workers for each trial.")] = 1,
    device: shared.Device = "auto",
    address: shared.Address = None,
    text_column: shared.TextColumn = None,
    label_column: shared.LabelColumn = None,
    label_map: shared.LabelMap = None,
    group_column: shared.GroupColumn = None,
    encoding: shared.Encoding = None,
    max_bad_files: shared.MaxBadFiles = 0,
) -> Result:
    """Search settings, and keep the best model. Run it again to resume."""
    return call("tune", locals(), print_run)


@commands.command()
def distill(
    teacher: Annotated[str, Argument(metavar="TEACHER", help="Any MODEL, such as hf:ORG/NAME.")],
    inputs: shared.Inputs,
    output: shared.Run,
    labelled: Annotated[
        list[str] | None, Option(metavar="PATH", help="Additional reviews with true labels.")
    ] = None,
    from_model: shared.FromModel = None,
    budget: Annotated[
        int, Option(help="Maximum number of texts that the teacher labels.")
    ] = 200_000,
    teaching: Annotated[
        str | None,
        Option(metavar="DIRECTORY", help="Cache the teacher's scores here, for other runs."),
    ] = None,
    validation: shared.Validation = None,
    preset: shared.Preset = None,
    config: shared.Config = None,
    settings: shared.Assignments = None,
    mlflow: Tracking = None,
    workers: shared.Workers = None,
    device: shared.Device = "auto",
    address: shared.Address = None,
    text_column: shared.TextColumn = None,
    label_column: shared.LabelColumn = None,
    label_map: shared.LabelMap = None,
    encoding: shared.Encoding = None,
    max_bad_files: shared.MaxBadFiles = 0,
) -> Result:
    """Train a fast model on a teacher's predictions for your reviews. Run it again to resume."""
    return call("distill", locals(), print_run)
