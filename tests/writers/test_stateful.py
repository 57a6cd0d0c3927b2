"""Random histories of a nightly job, through `senti_ray.score`, compared with an oracle."""

import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import senti_ray
from senti_ray import InputError, RetryableError
from tests.writers.stateful import outputs
from tests.writers.stateful.inputs import InputDirectory
from tests.writers.stateful.interruptions import Killed, kill_after, pause_after
from tests.writers.stateful.oracle import Job, Oracle

OUTPUTS = {
    "directory": outputs.DirectoryOutput,
    "partitions": partial(outputs.DirectoryOutput, partition_by="region"),
    "single-file": partial(outputs.SingleFileOutput, suffix=".parquet"),
    "delta": outputs.DeltaOutput,
    "iceberg": outputs.IcebergOutput,
}
MORE_OUTPUTS = {
    "csv-directory": partial(outputs.DirectoryOutput, format="csv"),
    "jsonl-label-partitions": partial(
        outputs.DirectoryOutput, format="jsonl", partition_by="predicted_label"
    ),
    "single-csv-file": partial(outputs.SingleFileOutput, suffix=".csv"),
    "delta-partitions": partial(outputs.DeltaOutput, partition_by="region"),
    "iceberg-partitions": partial(outputs.IcebergOutput, partition_by="region"),
}
MODEL_PATHS = [Path(__file__).parents[1] / "data" / name for name in ("run-v1/model", "model-v2")]

indexes = st.integers(0, 5)
row_counts = st.sampled_from([4, 70])  # a fraction of a shard, and several shards
columns = st.fixed_dictionaries(
    {}, optional={"shop": st.just("a"), "stars": st.sampled_from([None, 4, 4.5])}
)
write_counts = st.integers(0, 14)
job_options = st.fixed_dictionaries(
    {
        "model_index": st.integers(0, 1),
        "removed": st.sampled_from(["keep", "keep", None, "drop"]),
        "on_model_change": st.sampled_from(["keep", None, "rescore"]),
    }
)


@cache
def load_models():
    return {model.id: model for model in map(senti_ray.load, MODEL_PATHS)}


@cache
def get_confidence(model_id, text):
    return float(load_models()[model_id].predict_proba([text]).max())


def normalize_row(row):
    """Give a row the same values whichever format stored it."""
    stars = row.get("stars") or None
    return row | {"shop": row.get("shop") or None, "stars": stars and float(stars)}


