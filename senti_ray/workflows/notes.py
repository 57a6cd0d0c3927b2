"""The notes that a workflow reports about its input before it starts."""

from collections.abc import Sequence

from senti_ray.progress import Progress
from senti_ray.readers.source import Source


def report_source_notes(sources: Sequence[Source], progress: Progress) -> None:
    """Report the selected columns of the first source, and what each source skips."""
    progress.note(str(sources[0].columns))
    for source in sources:
        for note in source.notes():
            progress.note(note)
