"""Choosing the writer for an output and a format."""

from pathlib import PurePosixPath
from typing import cast, get_args

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.readers import delta, iceberg
from senti_ray.storage.location import Location, PathLike
from senti_ray.storage.markers import get_parts_directory
from senti_ray.writers.delta import DeltaLog
from senti_ray.writers.directory import DirectoryWriter
from senti_ray.writers.iceberg import IcebergLog
from senti_ray.writers.part_formats import Format, PartFormat
from senti_ray.writers.protocol import Writer
from senti_ray.writers.single_file import SingleFileWriter
from senti_ray.writers.table import TableWriter

UNWRITABLE_EXTENSIONS = ("tsv", "json", "ndjson", "xlsx", "txt", "gz", "bz2", "zst", "pq")


def create_writer(output: PathLike | Location, output_format: str | None) -> tuple[Writer, Format]:
    """Return the writer and the format. If `output_format` is None, `output` implies it."""
    if output_format not in (None, *get_args(Format)):
        template = "{format} must be one of {}; got {!r}."
        raise InputError(Message(template, ", ".join(get_args(Format)), output_format))
    if iceberg.is_table(output) or output_format == "iceberg":
        if not iceberg.is_table(output) or output_format not in (None, "iceberg"):
            template = "{} goes with an {output} such as iceberg://CATALOG/NAMESPACE.TABLE."
            raise InputError(Message(template, Parameter("format", "iceberg")))
        return TableWriter(IcebergLog(str(output))), "iceberg"
    location = Location.from_uri(output)
    if output_format == "delta" or (not output_format and delta.is_table(location)):
        return TableWriter(DeltaLog(location)), "delta"
    if delta.is_table(location):
        template = "{} is a Delta table. Choose another {output} for {}."
        raise InputError(Message(template, location, output_format))
    if file_format := _get_file_format(location, output_format):
        return SingleFileWriter(location), file_format
    return DirectoryWriter(location), cast(Format, output_format or "parquet")


def get_work_directory(output: Location, output_format: str | None) -> Location:
    """Return the directory that holds the manifest and parts of a file or directory output."""
    return get_parts_directory(output.real()) if _get_file_format(output, output_format) else output


def _get_file_format(location: Location, output_format: str | None) -> PartFormat | None:
    """Return the format of a single-file output, or None if `location` names a directory."""
    formats, extension = get_args(PartFormat), PurePosixPath(location.name).suffix.lower()[1:]
    if extension not in (*formats, *UNWRITABLE_EXTENSIONS) or location.is_directory():
        return None
    allowed_formats = [output_format] if output_format else formats
    if extension not in allowed_formats:
        template = "{output} {} must be a directory, or end in .{}."
        raise InputError(Message(template, location.name, ", .".join(allowed_formats)))
    return cast(PartFormat, extension)
