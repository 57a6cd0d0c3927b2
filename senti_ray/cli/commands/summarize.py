"""The `summarize` command."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from senti_ray.cli import options as shared
from senti_ray.cli.calling import Result, call
from senti_ray.cli.results.summaries import print_summary

commands = Typer()


@commands.command()
def summarize(
    scores: Annotated[list[str], Argument(metavar="SCORES...", help="The output of `score`.")],
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to group by, such as the product. Repeatable."),
    ] = None,
    over: Annotated[
        str | None, Option(metavar="DATE_COLUMN", help="The column with the review's date.")
    ] = None,
    period: Annotated[
        Literal["day", "week", "month", "quarter", "year"],
        Option(help="The length of the periods of --over."),
    ] = "month",
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        Option(help="The order in dates such as 01/02/2024. Default: the only valid one."),
    ] = None,
    negative: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="A label of complaints. Default: the scale's lower half."),
    ] = None,
    positive: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="A label of praise. Default: the scale's upper half."),
    ] = None,
    as_json: shared.AsJson = False,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Write a page with plots and examples.")
    ] = None,
    output: Annotated[
        str | None,
        Option(metavar="TABLE.parquet|.csv", help="Write one row for each group and period."),
    ] = None,
    text_column: shared.TextColumn = None,
    workers: Annotated[int | None, Option(help="The number of CPUs to use. Default: all.")] = None,
    address: shared.Address = None,
) -> Result:
    """Show which group is getting worse, and what people complain of and praise."""
    return call("summarize", locals(), print_summary)
