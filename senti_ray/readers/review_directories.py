"""IMDB's directory layout: one review per .txt file, under pos/, neg/ and unsup/."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.readers.listing import InputItem
from senti_ray.readers.protocol import FileMetadata, InputFile, RowRange
from senti_ray.readers.text_file import TextFile
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

LABELS_BY_DIRECTORY = {"pos": "pos", "neg": "neg", "unsup": None}
SCHEMA = pa.schema((name, pa.string()) for name in ("file", "text", "label"))
MAX_REVIEW_BYTES = 32 << 20
REVIEW_FILE_NAME = re.compile(r"[a-z]*[0-9]+_[0-9]+\.txt")
IMDB_SIDECAR = re.compile(r"urls_(pos|neg|unsup)\.txt|\w+\.feat|imdb\.vocab|imdbEr\.txt|README")
DATASET_SIDECAR = re.compile(r"(dataset_info|dataset_dict|state)\.json|cache-[0-9a-f_of]+\.arrow")


def is_review_file(location: Location) -> bool:
    *_, directory, name = f"/{location.path}".split("/")
    return directory in LABELS_BY_DIRECTORY and name.endswith(".txt")


def remove_sidecar_files(files: list[InputItem]) -> list[InputItem]:
    """Return `files` without the sidecar files of IMDB, or of a saved Hugging Face dataset."""
    if any(is_review_file(file.location) for file in files):
        return [file for file in files if not IMDB_SIDECAR.fullmatch(file.location.name)]
    if any(file.location.path.endswith(".arrow") for file in files):
        return [file for file in files if not DATASET_SIDECAR.fullmatch(file.location.name)]
    return files


def read_metadata(location: Location, options: InputOptions, range_bytes: int) -> FileMetadata:
    file = TextFile.from_location(location, options)
    text = _read_text(file)
    if "\n" in text and not REVIEW_FILE_NAME.fullmatch(location.name):
        raise InputError(
            f"{location} may be one review, or one review per line. For the first, name it as IMDB "
            f"does, such as 12_7.txt. For the second, move it out of {location.parent.name}/."
        )
    description = f"one review per file, in {file.encoding}"
    input_file = InputFile(location, description, SCHEMA, partial(_read_ranges, file))
    return input_file, [RowRange(0, 1, 1, len(text), True)]


def _read_text(file: TextFile) -> str:
    data = file.read_bytes(0, MAX_REVIEW_BYTES + 1)
    if len(data) > MAX_REVIEW_BYTES:
        raise InputError(f"{file.location} is over 32 MB, which is the limit for one review.")
    return data.decode("utf-8-sig").rstrip("\r\n")


def _read_ranges(
    file: TextFile, ranges: Sequence[RowRange], columns: list[str]
) -> Iterator[pa.Table]:
    directory = file.location.parent.name
    row = f"{directory}/{file.location.name}", _read_text(file), LABELS_BY_DIRECTORY[directory]
    yield pa.table([[value] for value in row], schema=SCHEMA)
