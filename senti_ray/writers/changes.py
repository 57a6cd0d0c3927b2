"""How the input differs from what an output holds, and what becomes of the files that are gone."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import compress

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.readers.input_metadata import IO_THREAD_COUNT
from senti_ray.readers.listing import InputItem, TableDataFile, get_snapshots
from senti_ray.readers.mounts import find_unmounted_directories
from senti_ray.schema.fields import normalize_name
from senti_ray.storage.location import Location
from senti_ray.writers.input_matching import match_inputs, remove_compression_suffix
from senti_ray.writers.manifest import OVERWRITE_ADVICE, InputEntry, InputId, Manifest, Removed
from senti_ray.writers.state import OutputState

KEEP, DROP = Parameter("removed", "keep"), Parameter("removed", "drop")


@dataclass(frozen=True)
class InputChanges:
    """An input of the output that is neither unchanged nor retained loses its rows."""

    new_files: list[InputItem]  # to be scored, including the changed ones
    bad_files: dict[str, str]  # those that are known to be corrupt, with the reasons
    unchanged_files: dict[InputId, InputItem] = field(default_factory=dict)
    retained_entries: dict[InputId, InputEntry] = field(default_factory=dict)
    replaced_ids: dict[str, InputId] = field(default_factory=dict)  # by the changed file's name
    dropped_count: int = 0


def detect_changes(
    state: OutputState,
    files: Sequence[InputItem],
    root_directories: Collection[str],
    removed: Removed | None,
    retries_table_files: bool,
) -> InputChanges:
    """Compare `files` with the inputs of the output.

    Args:
        state: The output.
        files: The listed input.
        root_directories: Those that the input names.
        removed: The choice given for this job, which overrides the remembered one.
        retries_table_files: Ignore that a table's file was corrupt. Repairing it does not change
            its fingerprint.

    Raises:
        InputError: Files are gone, and no choice applies or the input appears to be the wrong one.
    """
    bad_files = {
        file.name: reason
        for file in files
        if (reason := state.get_corruption_reason(file.fingerprint))
        and not (retries_table_files and isinstance(file, TableDataFile))
    }
    valid_files = [file for file in files if file.name not in bad_files]
    if not (manifest := state.manifest):
        return InputChanges(valid_files, bad_files)
    changes, missing_entries = _compare_inputs(state, manifest, valid_files)
    changes = replace(changes, bad_files=bad_files)
    if not missing_entries:
        return changes
    check = _MissingInputCheck(state.name, manifest, files, missing_entries)
    is_unrelated = not changes.unchanged_files and not changes.replaced_ids
    match removed or manifest.removed:
        case "keep":
            if is_unrelated and not removed:
                check.check_expired(root_directories)
            return replace(changes, retained_entries=check.build_retained_entries())
        case "drop":
            check.check_deleted(is_unrelated)
            return replace(changes, dropped_count=changes.dropped_count + len(missing_entries))
    template = (
        "{} If such files have expired, {} keeps their scores. If they were erased, {} deletes "
        "their scores. The output remembers the choice. If this is another input: {}"
    )
    raise InputError(
        Message(template, check.describe(missing_entries), KEEP, DROP, OVERWRITE_ADVICE)
    )


def check_overwrite(
    state: OutputState, files: Sequence[InputItem], removed: Removed | None
) -> None:
    """Raise InputError if overwriting the output would delete scores that it is to retain."""
    if not (manifest := state.manifest) or (removed or manifest.removed) != "keep":
        return
    _, missing_entries = _compare_inputs(state, manifest, files)
    names = [
        e.fingerprint.name for key, e in missing_entries.items() if key in state.input_segments
    ]
    if names:
        template = (
            "{} retains the scores of {:,} file(s) that are not in this input, such as {}, and "
            "{overwrite} would delete them for good. To do that, add {}. To change only the model, "
            "use {on_model_change} instead. Or choose another {output}."
        )
        raise InputError(Message(template, state.name, len(names), names[0], DROP))


def _compare_inputs(
    state: OutputState, manifest: Manifest, files: Sequence[InputItem]
) -> tuple[InputChanges, dict[InputId, InputEntry]]:
    """Also return the inputs that are missing, unless a table's log or a new file replaces them."""
    entries = {
        input_id: entry
        for input_id, entry in manifest.inputs.items()
        if not state.get_corruption_reason(entry.fingerprint)
    }
    matches = match_inputs(entries, files, state)
    is_all_changed = _have_table_columns_changed(manifest, files)
    unchanged_files = {
        input_id: match.file
        for input_id, match in matches.items()
        if match.is_unchanged and not is_all_changed
    }
    replaced_ids = {m.file.name: key for key, m in matches.items() if key not in unchanged_files}
    unchanged_names = {file.name for file in unchanged_files.values()}
    new_files = [file for file in files if file.name not in unchanged_names]

    unmatched_entries = {key: entry for key, entry in entries.items() if key not in matches}
    listed_tables = {*get_snapshots(files), *(entries[key].table for key in matches)} - {None}
    listed_names = {remove_compression_suffix(file.name) for file in files if unmatched_entries}
    missing_entries = {
        input_id: entry
        for input_id, entry in unmatched_entries.items()
        if entry.table not in listed_tables
        and (
            entry.status == "deleted"
            or remove_compression_suffix(entry.fingerprint.name) not in listed_names
        )
    }
    dropped_count = len(unmatched_entries) - len(missing_entries)
    return InputChanges(
        new_files, {}, unchanged_files, {}, replaced_ids, dropped_count
    ), missing_entries


