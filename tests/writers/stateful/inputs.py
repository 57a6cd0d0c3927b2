"""A directory of review files, and the changes that users make to it."""

import gzip
import itertools
import os
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from tests.reviews import make_reviews, write

TEXTS = make_reviews(50, longest=12).text.tolist()


@dataclass(eq=False)
class InputFile:
    name: str
    rows: list[dict]
    # A file that is both renamed and edited between two runs counts as two files, and an edit to a
    # file that is then deleted may never be read. The test makes neither combination.
    is_renamed: bool = False
    is_edited: bool = False


class InputDirectory:
    def __init__(self, root, suffix):
        self.path, self.suffix = root / "reviews", suffix
        self.files: list[InputFile] = []
        self.deleted_files: list[tuple[InputFile, bytes]] = []
        self._reserved_stems = set()  # in use at any time since the last complete run
        self._serial_numbers = itertools.count(100_000)

    def get_rows(self):
        """Return each row's values by its text, with None for the columns that it lacks."""
        rows = (row for file in self.files for row in file.rows)
        return {row["text"]: {"shop": None, "stars": None} | row for row in rows}

    def mark_scored(self):
        self._reserved_stems = {file.name.partition(".")[0] for file in self.files}
        for file in self.files:
            file.is_renamed = file.is_edited = False

    def _allocate_name(self, suffix):
        """Return the first free name, so the names of deleted files are soon reused."""
        stems = (f"day-{index}" for index in itertools.count())
        stem = next(stem for stem in stems if stem not in self._reserved_stems)
        self._reserved_stems.add(stem)
        return stem + suffix

    def _write_file(self, file):
        path, table = self.path / file.name, pa.Table.from_pylist(file.rows)
        if self.suffix == ".parquet":
            self.path.mkdir(exist_ok=True)
            pq.write_table(table, path, row_group_size=20, compression="none")
            return
        plain_path = write(table.to_pandas(), self.path.parent / f"staged{self.suffix}")
        content = plain_path.read_bytes()
        self.path.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    def add_file(self, row_count, columns):
        rows = []
        for serial in itertools.islice(self._serial_numbers, row_count):
            text = f"{TEXTS[serial % len(TEXTS)]} serial{serial}"
            rows.append({"text": text, "region": ["north", "south"][serial % 2], **columns})
        self.files.append(InputFile(self._allocate_name(self.suffix), rows))
        self._write_file(self.files[-1])

    def erase_first_row(self, file, columns):
        """Rewrite `file` without its first row and with `columns`, and return the erased text."""
        erased_row, *rows = file.rows
        file.rows, file.is_edited = [row | columns for row in rows], True
        self._write_file(file)
        return erased_row["text"]

    def redact_last_row(self, file):
        """Replace a text with one of the same length, keep the mtime, and return the old text."""
        old_text, status = file.rows[-1]["text"], (self.path / file.name).stat()
        new_text = f"{old_text[:-6]}{next(self._serial_numbers)}"
        file.rows, file.is_edited = [*file.rows[:-1], file.rows[-1] | {"text": new_text}], True
        self._write_file(file)
        os.utime(self.path / file.name, ns=(status.st_atime_ns, status.st_mtime_ns))
        return old_text

    def rename_file(self, file):
        old_path = self.path / file.name
        file.name, file.is_renamed = self._allocate_name("".join(old_path.suffixes)), True
        old_path.rename(self.path / file.name)

    def compress_file(self, file):
        old_path = self.path / file.name
        file.name, file.is_renamed = f"{file.name}.gz", True
        (self.path / file.name).write_bytes(gzip.compress(old_path.read_bytes()))
        old_path.unlink()

    def move_directory(self):
        self.path = self.path.rename(self.path.with_name(f"reviews-{next(self._serial_numbers)}"))
        for file in self.files:
            file.is_renamed = True

    def delete_file(self, file):
        self.files.remove(file)
        self.deleted_files.append((file, (self.path / file.name).read_bytes()))
        (self.path / file.name).unlink()

    def restore_last_deleted_file(self):
        file, content = self.deleted_files.pop()
        file.name, file.is_renamed = self._allocate_name(file.name[file.name.index(".") :]), True
        (self.path / file.name).write_bytes(content)
        self.files.append(file)