class NightlyJob(RuleBasedStateMachine):
    def __init__(self, create_output):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.monkeypatch = pytest.MonkeyPatch()
        self.root = Path(self.temporary_directory.name)
        self.output_root = self.root / "output"
        self.output_root.mkdir()
        self.output = create_output(self.output_root, self.monkeypatch)
        self.oracle = Oracle()

    def teardown(self):
        self.monkeypatch.undo()
        self.temporary_directory.cleanup()

    @initialize(suffix=st.sampled_from([".csv", ".parquet", ".jsonl"]), row_count=row_counts)
    def create_input(self, suffix, row_count):
        """The first file is never deleted or edited: `score` refuses an unrelated input."""
        self.input = InputDirectory(self.root, suffix)
        self.input.add_file(4, {})
        self.input.add_file(row_count, {})

    # Changes to the input.

    def select_file(self, index, condition):
        candidates = list(filter(condition, self.input.files[1:]))
        return candidates[index % len(candidates)] if candidates else None

    @rule(row_count=row_counts, columns=columns)
    def add_file(self, row_count, columns):
        self.input.add_file(row_count, columns)

    @rule(index=indexes, columns=columns, keeps_size_and_mtime=st.booleans())
    def correct_file(self, index, columns, keeps_size_and_mtime):
        if file := self.select_file(index, lambda file: not file.is_renamed and len(file.rows) > 2):
            if keeps_size_and_mtime:
                erased_text = self.input.redact_last_row(file)
            else:
                erased_text = self.input.erase_first_row(file, columns)
            self.oracle.erase_rows([erased_text])
            self.oracle.allow_rescoring({row["text"] for row in file.rows})

    @rule(index=indexes, compress=st.booleans())
    def rename_file(self, index, compress):
        if not (file := self.select_file(index, lambda file: not file.is_edited)):
            return
        if compress and file.name.endswith((".csv", ".jsonl")):
            self.input.compress_file(file)
            self.oracle.allow_rescoring({row["text"] for row in file.rows})
        else:
            self.input.rename_file(file)

    @precondition(lambda self: not any(file.is_edited for file in self.input.files))
    @rule()
    def move_directory(self):
        self.input.move_directory()

    @rule(index=indexes)
    def delete_file(self, index):
        if file := self.select_file(index, lambda file: not file.is_edited):
            self.input.delete_file(file)

    @precondition(lambda self: self.input.deleted_files)
    @rule()
    def restore_file(self):
        self.input.restore_last_deleted_file()

    # Jobs.

    def build_job(self, model_index, removed, on_model_change, overwrite=False):
        """After an interruption the remembered choices are unknown, so the job states its own."""
        if not self.oracle.is_certain:
            removed = "drop" if overwrite else removed or "keep"
            on_model_change = on_model_change or "keep"
        return Job(list(load_models())[model_index], removed, on_model_change, overwrite)

    def score(self, job):
        return senti_ray.score(
            load_models()[job.model_id],
            self.input.path,
            self.output.name,
            removed=job.removed,
            on_model_change=job.on_model_change,
            overwrite=job.overwrite,
            workers=1,
            **self.output.options,
        )

    def read_output(self):
        return list(map(normalize_row, self.output.read()))

    def read_published_rows(self):
        rows = self.output.read() if self.output.is_complete() else []
        return sorted(rows, key=lambda row: row["text"])

    def check_result(self, job, result):
        max_scored_count = self.oracle.complete_job(job, self.input.get_rows())
        self.input.mark_scored()
        assert self.output.is_complete()
        rows = self.read_output()
        self.oracle.check_rows(rows)
        assert result["rows"] == len(rows)
        assert result["models"] == Counter(row["model_id"] for row in rows)
        assert result["rows_this_run"] <= max_scored_count
        for row in rows:
            expected = get_confidence(row["model_id"], row["text"])
            assert float(row["confidence"]) == pytest.approx(expected, abs=1e-6)

    def check_erasure(self):
        expected = set(outputs.SERIAL_NUMBER.findall(" ".join(self.oracle.rows)))
        assert outputs.search_disk(self.output_root) == expected

    def is_refused(self, job):
        """If the oracle expects a refusal, assert that it occurs and changes no file."""
        if not self.oracle.must_refuse(job, self.input.get_rows()):
            return False
        files = {path: path.stat().st_mtime_ns for path in self.output_root.rglob("*.*")}
        with pytest.raises(InputError, match=r"removed|on.model.change"):
            self.score(job)
        assert {path: path.stat().st_mtime_ns for path in self.output_root.rglob("*.*")} == files
        return True

    @rule(options=job_options, overwrite=st.sampled_from([False, False, False, True]))
    def run_job(self, options, overwrite):
        job = self.build_job(**options, overwrite=overwrite)
        if not self.is_refused(job):
            self.check_result(job, self.score(job))
            if not self.output.is_table:
                self.check_erasure()

    @rule(options=job_options, overwrite=st.booleans(), write_count=write_counts)
    def kill_job(self, options, overwrite, write_count):
        """A table's readers get the old rows or the new rows, whenever the job is killed."""
        job = self.build_job(**options, overwrite=overwrite)
        if self.is_refused(job):
            return
        old_rows = self.read_published_rows() if self.output.is_table else None
        try:
            with kill_after(write_count):
                result = self.score(job)
        except Killed:
            self.oracle.interrupt_job(job, self.input.get_rows())
            if self.output.is_table and self.read_published_rows() != old_rows:
                self.check_published_rows(job)
        else:
            self.check_result(job, result)

    def check_published_rows(self, job):
        oracle = Oracle(dict(self.oracle.rows), self.oracle.last_job)
        oracle.complete_job(job, self.input.get_rows())
        oracle.check_rows(self.read_output())

    @rule(options=job_options, write_count=write_counts)
    def run_identical_jobs(self, options, write_count):
        """Both jobs succeed. The paused job may repeat the other job's work."""
        job, results = self.build_job(**options), []
        if not self.is_refused(job):
            with pause_after(write_count, lambda: results.append(self.score(job))):
                results.append(self.score(job))
            self.check_result(job, results[0])
            assert results[-1]["models"] == results[0]["models"]

    @rule(options=job_options, write_count=write_counts, index=indexes, columns=columns)
    def overtake_job(self, options, write_count, index, columns):
        """A job pauses, the input changes, a newer job completes, and the older job continues."""
        job, newer_results = self.build_job(**options), []
        if self.is_refused(job):
            return

        def run_newer_job():
            self.oracle.interrupt_job(job, self.input.get_rows())
            self.correct_file(index, columns, keeps_size_and_mtime=False)
            self.add_file(4, {})
            newer_results.append(self.score(job))
            self.check_result(job, newer_results[0])

        try:
            with pause_after(write_count, run_newer_job):
                result = self.score(job)
        except (RetryableError, InputError) as error:
            if not newer_results or (isinstance(error, InputError) and "changed" not in str(error)):
                raise
        if not newer_results:
            self.check_result(job, result)
        elif self.output.is_complete():
            self.oracle.check_rows(self.read_output())
        else:
            self.oracle.interrupt_job(job, self.input.get_rows())
            self.oracle.allow_rescoring(self.input.get_rows().keys())

    # Changes to the output, each after a complete run.

    def complete_run(self):
        last_job = self.oracle.last_job
        job = Job(last_job.model_id, last_job.removed or "keep", last_job.on_model_change or "keep")
        self.check_result(job, self.score(job))

    @precondition(lambda self: self.oracle.last_job and hasattr(self.output, "list_parts"))
    @rule(index=indexes, truncate=st.booleans())
    def damage_part(self, index, truncate):
        """Delete a part, or truncate one whose rows can all be scored again."""
        self.complete_run()
        parts, input_texts = self.output.list_parts(), self.input.get_rows().keys()
        path = parts[index % len(parts)]
        self.oracle.lose_rows({row["text"] for row in self.output.read_part(path)})
        self.oracle.allow_rescoring(input_texts)
        if truncate and self.oracle.rows.keys() <= input_texts:
            path.write_bytes(path.read_bytes()[:-9])
            self.complete_run()
        else:
            path.unlink()

    @precondition(lambda self: self.oracle.last_job and self.output.is_table)
    @rule(compact=st.booleans())
    def maintain_table(self, compact):
        """Follow the erasure procedure in docs/tables.md."""
        self.complete_run()
        if compact:
            self.output.compact()
            self.complete_run()
        self.output.delete_history()
        self.complete_run()
        self.check_erasure()


def run_histories(create_output, history_count, step_count):
    run_state_machine_as_test(
        lambda: NightlyJob(create_output),
        settings=settings(
            max_examples=history_count,
            stateful_step_count=step_count,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate],  # shrinking a history takes over five minutes
        ),
    )


@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize("output", OUTPUTS)
def test_the_output_matches_the_oracle(output):
    run_histories(OUTPUTS[output], history_count=4, step_count=20)


@pytest.mark.long
@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize("output", OUTPUTS | MORE_OUTPUTS)
def test_the_output_matches_the_oracle_in_long_histories(output):
    run_histories((OUTPUTS | MORE_OUTPUTS)[output], history_count=4, step_count=35)
