"""The charts of a summary's report."""

import math
from collections.abc import Callable
from datetime import date
from functools import cached_property
from typing import Any

from senti_ray.reports.page import render_chart
from senti_ray.summary.formatting import MEASURE_NAMES, Record, SummaryFormatter
from senti_ray.summary.names import abbreviate_names

MAX_GROUPS, MAX_LINES, MAX_PERIODS, MAX_TICKS, MAX_LABELS = 12, 5, 60, 4, 10
MAX_TICK_LENGTH = 22
MIN_AXIS_TOP = 5  # in percent; a lower top would make a negligible change fill the chart
COMPLAINT_COLOR, MUTED_COLOR = "#d6453d", "#8a93a5"
MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "year": 12}
DAYS_PER_PERIOD = {"day": 1, "week": 7}


class SummaryCharts:
    """Draws the charts of the summary that `formatter` holds."""

    def __init__(self, formatter: SummaryFormatter) -> None:
        self._formatter = formatter
        self._summary = formatter.summary
        self._names = formatter.abbreviate_keys(MAX_TICK_LENGTH)
        self._periods = formatter.dated_records[None][-MAX_PERIODS:]

    def render(self) -> dict[str, str]:
        """Return the SVG of each chart, by title."""
        axis_label = f"% {self._formatter.complaint_name}"
        charts = {}
        if self._summary["by"]:
            title = "Groups, in their latest period" if self._periods else "Groups"
            if len(self._latest_records) > MAX_GROUPS:
                title += f" ({MAX_GROUPS} of {len(self._latest_records):,})"
            suffix = f" in {self._periods[-1]['period']}" if self._periods else ""
            charts[title] = render_chart(self._draw_groups, xlabel=axis_label + suffix)
        if len(self._periods) > 1:
            is_cut = len(self._formatter.dated_records[None]) > MAX_PERIODS
            title = f"All reviews (last {MAX_PERIODS} periods)" if is_cut else "All reviews"
            charts[title] = self._render_time_series(self._draw_overall, axis_label)
            if self._summary["by"]:
                charts["Groups to watch"] = self._render_time_series(self._draw_watched, axis_label)
            for measure, name in MEASURE_NAMES.items():
                if self._summary["overall"][measure] is not None:
                    charts[name.capitalize()] = self._render_measure(measure)
        return charts or {"Labels": render_chart(self._draw_labels, xlabel="%")}

    @cached_property
    def _latest_records(self) -> list[Record]:
        """Each group's last period. Groups with an alert come first, and then the ranked ones."""
        record_by_key = {}
        for group in self._summary["groups"]:
            dated_records = self._formatter.dated_records[group["key"]]
            record_by_key[group["key"]] = dated_records[-1] if dated_records else group
        keys = [alert.key for alert in self._formatter.build_alerts() if alert.key is not None]
        return [record_by_key[key] for key in dict.fromkeys([*keys, *record_by_key])]

    def _draw_groups(self, axes: Any) -> None:
        records = sorted(self._latest_records[:MAX_GROUPS], key=lambda row: -row["complaining"])
        tick_labels = []
        for index, record in enumerate(records):
            interval = [100 * bound for bound in record["complaining_interval"]]
            axes.plot(interval, [index, index], color=COMPLAINT_COLOR, alpha=0.45, linewidth=3)
            axes.plot(100 * record["complaining"], index, "o", color=COMPLAINT_COLOR, clip_on=False)
            is_earlier = self._periods and record["period"] != self._periods[-1]["period"]
            suffix = f" ({record['period'] or 'no date'})" if is_earlier else ""
            tick_labels.append(self._names[record["key"]] + suffix)
        axes.set_yticks(range(len(records)), tick_labels)
        axes.set(xlim=(0, min(axes.get_xlim()[1], 100)), ylim=(len(records) - 0.5, -0.5))

    def _draw_labels(self, axes: Any) -> None:
        labels = self._summary["labels"][:MAX_LABELS]
        names = abbreviate_names(labels, MAX_TICK_LENGTH)
        percentages = [100 * self._summary["overall"]["shares"][label] for label in labels]
        axes.barh(range(len(labels)), percentages, tick_label=[names[label] for label in labels])
        axes.invert_yaxis()

    def _get_position(self, record: Record) -> int:
        """Return the period's index on a time axis that includes the periods without reviews."""
        start, period = date.fromisoformat(record["period_start"]), self._summary["period"]
        if period in DAYS_PER_PERIOD:
            return start.toordinal() // DAYS_PER_PERIOD[period]
        return (12 * start.year + start.month - 1) // MONTHS_PER_PERIOD[period]

    def _build_line(
        self, records: list[Record], get_value: Callable[[Record], float | None]
    ) -> tuple[list[float], list[float]]:
        """Return positions and percentages. NaN breaks the line at a gap or new model."""
        positions: list[float] = []
        percentages: list[float] = []
        model_change_periods = {change["period"] for change in self._summary["model_changes"]}
        for record in records:
            if record["period"] < self._periods[0]["period"]:
                continue
            position, value = self._get_position(record), get_value(record)
            has_new_model = record["period"] in model_change_periods
            if positions and (position > positions[-1] + 1 or has_new_model):
                positions.append(position - 1)
                percentages.append(math.nan)
            positions.append(position)
            percentages.append(math.nan if value is None else 100 * value)
        return positions, percentages

    def _render_time_series(self, draw: Callable[[Any], object], axis_label: str) -> str:
        def draw_with_axis(axes: Any) -> None:
            draw(axes)
            position_by_name = {
                record["period"]: self._get_position(record) for record in self._periods
            }
            legend_label = "model changed"
            for change in self._summary["model_changes"]:
                if change["period"] in position_by_name:
                    boundary = position_by_name[change["period"]] - 0.5
                    axes.axvline(boundary, color=MUTED_COLOR, linestyle="--", label=legend_label)
                    legend_label = "_repeated"  # matplotlib omits a label with an underscore.
            ticks = _select_ticks(position_by_name)
            axes.set_xticks(list(ticks.values()), list(ticks))
            axes.set_ylim(0, min(max(1.1 * axes.get_ylim()[1], MIN_AXIS_TOP), 103))

        return render_chart(draw_with_axis, ylabel=axis_label)

    def _render_measure(self, measure: str) -> str:
        line = self._build_line(self._periods, lambda record: record[measure])
        return self._render_time_series(lambda axes: axes.plot(*line, marker="."), "%")

    def _draw_overall(self, axes: Any) -> None:
        positions, shares = self._build_line(self._periods, lambda record: record["complaining"])
        _, lows = self._build_line(self._periods, lambda record: record["complaining_interval"][0])
        _, highs = self._build_line(self._periods, lambda record: record["complaining_interval"][1])
        axes.vlines(positions, lows, highs, color=COMPLAINT_COLOR, alpha=0.3, linewidth=3)
        axes.plot(positions, shares, marker=".", color=COMPLAINT_COLOR)

    def _draw_watched(self, axes: Any) -> None:
        for key in (record["key"] for record in self._latest_records[:MAX_LINES]):
            records = self._formatter.dated_records[key]
            line = self._build_line(records, lambda record: record["complaining"])
            # The space keeps matplotlib from omitting a name that starts with an underscore.
            axes.plot(*line, marker=".", label=f" {self._names[key]}")


def _select_ticks(position_by_name: dict[str, int]) -> dict[str, int]:
    """Return the last period, and earlier ones that are far enough apart for their labels."""
    positions = list(position_by_name.values())
    min_distance = (positions[-1] - positions[0] + 1) / MAX_TICKS
    ticks: dict[str, int] = {}
    for name, position in reversed(position_by_name.items()):
        if not ticks or min(ticks.values()) - position >= min_distance:
            ticks[name] = position
    return ticks
