"""The tokenized corpus in the run directory, which every worker, trial and resumed run reads."""

import math
import uuid
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError, Message
from senti_ray.schema.labels import UNLABELLED, Label, LabelMap
from senti_ray.schema.split import stratified_split
from senti_ray.settings.schema import TrainingSettings
from senti_ray.storage import local_cache
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import read_record, write_record
from senti_ray.text.files import TOKENIZER_FILES, tokenizer_from_files, tokenizer_to_files
from senti_ray.text.tokenizer import Tokenizer
from senti_ray.training.targets import Targets

# Rows of "taught" have a teacher's probability columns in place of a label.
Role = Literal["training", "taught", "validation", "unlabelled"]
FORMAT_VERSION = 1
FEW_LABELS = 5000  # with a teacher and fewer labels, all train, and the teacher's rows validate
SUMMARY = "corpus.json"
DISTRIBUTION = "distribution"  # a column of "taught" shards; `class` is its most probable label


class Reviews:
    """The rows of several shards under one index. Their token ids are memory-mapped."""

    def __init__(self, shards: list[pa.RecordBatch]) -> None:
        common_columns = [name for name in shards[0].schema.names if name != DISTRIBUTION]
        self.table = pa.Table.from_batches(shard.select(common_columns) for shard in shards)
        self._ids = [shard["ids"].values.to_numpy() for shard in shards]
        offsets = [shard["ids"].offsets.to_numpy() for shard in shards]
        self._shard_indices = np.repeat(np.arange(len(shards)), [len(shard) for shard in shards])
        self._starts = np.concatenate([bounds[:-1] for bounds in offsets])
        self.lengths = np.concatenate([np.diff(bounds) for bounds in offsets])
        self.classes = self.table["class"].to_numpy()

    def take(
        self, rows: np.ndarray, max_length: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the token ids of `rows`, int32 [tokens], and their offsets, int64 [rows + 1]."""
        starts, lengths = self._starts[rows], self.lengths[rows].clip(max=max_length)
        ranges = zip(
            self._shard_indices[rows].tolist(), starts.tolist(), lengths.tolist(), strict=True
        )
        slices = (self._ids[shard][start : start + length] for shard, start, length in ranges)
        return np.concatenate([np.empty(0, np.int32), *slices]), np.append(0, lengths.cumsum())

    def filter_labelled(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.classes[rows] != UNLABELLED]

    def sample(self, rows: np.ndarray, tokens: int, seed: int) -> np.ndarray:
        """Return a random subset of `rows` with about `tokens` tokens. Files are often sorted."""
        fraction = min(1, tokens / self.lengths[rows].sum())
        return np.random.default_rng(seed).permutation(rows)[: math.ceil(fraction * len(rows))]


@dataclass(frozen=True)
class Split:
    reviews: Reviews
    targets: Targets
    training: np.ndarray  # row indices
    validation: np.ndarray
    unlabelled: np.ndarray
    repeats: int  # held-out rows that were skipped, because a training row has their text
    spared: int  # input rows that were skipped, because the validation input has their text


@dataclass(frozen=True)
class TokenizedCorpus:
    folder: Location

    def _get_shard_file(self, role: str, shard_index: int) -> Location:
        return self.folder / f"{role}-{shard_index:08d}.arrow"

    def write_shard(self, role: Role, shard_index: int, rows: pa.RecordBatch) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, rows.schema) as writer:
            writer.write_batch(rows)
        self._get_shard_file(role, shard_index).write(sink.getvalue())

    def begin(
        self,
        tokenizer: Tokenizer,
        labels: list[Label],
        label_map: LabelMap,
        min_validation_share: float = 0,
    ) -> None:
        self.folder.create_directory()
        for name, content in tokenizer_to_files(tokenizer).items():
            (self.folder / name).write(content)
        summary = {
            "format_version": FORMAT_VERSION,
            "labels": labels,
            "ids": tokenizer.size,
            "shards": {},
            "label_map": label_map.targets,
            "spares_validation": True,
            "min_validation_share": min_validation_share,
        }
        write_record(self.folder / SUMMARY, summary)

    def finish(self, shards: dict[Role, int]) -> None:
        """Record the shard counts, with a new version that invalidates the nodes' cached copies."""
        version = uuid.uuid4().hex if shards else ""
        write_record(self.folder / SUMMARY, self.summary() | {"shards": shards, "version": version})

    def delete_shards(self) -> None:
        """Delete the shards, whose token ids reveal the texts. Checkpoints need the tokenizer."""
        if self.is_finished():
            self.finish({})
        local_cache.release()
        for name in self.folder.names():
            if ".arrow" in name:
                (self.folder / name).delete()
            elif (self.folder / name).is_directory():  # a sweep's corpus
                TokenizedCorpus(self.folder / name).delete_shards()

    def is_initialized(self) -> bool:
        return (self.folder / SUMMARY).exists()

    def is_finished(self) -> bool:
        return self.is_initialized() and bool(self.summary()["shards"])

    def summary(self) -> dict[str, Any]:
        return read_record(self.folder / SUMMARY, FORMAT_VERSION)

    def tokenizer(self) -> Tokenizer:
        return tokenizer_from_files({name: (self.folder / name).read() for name in TOKENIZER_FILES})

    def read(self, *roles: Role) -> list[pa.RecordBatch]:
        summary = self.summary()
        counts, version = summary["shards"], summary.get("version", "")
        buffers = []
        for role in filter(counts.get, roles):
            buffers += local_cache.map_files(
                [self._get_shard_file(role, n) for n in range(counts[role])], version
            )
        return [pa.ipc.open_file(buffer).get_batch(0) for buffer in buffers]

    def split(self, settings: TrainingSettings) -> Split:
        """Return the split. It is independent of the vocabulary, so a sweep's trials share it."""
        shards = {role: self.read(role) for role in get_args(Role)}
        reviews = Reviews([shard for role_shards in shards.values() for shard in role_shards])
        ends = np.cumsum([sum(map(len, role_shards)) for role_shards in shards.values()])
        labelled, pseudo_labelled, provided, unlabelled = np.split(np.arange(ends[-1]), ends[:-1])
        label_count = len(self.summary()["labels"])
        targets = Targets.from_classes(reviews.classes, label_count)
        if len(pseudo_labelled):
            columns = [shard[DISTRIBUTION].values for shard in shards["taught"]]
            targets = targets.taught(
                pseudo_labelled, np.concatenate(columns).reshape(-1, label_count)
            )
        labelled, pseudo_labelled, provided = map(
            reviews.filter_labelled, (labelled, pseudo_labelled, provided)
        )
        if len(pseudo_labelled) and len(labelled) < FEW_LABELS:
            labelled, pseudo_labelled = pseudo_labelled, labelled

        fingerprints, groups = (reviews.table[name].to_numpy() for name in ("fingerprint", "group"))
        training, held_out, unseen = labelled, provided, provided
        if not shards["validation"]:
            min_fraction = self.summary().get("min_validation_share", 0)
            fraction, seed = max(settings.validation_share, min_fraction), settings.seed
            is_held_out = stratified_split(
                reviews.classes[labelled], groups[labelled], fraction, seed
            )
            training, held_out = labelled[~is_held_out], labelled[is_held_out]
            unseen = held_out[~np.isin(fingerprints[held_out], fingerprints[training])]
        elif self.summary().get("spares_validation"):  # an older run resumes on its own split
            training = training[~np.isin(fingerprints[training], fingerprints[provided])]
            if not len(training):
                raise InputError(Message("Every text of the input is also in {validation}."))
        if not len(unseen):
            raise InputError(
                Message(
                    "No row is left for validation. It needs a row with text and a label in "
                    "{validation}, or else two different texts or groups of one class in the input."
                )
            )
        overlap_count = len(labelled) - len(training) if shards["validation"] else 0
        training = np.append(
            training, pseudo_labelled[~np.isin(fingerprints[pseudo_labelled], fingerprints[unseen])]
        )
        return Split(
            reviews,
            targets,
            training,
            unseen,
            unlabelled,
            len(held_out) - len(unseen),
            overlap_count,
        )
