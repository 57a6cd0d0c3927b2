"""The two passes that convert shards of text into shards of token ids."""

import hashlib
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.evaluation.mistakes import truncate_texts
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.shards import Shard, read_shards
from senti_ray.readers.source import Columns, Source
from senti_ray.schema.columns import encode_distinct_values, join_text_columns
from senti_ray.schema.labels import (
    MAX_LABELS,
    PLACEHOLDER,
    UNLABELLED,
    Label,
    LabelMap,
    format_dropped_note,
    get_label_key,
    get_plain_key,
    has_placeholder,
)
from senti_ray.schema.scores import get_probability_column_names
from senti_ray.storage.location import Location
from senti_ray.text.alphabet import Alphabet, get_current_alphabet
from senti_ray.text.tokenizer import Tokenizer
from senti_ray.text.vocabulary import build_tokenizer, count_tokens
from senti_ray.training.data import TrainingData
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.labels import choose_labels
from senti_ray.training.prepared import DISTRIBUTION, Role, TokenizedCorpus
from senti_ray.training.threshold import compute_min_validation_share
from senti_ray.training.vector_files import read_vector_words
from senti_ray.training.warm_start import merge_vocabulary


def prepare(
    inputs: TrainingInput,
    sources: Mapping[Role, Source],
    data: TrainingData,
    map_shards: Callable[[Any, Sequence[Shard]], Iterator[Any]] = operator.call,
    progress: Progress = SILENT,
) -> None:
    """Write the tokenized corpus of `data`, unless it is complete.

    The first pass counts tokens and labels, except in the validation input. The second encodes.
    """
    prepared = data.prepared
    if prepared.is_finished():
        return

    def map_role_shards(verb: str, role: Role, function: Any) -> Iterator[Any]:
        shards = sources[role].shards
        for shard_count, result in enumerate(map_shards(function, shards), 1):
            yield result
            progress.advance(f"{verb} {role} shards", shard_count, len(shards))

    if not prepared.is_initialized():
        alphabet, counts = get_current_alphabet(), CorpusCounts()
        labels, label_map = list(inputs.teacher_labels), inputs.label_map
        for role, source in sources.items():
            if role == "validation":
                continue
            count = partial(count_shards, alphabet, source.columns, label_map)
            for shard_counts in map_role_shards("Counting", role, count):
                counts.add(shard_counts)
            if role == "training":
                if not labels:
                    label_map = counts.resolve_label_map(label_map, str(source.columns.label))
                    labels = choose_labels(counts.labels, source, label_map)
                progress.note(counts.format_summary(source.rows, labels))
        min_validation_share = 0.0
        if not inputs.teacher_labels:
            threshold = data.settings.threshold
            min_validation_share = compute_min_validation_share(threshold, labels, counts.labels)
        tokenizer = _build_tokenizer(counts.tokens, alphabet, data)
        prepared.begin(tokenizer, labels, label_map, min_validation_share)

    summary, tokenizer = prepared.summary(), prepared.tokenizer()
    label_map = replace(
        inputs.label_map, targets=summary.get("label_map", inputs.label_map.targets)
    )
    labels, shard_counts_by_role = summary["labels"], dict[Role, int]()
    for role, source in sources.items():
        encode = ShardEncoder(tokenizer, labels, source.columns, label_map, prepared, role)
        shard_counts_by_role[role] = len(list(map_role_shards("Tokenising", role, encode)))
    prepared.finish(shard_counts_by_role)


def _build_tokenizer(tokens: Counter[str], alphabet: Alphabet, data: TrainingData) -> Tokenizer:
    settings = data.settings
    vector_vocabulary = (
        read_vector_words(Location.from_uri(file)) if (file := settings.vectors.file) else []
    )
    tokenizer = build_tokenizer(tokens, alphabet, settings.text, vector_vocabulary)
    if data.start:
        tokenizer = merge_vocabulary(data.start, tokenizer)
    if not tokenizer.vocabulary:
        raise InputError(
            f"No token occurs text.min_count = {settings.text.min_count} times in the input."
        )
    return tokenizer


