"""An input that changes from night to night, and outputs of every kind."""

import io
from contextlib import contextmanager, suppress
from unittest import mock

import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable
from pyiceberg.catalog import load_catalog

from senti_ray.storage.location import Location
from senti_ray.writers.delta import DeltaLog
from senti_ray.writers.iceberg import IcebergLog
from tests.reviews import make_reviews

TYPES = {"id": "int64", "text": "str", "prob_positive": "float32"}


def make_day_reviews(index, row_count=10, edition=0):
    """Return reviews whose ids encode `index`, and whose texts end with `index` and `edition`."""
    reviews = make_reviews(row_count, seed=index + 100 * edition, longest=6)
    suffix = f' "day{index}\n edition{edition}"'
    return reviews.assign(id=reviews.id + 1000 * index, text=reviews.text + suffix)


def read_output(output):
    """Return the rows in the order of the parts' names."""
    if str(output).startswith("iceberg://"):
        frames = [load_catalog("lake").load_table(output.rpartition("/")[2]).scan().to_pandas()]
    elif (output / "_delta_log").exists():
        frames = [pa.table(DeltaTable(output).scan()).to_pandas()]
    else:
        frames = map(_read_frame, [output] if output.is_file() else sorted(output.rglob("part-*")))
    frames = [frame[list(TYPES)] for frame in frames if len(frame)]
    return pd.concat(frames or [pd.DataFrame(columns=list(TYPES))], ignore_index=True).astype(TYPES)


def _read_frame(file):
    if file.suffix == ".jsonl":
        return pd.read_json(io.StringIO(file.read_text()), lines=True, precise_float=True)
    return pd.read_csv(file) if file.suffix == ".csv" else pd.read_parquet(file)


def assert_output_rows(output, model, *days, ordered=True):
    expected, actual = model.score(pd.concat(days))[list(TYPES)].astype(TYPES), read_output(output)
    if not ordered:
        expected, actual = expected.sort_values("id"), actual.sort_values("id")
    pd.testing.assert_frame_equal(actual.reset_index(drop=True), expected.reset_index(drop=True))


class InjectedCrash(BaseException):
    pass


@contextmanager
def inject_crash_after(step_count):
    """Each write, deletion and commit is a step. Yield a list, which is filled on a crash."""
    remaining_steps, crashes = iter(range(step_count)), []

    def patch_step(owner, name):
        action = getattr(owner, name)

        def step(*arguments):
            if next(remaining_steps, None) is None:
                crashes.append(name)
                raise InjectedCrash
            return action(*arguments)

        return mock.patch.object(owner, name, step)

    with (
        patch_step(Location, "writing"),
        patch_step(Location, "delete"),
        patch_step(DeltaLog, "_commit_files"),
        patch_step(IcebergLog, "_commit_files"),
        suppress(InjectedCrash),
    ):
        yield crashes
