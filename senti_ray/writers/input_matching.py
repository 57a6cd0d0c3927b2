"""Deciding which of the listed files are the inputs that an output already holds rows for.

An input is matched by its fingerprint, then by its content under any name, and then by its name.
"""

import posixpath
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from senti_ray.readers.input_metadata import IO_THREAD_COUNT
from senti_ray.readers.listing import InputItem, PlainFile, TableDataFile
from senti_ray.readers.registry import parse_partitions
from senti_ray.readers.review_directories import is_review_file
from senti_ray.readers.text_file import COMPRESSION_SUFFIXES
from senti_ray.storage.fingerprints import Fingerprint, compute_decompressed_digest, compute_digest
from senti_ray.storage.location import Location
from senti_ray.writers.manifest import InputEntry, InputId
from senti_ray.writers.state import OutputState


class Match(NamedTuple):
    file: InputItem
    is_unchanged: bool  # if not, the file's rows replace the stored ones


def match_inputs(
    entries: dict[InputId, InputEntry], files: Sequence[InputItem], state: OutputState
) -> dict[InputId, Match]:
    """Return the file that each of `entries` has become. No file is matched twice."""
    matches: dict[InputId, Match] = {}
    entries, files_by_name = dict(entries), {file.name: file for file in files}

    def accept(candidates: Iterable[tuple[InputId, Match]]) -> None:
        for input_id, match in list(candidates):
            if input_id in entries and match.file.name in files_by_name:
                matches[input_id] = match
                del entries[input_id], files_by_name[match.file.name]

    accept(_match_by_fingerprint(entries, files_by_name, state))
    if entries:
        original_entries = dict(entries)
        accept(_match_by_content(entries, files_by_name, state))
        moves = {
            _get_moved_directories(entry.fingerprint.name, matches[input_id].file.name)
            for input_id, entry in original_entries.items()
            if input_id in matches and input_id in state.input_segments
        }
        accept(_match_by_name(entries, files_by_name, dict(filter(None, moves))))
    return matches


def remove_compression_suffix(name: str) -> str:
    return posixpath.splitext(name)[0] if name.endswith(COMPRESSION_SUFFIXES) else name


def _match_by_fingerprint(
    entries: dict[InputId, InputEntry], files: dict[str, InputItem], state: OutputState
) -> Iterator[tuple[InputId, Match]]:
    for input_id, entry in entries.items():
        file = files.get(entry.fingerprint.name)
        # An earlier format has no ctime, so there the digest decides, if one is stored.
        if file and (
            file.fingerprint == entry.fingerprint
            or (
                file.fingerprint.drop_ctime() == entry.fingerprint
                and not state.get_digest(input_id)
            )
        ):
            yield input_id, Match(file, is_unchanged=True)


def _match_by_content(
    entries: dict[InputId, InputEntry], files: dict[str, InputItem], state: OutputState
) -> Iterator[tuple[InputId, Match]]:
    """If an input has no stored digest, a file with the same size and mtime replaces it."""
    ids_by_key = defaultdict[object, list[InputId]](list)
    for input_id, entry in entries.items():
        ids_by_key[state.get_digest(input_id) or _get_metadata_key(entry)].append(input_id)
    hashed = [entry.fingerprint for key, entry in entries.items() if state.get_digest(key)]
    sizes = {fingerprint.size for fingerprint in hashed}
    has_uncompressed = any(
        not fingerprint.name.endswith(COMPRESSION_SUFFIXES) for fingerprint in hashed
    )

    def get_keys(file: InputItem) -> list[object]:
        table = file.log_entry.snapshot.table if isinstance(file, TableDataFile) else None
        keys: list[object] = [_get_metadata_key(InputEntry(file.fingerprint, table))]
        if isinstance(file, PlainFile) and file.size in sizes:
            keys.append(compute_digest(file.location, file.fingerprint))
        if has_uncompressed and file.location.is_local and file.name.endswith(COMPRESSION_SUFFIXES):
            keys.append(compute_decompressed_digest(file.location))
        return keys

    files_by_key = defaultdict[object, list[InputItem]](list)
    with ThreadPoolExecutor(IO_THREAD_COUNT) as pool:
        for file, keys in zip(files.values(), pool.map(get_keys, files.values()), strict=True):
            for key in keys:
                files_by_key[key].append(file)
    for key, input_ids in ids_by_key.items():
        fingerprints = {input_id: entries[input_id].fingerprint for input_id in input_ids}
        for input_id, file in _pair_by_name(fingerprints, files_by_key[key]):
            old, new = fingerprints[input_id], file.fingerprint
            segments = filter(None, state.input_segments.get(input_id, ()))
            is_single_row = sum(segment.total_row_count for segment in segments) == 1
            is_renamed = posixpath.basename(old.name) != posixpath.basename(new.name)
            has_same_columns = _get_path_columns(old) == _get_path_columns(new)
            # Two files of one short review may be equal by chance, and so may two partitions.
            if old.revision == new.revision or (
                has_same_columns and not (is_single_row and is_renamed)
            ):
                is_read_alike = has_same_columns and _get_suffixes(old) == _get_suffixes(new)
                yield input_id, Match(file, is_read_alike and isinstance(key, str))


