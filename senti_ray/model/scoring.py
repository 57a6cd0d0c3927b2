"""Every bulk job: rows from a source, through a model, into a sink."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from senti_ray.model.predictor import Predictor
from senti_ray.readers.shard_reader import ShardReader
from senti_ray.readers.shards import Shard
from senti_ray.schema.columns import join_text_columns
from senti_ray.schema.scores import Scores


class Sink[Result](Protocol):
    def take(self, shard: Shard, table: pa.Table, scores: Scores) -> Result:
        """Runs on a worker, perhaps twice for one shard. Only the result goes to the driver."""
        ...


@dataclass(frozen=True)
class Scoring[Result]:
    reader: ShardReader
    model: Predictor
    sink: Sink[Result]

    def __call__(self, shards: Sequence[Shard]) -> Iterator[Result]:
        for shard, table in self.reader.read(shards):
            texts = join_text_columns(
                table, self.reader.columns.text
            ).combine_chunks()  # few GPU calls
            yield self.sink.take(shard, table, self.model.scores(texts, threads=1))
