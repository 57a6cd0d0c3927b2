"""The text about a summary that the terminal and the report have in common."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from senti_ray.summary.changes import MIN_RELIABLE_ROWS
from senti_ray.summary.excerpts import to_plain_text
from senti_ray.summary.names import abbreviate_names

type Record = dict[str, Any]

MEASURE_NAMES = {"confidence": "mean confidence", "unknown_share": "unknown words"}
REASON_NAMES = {
    "model_changed": "the model changed",
    "too_few_reviews": "too few reviews",
    "too_few_earlier_reviews": "too few earlier reviews",
    "no_recent_reviews": "no recent reviews",
    "no_dates": "no dates",
}
MAX_NAME_LENGTH = 60
MAX_LISTED_ITEMS = 5
MAX_ALERTS = 10  # of each type
MIN_NEW_GROUP_EXCESS = 0.1  # over other groups, for an alert without a significant difference
MIN_UNSCORED_SHARE = 0.1  # for a group to be named


class Alert(NamedTuple):
    title: str  # "Worse", "Better" or "New"
    key: str | None
    text: str
    follow_up: str  # about the group's other periods; may be empty
    phrases: list[Record]
    is_bad: bool


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_share(share: float, decimal_places: int = 0) -> str:
    """Return a percentage that is 0% or 100% only if `share` is exactly that."""
    text = f"{share:.{decimal_places}%}"
    if float(text[:-1]) in (0, 100) and 0 < share < 1:
        return format_share(share, decimal_places + 1)
    return text


def format_interval(interval: list[float]) -> str:
    low, high = interval
    return f"{100 * low:.0f}–{high:.0%}"


def format_period(record: Record) -> str:
    return record["period"] or "(no date)"


def format_list(items: Iterable[str], separator: str = ", ") -> str:
    """Join the first MAX_LISTED_ITEMS items, and count the rest."""
    items = list(items)
    omitted_count = len(items) - MAX_LISTED_ITEMS
    text = separator.join(items[:MAX_LISTED_ITEMS])
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


class SummaryFormatter:
    """Formats the parts of `summary`, which is a result of `summarize`."""

    def __init__(self, summary: Record) -> None:
        self.summary = summary
        # Such as "negative", or "1 or 2".
        self.complaint_name = " or ".join(map(to_plain_text, summary["negative"])) or "complaining"
        self.names = self.abbreviate_keys(MAX_NAME_LENGTH)

    def abbreviate_keys(self, max_length: int) -> dict[str | None, str]:
        """Return a distinct display name for each group's key, and for None."""
        records = self.summary["groups"] + self.summary["unscored_groups"]
        keys = {record["key"] for record in records} - {None}
        full_names = {key: to_plain_text(key) or "(no value)" for key in keys}
        short_names = abbreviate_names(full_names.values(), max_length)
        return {None: "All reviews"} | {key: short_names[name] for key, name in full_names.items()}

    @cached_property
    def dated_records(self) -> dict[str | None, list[Record]]:
        """The records of each key, in order of period. The key None has those of all reviews."""
        records_by_key = defaultdict(list)
        records = self.summary["periods"] + (self.summary["groups"] if self.summary["by"] else [])
        for record in sorted(records, key=lambda record: record["period"] or ""):
            if record["period"]:
                records_by_key[record["key"]].append(record)
        return records_by_key

    def format_headline(self) -> str:
        summary = self.summary
        parts = [format_count(summary["rows"], "scored review")]
        if summary["by"]:
            group_count = len({group["key"] for group in summary["groups"]})
            columns = to_plain_text(" and ".join(summary["by"]))
            parts.append(f"in {format_count(group_count, 'group')} by {columns}")
        if periods := [record["period"] for record in self.dated_records[None]]:
            parts.append(
                f"from {periods[0]} to {periods[-1]}" if periods[1:] else f"in {periods[0]}"
            )
        row_counts = {"no score": summary["unscored_rows"], "no date": summary["undated_rows"]}
        exclusions = [
            f" {format_count(row_count, 'row')} had {reason}."
            for reason, row_count in row_counts.items()
            if row_count
        ]
        return f"{', '.join(parts)}.{''.join(exclusions)}"

    def format_notes(self) -> Iterator[str]:
        """Yield the notes, the rows that were left out, and the model changes."""
        summary = self.summary
        yield from summary["notes"]
        errors = [
            f"{format_count(record['rows'], 'row')}: {to_plain_text(record['error'])}"
            for record in summary["unscored"]
            if record["error"]
        ]
        if errors:
            yield f"Left out {format_list(errors, '; ')}."
        groups = [
            f"{self.names[record['key']]} ({format_share(record['share'])})"
            for record in summary["unscored_groups"]
            if record["share"] >= MIN_UNSCORED_SHARE
        ]
        if groups:
            yield f"Groups with many rows left out: {format_list(groups)}."
        model_changes = [
            f"{change['period']} (from {change['before'] or 'unknown'} "
            f"to {change['now'] or 'unknown'})"
            for change in reversed(summary["model_changes"])
        ]
        if model_changes:
            yield (
                f"The model changed in {format_list(model_changes)}. A period is compared only "
                "with earlier scores of the same model."
            )

    @cached_property
    def _alerts_by_title(self) -> dict[str, list[Alert]]:
        alerts: dict[str, list[Alert]] = {"Worse": [], "New": [], "Better": []}
        moves_by_group = defaultdict(list)
        for move in self.summary["moved"]:
            moves_by_group[move["key"], move["change"] > 0].append(move)
        for moves in moves_by_group.values():
            alert = self._build_move_alert(moves)
            alerts[alert.title].append(alert)
        for group in self.summary["new_groups"]:
            if _needs_alert(group):
                alerts["New"].append(self._build_new_group_alert(group))
        return alerts

    def build_alerts(self) -> list[Alert]:
        """Return up to MAX_ALERTS alerts of each type for groups, then those for all reviews."""
        alerts = [alert for items in self._alerts_by_title.values() for alert in items[:MAX_ALERTS]]
        for is_increase in True, False:
            overall_moves = self.summary["moved_overall"]
            if moves := [move for move in overall_moves if (move["change"] > 0) == is_increase]:
                alerts.append(self._build_move_alert(moves))
        return alerts

    def _build_move_alert(self, moves: list[Record]) -> Alert:
        """Describe the latest of `moves`, which are of one group and in one direction."""
        *earlier_moves, move = sorted(moves, key=lambda move: move["period"])
        is_worse = move["change"] > 0
        decimal_places = 0 if abs(move["change"]) >= 0.03 else 1
        text = (
            f"{move['period']}: {format_share(move['now'], decimal_places)} {self.complaint_name}, "
            f"from {format_share(move['before'], decimal_places)} before."
        )
        records = self.dated_records[move["key"]]
        record = next(record for record in records if record["period"] == move["period"])
        follow_ups = []
        if move["rows"] < MIN_RELIABLE_ROWS:
            follow_ups.append(f"That period has {format_count(move['rows'], 'review')}.")
        if periods := sorted({other["period"] for other in earlier_moves} - {move["period"]}):
            follow_ups.append(f"Also in {format_list(periods)}.")
        latest = records[-1]
        has_new_model = any(
            move["period"] < change["period"] for change in self.summary["model_changes"]
        )
        if latest is not record and not has_new_model:
            interval = format_interval(latest["complaining_interval"])
            complaints = self._format_complaints(latest)
            follow_ups.append(f"In {latest['period']}: {complaints} ({interval}).")
        phrases = record["complaints" if is_worse else "praise"]
        phrases = sorted(phrases, key=lambda phrase: not phrase["new"])
        if not move.get("within_groups", True):
            follow_ups.append("This may be only a change in the mix of groups.")
            phrases = []
        title = "Worse" if is_worse else "Better"
        return Alert(title, move["key"], text, " ".join(follow_ups), phrases, is_worse)

    def _build_new_group_alert(self, group: Record) -> Alert:
        text = f"since {group['period']}: {self._format_complaints(group)}"
        if group["others"] is not None:
            text += f", against {format_share(group['others'])} in other groups"
        largest = max(self.dated_records[group["key"]], key=lambda record: record["rows"])
        return Alert("New", group["key"], f"{text}.", "", largest["complaints"], group["worse"])

    def _format_complaints(self, record: Record) -> str:
        share = format_share(record["complaining"])
        return f"{share} {self.complaint_name} of {format_count(record['rows'], 'review')}"

    def format_no_change(self) -> str | None:
        """Return the sentence for a summary without a significant change, or None."""
        if self.summary["moved"] or self.summary["moved_overall"]:
            return None
        if not self.summary["negative"]:
            return "Changes were not tested, because no label is known to be a complaint."
        if not self.summary["compared"]:
            return "No recent period could be compared with earlier ones."
        scope = ", where a comparison was possible" if self.summary["not_compared"] else ""
        return f"No recent change in the share of complaints is beyond chance{scope}."

    def format_drifts(self) -> list[str]:
        return [
            f"{self.names[drift['key']]}, {drift['period']}: {MEASURE_NAMES[drift['measure']]} "
            f"went from {drift['before']:.1%} to {drift['now']:.1%}."
            for drift in self.summary["drift"][:MAX_ALERTS]
        ]

    def format_omissions(self) -> Iterator[str]:
        """Yield what was cut from the lists of alerts, and what could not be compared."""
        summary = self.summary
        if not summary["negative"]:
            return
        omitted_keys = {
            title.lower(): [alert.key for alert in alerts[MAX_ALERTS:]]
            for title, alerts in self._alerts_by_title.items()
        }
        omitted_keys["with drift"] = [drift["key"] for drift in summary["drift"][MAX_ALERTS:]]
        for description, keys in omitted_keys.items():
            if keys:
                names = (self.names[key] for key in dict.fromkeys(keys))
                yield f"Also {description}: {format_list(names)}."
        new_groups = [
            f"{self.names[group['key']]} ({self._format_complaint_count(group)})"
            for group in summary["new_groups"]
            if not _needs_alert(group)
        ]
        if new_groups:
            yield f"New groups, not clearly worse than the others: {format_list(new_groups)}."
        for reason, description in REASON_NAMES.items():
            records = [record for record in summary["not_compared"] if record["reason"] == reason]
            if records:
                items = map(self._format_uncompared, records)
                yield f"Not compared ({description}): {format_list(items, '; ')}."

    def _format_uncompared(self, record: Record) -> str:
        name = self.names[record["key"]]
        if record["reason"] == "no_recent_reviews":
            return f"{name} (last in {record['period']})"
        period = f", {record['period']}" if record["period"] else ""
        return f"{name}{period} ({self._format_complaint_count(record)})"

    def _format_complaint_count(self, record: Record) -> str:
        complaint_count = round(record["complaining"] * record["rows"])
        return f"{complaint_count:,} of {record['rows']:,} {self.complaint_name}"


def _needs_alert(new_group: Record) -> bool:
    excess = new_group["complaining"] - (new_group["others"] or 0)
    is_high = new_group["rows"] >= MIN_RELIABLE_ROWS and excess >= MIN_NEW_GROUP_EXCESS
    return new_group["worse"] or is_high
