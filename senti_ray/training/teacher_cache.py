"""The directory that holds the texts which a teacher labels, and its scores for them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from senti_ray.errors import InputError, Message
from senti_ray.model.predictor import Predictor
from senti_ray.model.trained import Model
from senti_ray.readers.shards import Shard, read_shards
from senti_ray.readers.source import Columns
from senti_ray.schema.columns import join_text_columns
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import read_record, write_record
from senti_ray.text.alphabet import get_current_alphabet
from senti_ray.text.languages import LANGUAGE_CODES
from senti_ray.text.tokenizer import Tokenizer
from senti_ray.training.segments import select_segments

FORMAT_VERSION = 1
IDENTITY_FILE = "teaching.json"
TEXT, REVIEW = "text", "review"  # columns; all segments of a review stay on one side of a split
HELD_OUT_FRACTION = 0.05  # of the reviews or the budget, whichever is smaller
MAX_HELD_OUT_ROWS = 5000


@dataclass(frozen=True)
class TeacherCache:
    directory: Location

    @property
    def segments(self) -> Location:
        return self.directory / "pieces"

    @property
    def held_out(self) -> Location:
        """Complete reviews, of which the student sees no segment."""
        return self.directory / "held-out"

    def get_scores_directory(self, texts: Location) -> Location:
        """Return the scoring output for `texts`, which is `segments` or `held_out`."""
        return self.directory / f"{texts.name}-scores"

    def initialize(self, identity: dict[str, Any]) -> None:
        """Create the cache, or raise `InputError` if the directory has another `identity`."""
        record = {"format_version": FORMAT_VERSION, **identity}
        identity_file = self.directory / IDENTITY_FILE
        names = [name for name in self.directory.names() if not name.startswith(".")]
        if not names:
            self.directory.create_directory()
            write_record(identity_file, record)
        elif IDENTITY_FILE not in names or read_record(identity_file, FORMAT_VERSION) != record:
            raise InputError(
                Message(
                    "{} holds something other than this teacher's labels for this input and "
                    "budget. Set {teaching} to a new or empty directory.",
                    self.directory,
                )
            )
        self.segments.create_directory()
        self.held_out.create_directory()

    def clear(self) -> None:
        """Delete the texts and the identity of a cache that has no scores yet."""
        for location in self.segments, self.held_out, self.directory / IDENTITY_FILE:
            location.delete()

    def find_pending_shards(self, shards: Sequence[Shard]) -> list[Shard]:
        """Return the shards whose segments have not been written."""
        written_names = set(self.segments.names())
        return [shard for shard in shards if _get_file_name(shard) not in written_names]


@dataclass(frozen=True)
class ShardSegmenter:
    cache: TeacherCache
    teacher: Predictor
    columns: Columns
    row_count: int  # of the entire input
    budget: int

    def __call__(self, shards: Sequence[Shard]) -> Iterator[Counter[str]]:
        """Write each shard's held-out reviews and segments, within its fraction of the budget.

        Yield its counts of the reviews that were skipped for their language, by language code.
        """
        held_out_count = HELD_OUT_FRACTION * min(self.row_count, self.budget)
        held_out_interval = round(self.row_count / min(held_out_count, MAX_HELD_OUT_ROWS))
        for shard, table in read_shards(shards, self.columns.schema):
            texts = join_text_columns(table, self.columns.text).combine_chunks()
            texts, skipped_counts = self._drop_unsupported(texts)
            encoded = Tokenizer(get_current_alphabet(), []).encode(texts)
            is_valid = encoded.faults == 0
            review_keys = encoded.fingerprints[is_valid].view(np.int64)  # equal for duplicates
            texts = texts.filter(is_valid).cast(pa.string())
            is_held_out = (review_keys >> 16) % held_out_interval == 0
            held_out_keys, training_keys = review_keys[is_held_out], review_keys[~is_held_out]
            _write_texts(self.cache.held_out, shard, texts.filter(is_held_out), held_out_keys)

            shard_budget = math.floor(self.budget * len(table) / self.row_count)
            shard_budget = max(shard_budget - len(held_out_keys), 0)
            reviews = texts.filter(~is_held_out).to_pylist()
            segments = select_segments(reviews, shard_budget, shard.number)
            segment_keys = training_keys[[review_index for review_index, _ in segments]]
            segment_texts = pa.array([text for _, text in segments], pa.string())
            # This file is written last, because it marks the shard as complete.
            _write_texts(self.cache.segments, shard, segment_texts, segment_keys)
            yield skipped_counts

    def _drop_unsupported(self, texts: pa.Array) -> tuple[pa.Array, Counter[str]]:
        """The teacher would reject these reviews, but score their shortest segments."""
        if not isinstance(self.teacher, Model) or self.teacher.languages is None:
            return texts, Counter()
        language_ids, is_unsupported = self.teacher.detect_languages(texts)
        counts = Counter(LANGUAGE_CODES[index] for index in language_ids[is_unsupported].tolist())
        return texts.filter(~is_unsupported), counts


def _get_file_name(shard: Shard) -> str:
    return f"{shard.number:08d}.parquet"


def _write_texts(
    directory: Location, shard: Shard, texts: pa.Array, review_keys: np.ndarray
) -> None:
    with (directory / _get_file_name(shard)).writing() as file:
        pq.write_table(pa.table({TEXT: texts, REVIEW: review_keys}), file, row_group_size=8192)
