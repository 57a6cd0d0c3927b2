"""Charts and templates for all reports. Jinja2 and matplotlib are imported on first use."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from senti_ray.errors import InputError, Message
from senti_ray.storage.location import Location, PathLike
from senti_ray.summary.excerpts import to_plain_text

REPORT_SIGNATURE = re.compile(
    rb"""style-src 'unsafe-inline'">\s*<title>(Model |Summary of [0-9,]+ reviews?)"""
)
SIGNATURE_BYTES = 1024
TEXT_COLOR_PLACEHOLDER = "#010203"  # It becomes `currentColor`, which follows the page's theme.
CHART_WIDTH, CHART_HEIGHT, LEGEND_ROW_HEIGHT = 4.2, 2.9, 0.19  # in inches
LEGEND_COLUMN_COUNT = 2
CHART_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "senti-ray",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    **dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor"], TEXT_COLOR_PLACEHOLDER),
    **dict.fromkeys(["xtick.color", "ytick.color"], TEXT_COLOR_PLACEHOLDER),
}


def resolve_report_location(path: PathLike) -> Location:
    """Validate the report's `path` before any work, and create its parent directory.

    Raises:
        InputError: `path` does not end in .html, or holds something other than a report.
    """
    location = Location.from_uri(path)
    if not location.name.lower().endswith((".html", ".htm")):
        raise InputError(Message("{report} must name a file that ends in .html; got {}.", location))
    location = location.real()
    if location.is_directory() or (location.info().size and not _has_report_signature(location)):
        template = "{} exists, and is not a senti-ray report. Choose another {report}."
        raise InputError(Message(template, location))
    location.parent.create_directory()
    return location


def _has_report_signature(location: Location) -> bool:
    with location.open() as file:
        return bool(REPORT_SIGNATURE.search(file.read(SIGNATURE_BYTES)))


def render_chart(draw: Callable[[Any], object], **axes_properties: Any) -> str:
    """Return the SVG of what `draw` plots on matplotlib axes. Any legend goes below the axes."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(CHART_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts render the text.
        figure = Figure((CHART_WIDTH, CHART_HEIGHT), layout="constrained")
        axes = figure.add_subplot()
        draw(axes)
        axes.set(**axes_properties)
        if entry_count := len(axes.get_legend_handles_labels()[0]):
            row_count = -(-entry_count // LEGEND_COLUMN_COUNT)
            figure.set_figheight(CHART_HEIGHT + row_count * LEGEND_ROW_HEIGHT)
            figure.legend(
                loc="outside lower center",
                ncols=LEGEND_COLUMN_COUNT,
                columnspacing=1,
                handlelength=1.4,
                handletextpad=0.4,
            )
        buffer = io.StringIO()
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(buffer, format="svg", transparent=True, metadata=metadata)
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :].replace(TEXT_COLOR_PLACEHOLDER, "currentColor")


def write_page(location: Location, template: str, **variables: Any) -> None:
    """Render `template` with `variables`, and write it to `location` atomically."""
    import jinja2

    loader = jinja2.PackageLoader("senti_ray.reports", "pages")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["share"] = lambda value: "–" if value is None else f"{value:.2%}"
    environment.filters["figure"] = lambda value: "–" if value is None else f"{value:.3f}"
    environment.filters["count"] = "{:,}".format
    environment.filters["readable"] = to_plain_text
    location.write(environment.get_template(template).render(variables).encode())
    location.delete_temporary_files()


def plot_by_epoch(axes: Any, values: Sequence[float], **style: Any) -> None:
    axes.plot(range(1, len(values) + 1), values, marker=".", **style)
    axes.locator_params("x", integer=True, min_n_ticks=1)