def _pair_by_name(
    fingerprints: dict[InputId, Fingerprint], files: list[InputItem]
) -> Iterator[tuple[InputId, InputItem]]:
    """Pair inputs and files with equal content: by name, then by base name, and then in order."""
    unpaired_names = {input_id: fingerprint.name for input_id, fingerprint in fingerprints.items()}
    for get_key in str, posixpath.basename, lambda name: "":
        queues = defaultdict[str, deque[InputItem]](deque)
        for file in files:
            queues[get_key(file.name)].append(file)
        for input_id, name in list(unpaired_names.items()):
            if queue := queues[get_key(name)]:
                del unpaired_names[input_id]
                yield input_id, queue.popleft()
        files = [file for queue in queues.values() for file in queue]


def _match_by_name(
    entries: dict[InputId, InputEntry], files: dict[str, InputItem], moves: dict[str, str]
) -> Iterator[tuple[InputId, Match]]:
    """`moves` maps each directory that has moved to its new path. A deleted file has no name."""
    named_entries = [(key, entry) for key, entry in entries.items() if entry.status != "deleted"]
    files_by_stem = {remove_compression_suffix(name): file for name, file in files.items()}
    for input_id, entry in named_entries:
        if file := files.get(entry.fingerprint.name):
            yield input_id, Match(file, is_unchanged=False)
    for input_id, entry in named_entries:
        stem = directory = remove_compression_suffix(entry.fingerprint.name)
        stems = [stem]
        while directory := directory.rpartition("/")[0]:
            if directory in moves:
                stems.append(moves[directory] + stem.removeprefix(directory))
        for file in filter(None, map(files_by_stem.get, stems)):
            yield input_id, Match(file, is_unchanged=False)


def _get_metadata_key(entry: InputEntry) -> tuple[object, ...]:
    """Return what a file keeps when it is moved. A table's files have unique base names."""
    name, size, revision, _ = entry.fingerprint
    return posixpath.basename(name) if entry.table else None, size, revision


def _get_moved_directories(old_name: str, new_name: str) -> tuple[str, str] | None:
    """Return the two names without their common suffix, if they differ only in directories."""
    if old_name == new_name or posixpath.basename(old_name) != posixpath.basename(new_name):
        return None
    while posixpath.basename(old_name) == posixpath.basename(new_name):
        old_name, new_name = posixpath.dirname(old_name), posixpath.dirname(new_name)
    return old_name, new_name


def _get_path_columns(fingerprint: Fingerprint) -> object:
    """Return the values that a file's rows take from its path."""
    name = fingerprint.name
    return parse_partitions(name), name.split("/")[-2:] if is_review_file(Location(name)) else None


def _get_suffixes(fingerprint: Fingerprint) -> tuple[str, str]:
    stem = remove_compression_suffix(fingerprint.name)
    return posixpath.splitext(stem)[1], fingerprint.name.removeprefix(stem)
