"""How long work tells its caller how far it has got."""

from typing import Any


class Progress:
    """Ignores everything. The command line passes a subclass that draws."""

    def note(self, message: str) -> None:
        """A choice that was made, or a result."""

    def advance(self, stage: str, done: int, total: int) -> None:
        """A stage has now done this much."""

    def table(self, rows: list[dict[str, Any]]) -> None:
        """A sweep's trials, as they now stand."""


SILENT = Progress()