def _have_table_columns_changed(manifest: Manifest, files: Sequence[InputItem]) -> bool:
    """Return whether a table has renamed, dropped or retyped a column that the output reads."""
    read_names = [normalize_name(name) for name in manifest.output_schema.columns.schema.names]
    for table_name, snapshot in get_snapshots(files).items():
        table, identities = manifest.tables.get(table_name), snapshot.get_column_identities()
        for column, identity in table.columns.items() if table else ():
            is_read = any(
                name.startswith(normalize_name(column)) for name in read_names
            )  # or a field of it
            if is_read and identities.get(column) != identity:
                return True
    return False


class _MissingInputCheck:
    """Tells the inputs that were deleted from those that this job merely does not list."""

    def __init__(
        self,
        output_name: str,
        manifest: Manifest,
        files: Sequence[InputItem],
        entries: dict[InputId, InputEntry],
    ) -> None:
        self.output_name = output_name
        self.entries = entries
        self.new_entries = {key: e for key, e in entries.items() if e.status == "listed"}
        self.stores = {_get_store(file.name): file.location for file in files}
        self.unmounted_directories = [
            directory
            for directory in find_unmounted_directories(manifest.mounts)
            if not any(file.name.startswith(f"{directory}/") for file in files)
        ]

    def describe(self, entries: dict[InputId, InputEntry]) -> str:
        entry = next(iter(entries.values()))
        others = f", nor are {len(entries) - 1:,} more" if len(entries) > 1 else ""
        name = entry.table or entry.fingerprint.name
        return f"{self.output_name} holds scores for {name}, which is not in this input{others}."

    def build_retained_entries(self) -> dict[InputId, InputEntry]:
        named_entries = {key: e for key, e in self.entries.items() if e.status != "deleted"}
        existing_entries = self._select_existing(named_entries)
        existing_entries |= _select_below(named_entries, self.unmounted_directories)
        return {
            key: entry._replace(status="unlisted" if key in existing_entries else "deleted")
            for key, entry in self.entries.items()
        }

    def check_expired(self, root_directories: Collection[str]) -> None:
        """Check an input that has no file in common with the output, under a remembered `keep`."""
        inside = _select_below(self.new_entries, root_directories)
        outside = {key: entry for key, entry in self.new_entries.items() if key not in inside}
        if entries := outside or self._select_existing(inside):
            template = (
                "{} None of the output's files is, so this may be the wrong input. Check its path. "
                "To add its rows to the others, pass {} again."
            )
            raise InputError(Message(template, self.describe(entries), KEEP))

    def check_deleted(self, is_unrelated: bool) -> None:
        """`drop` applies to what was deleted or retained earlier, and never to everything."""
        if entries := self._select_existing(self.new_entries):
            template = "{} {} applies only to deleted files. Name it again, or pass {}. {}"
            raise InputError(
                Message(template, self.describe(entries), DROP, KEEP, OVERWRITE_ADVICE)
            )
        for directory in self.unmounted_directories:
            if entries := _select_below(self.entries, [directory]):
                description = self.describe(entries)
                raise InputError(
                    Message("{} Is {} mounted? {}", description, directory, OVERWRITE_ADVICE)
                )
        if is_unrelated:
            template = (
                "No file that {} holds scores for is left in this input, and {} never empties an "
                "output. Check the input's path. {}"
            )
            raise InputError(Message(template, self.output_name, DROP, OVERWRITE_ADVICE))

    def _select_existing(self, entries: dict[InputId, InputEntry]) -> dict[InputId, InputEntry]:
        with ThreadPoolExecutor(IO_THREAD_COUNT) as pool:
            flags = pool.map(self._may_exist, entries.values())
            return dict(compress(entries.items(), flags))

    def _may_exist(self, entry: InputEntry) -> bool:
        """A store that this input does not name cannot be asked."""
        name = entry.fingerprint.name
        _, is_remote, path = name.partition("://")
        if entry.table or not is_remote:
            return bool(entry.table) or Location(name).exists()
        neighbor = self.stores.get(_get_store(name))
        return not neighbor or replace(neighbor, path=path).exists()


def _get_store(name: str) -> tuple[str, ...]:
    """Return the scheme and bucket of a URI."""
    return tuple(name.split("/", 3)[:3]) if "://" in name else ()


def _select_below(
    entries: dict[InputId, InputEntry], directories: Collection[str]
) -> dict[InputId, InputEntry]:
    prefixes = tuple(f"{directory.rstrip('/')}/" for directory in directories)
    return {
        key: entry for key, entry in entries.items() if entry.fingerprint.name.startswith(prefixes)
    }
