"""Arguments that several commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

INPUT_PANEL = "Reading the input"

ModelPath = Annotated[
    str,
    Argument(
        metavar="MODEL", help="base, a model or run directory, hf:ORG/NAME or models:/NAME@ALIAS."
    ),
]
Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT...", help="Files, directories, globs, URIs, or Delta or Iceberg tables."
    ),
]
TextColumn = Annotated[
    list[str] | None,
    Option(
        help="The review's column. Repeat it to join title and body.", rich_help_panel=INPUT_PANEL
    ),
]
LabelColumn = Annotated[str | None, Option(help="The label's column.", rich_help_panel=INPUT_PANEL)]
LabelMap = Annotated[
    list[str] | None,
    Option(
        help="Translate labels, as in '1,2=negative 4,5=positive'. Other values are dropped.",
        rich_help_panel=INPUT_PANEL,
    ),
]
GroupColumn = Annotated[
    list[str] | None,
    Option(
        help="Rows that share its value stay on one side of the split.", rich_help_panel=INPUT_PANEL
    ),
]
Encoding = Annotated[
    str | None,
    Option(help="The encoding of text files that are not UTF-8.", rich_help_panel=INPUT_PANEL),
]
Workers = Annotated[
    int | None, Option(help="How many CPUs or GPUs to use. Default: all that help.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], Option(help="auto uses GPUs only for a Hugging Face model.")
]
Address = Annotated[
    str | None, Option(help="A Ray cluster to join. Default: RAY_ADDRESS, or else this machine.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
MaxBadFiles = Annotated[
    int, Option(help="Skip up to this many unreadable files.", rich_help_panel=INPUT_PANEL)
]

Run = Annotated[str, Option(metavar="RUN", help="The run directory. The model goes in RUN/model.")]
FromModel = Annotated[
    str | None,
    Option(
        "--from",
        metavar="MODEL",
        help="A model to start from, or scratch. Default: base, for a small English input.",
    ),
]
Validation = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="Validation files. Default: a split of the input."),
]
Unlabelled = Annotated[
    list[str] | None, Option(metavar="PATH", help="More text, with no labels, to learn from.")
]
Preset = Annotated[
    str | None,
    Option(metavar="NAME", help="default, quick, best, phrases, paper-lstm or paper-lstm-cnn."),
]
Config = Annotated[str | None, Option(metavar="FILE.yaml", help="A file of settings.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, such as training.epochs=3."),
]