@dataclass
class CorpusCounts:
    tokens: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    unscorable: int = 0

    def add(self, other: CorpusCounts) -> None:
        self.tokens.update(other.tokens)
        self.labels.update(other.labels)
        self.dropped.update(other.dropped)
        self.unscorable += other.unscorable

    def resolve_label_map(self, label_map: LabelMap, column: str) -> LabelMap:
        """Return `label_map` with each dropped value listed, including a placeholder of -1."""
        if not label_map.drops_others and has_placeholder(self.labels, column):
            for raw_value in [
                value for value in self.labels if get_plain_key(value) == PLACEHOLDER
            ]:
                self.dropped[PLACEHOLDER] += self.labels.pop(raw_value)
        dropped = {key: None for key, _ in self.dropped.most_common(MAX_LABELS)}
        return replace(label_map, targets={**label_map.targets, **dropped})

    def format_summary(self, rows: int, labels: list[Label]) -> str:
        unlabelled = rows - self.unscorable - self.labels.total() - self.dropped.total()
        return (
            f"{self.labels.total():,} rows with labels {', '.join(map(str, labels))}. "
            f"Set aside: {unlabelled:,} with no label, {self.unscorable:,} with no usable text."
        ) + (f" {format_dropped_note(self.dropped)}" if self.dropped else "")


def count_shards(
    alphabet: Alphabet, columns: Columns, label_map: LabelMap, shards: Sequence[Shard]
) -> Iterator[CorpusCounts]:
    for _, table in read_shards(shards, columns.schema):
        texts = join_text_columns(table, columns.text).combine_chunks()
        is_valid = Tokenizer(alphabet, []).encode(texts).faults == 0
        counts = CorpusCounts(count_tokens(texts, alphabet), unscorable=int(np.sum(~is_valid)))
        if columns.label:
            counts.labels = label_map.count_labels(table[columns.label], is_valid)
            counts.dropped = label_map.count_dropped(table[columns.label], is_valid)
        yield counts


@dataclass(frozen=True)
class ShardEncoder:
    tokenizer: Tokenizer
    labels: list[Label]
    columns: Columns
    label_map: LabelMap
    prepared: TokenizedCorpus
    role: Role

    def __call__(self, shards: Sequence[Shard]) -> Iterator[int]:
        """Write each shard's rows that have tokens, and yield the shard's index."""
        for shard, table in read_shards(shards, self.columns.schema):
            texts = join_text_columns(table, self.columns.text).combine_chunks()
            encoded = self.tokenizer.encode(texts)
            is_valid = encoded.faults == 0
            offsets = np.append(0, encoded.offsets[1:][is_valid])
            table = table.filter(is_valid)
            groups = fingerprints = encoded.fingerprints[is_valid]
            if self.columns.groups:  # a row with no group value is grouped with its duplicates
                cells, indices = encode_distinct_values(table[self.columns.groups[0]])
                names = [get_label_key(cell or "").encode() for cell in cells]
                has_name = np.array([bool(name) for name in names], bool)
                groups = np.where(has_name[indices], _hash_items(names)[indices], fingerprints)
            rows = {
                "ids": pa.LargeListArray.from_arrays(offsets, encoded.ids),
                **self._encode_targets(table),
                "fingerprint": fingerprints,
                "group": groups,
                "unknown_share": encoded.unknown_share[is_valid],
                "excerpt": truncate_texts(texts.filter(is_valid)),
            }
            self.prepared.write_shard(self.role, shard.number, pa.record_batch(rows))
            yield shard.number

    def _encode_targets(self, table: pa.Table) -> dict[str, Any]:
        if self.columns.label:
            return {"class": self.label_map.encode_classes(table[self.columns.label], self.labels)}
        classes = np.full(len(table), UNLABELLED, np.int32)
        if self.role != "taught":
            return {"class": classes}
        columns = [
            table[name].cast(pa.float32()) for name in get_probability_column_names(self.labels)
        ]
        distributions = np.column_stack(columns)
        is_scored = ~np.isnan(distributions).any(axis=1)
        classes[is_scored] = distributions[is_scored].argmax(axis=1)
        stored = pa.FixedSizeListArray.from_arrays(distributions.ravel(), len(self.labels))
        return {"class": classes, DISTRIBUTION: stored}


def _hash_items(items: Iterable[bytes]) -> np.ndarray:
    digests = (hashlib.blake2b(item, digest_size=8).digest() for item in items)
    return np.frombuffer(b"".join(digests), np.uint64)
