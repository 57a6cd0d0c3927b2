"""The rows that scoring output must hold, as docs/scoring.md specifies them.

Every review has a unique text, which identifies its row. The oracle knows nothing of files, parts
or manifests. An interrupted job has several valid outcomes, so a row can be optional and can have
several valid models, until the next complete run shows which outcome occurred.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    model_id: str
    removed: str | None = None
    on_model_change: str | None = None
    overwrite: bool = False


@dataclass
class ExpectedRow:
    values: dict
    model_ids: set[str]
    is_optional: bool = False  # it may be missing if its file leaves the input
    may_be_rescored: bool = False


@dataclass
class Oracle:
    rows: dict[str, ExpectedRow] = field(default_factory=dict)  # by text
    last_job: Job | None = None  # with the choices that the output remembers
    is_certain: bool = True  # False after an interrupted job or a loss of parts

    def resolve_job(self, job):
        """Return `job` with the remembered choices in place of those that it omits."""
        if job.overwrite or not self.last_job:
            return job
        return Job(
            job.model_id,
            job.removed or self.last_job.removed,
            job.on_model_change or self.last_job.on_model_change,
        )

    def must_refuse(self, job, input_rows):
        if not self.last_job:
            return False
        has_deleted_rows = not self.rows.keys() <= input_rows.keys()
        removed = job.removed or self.last_job.removed
        if job.overwrite:
            return has_deleted_rows and removed == "keep"
        has_model_change = job.model_id != self.last_job.model_id
        return (has_deleted_rows and not removed) or (
            has_model_change and not self.resolve_job(job).on_model_change
        )

    def erase_rows(self, texts):
        """A correction has removed `texts` from a file that is still in the input."""
        for text in texts:
            self.rows.pop(text, None)

    def allow_rescoring(self, texts):
        for text in self.rows.keys() & texts:
            self.rows[text].may_be_rescored = True

    def lose_rows(self, texts):
        self.is_certain = False
        for text in self.rows.keys() & texts:
            self.rows[text].is_optional = True

    def interrupt_job(self, job, input_rows):
        """Any part of the job's work may have been done."""
        job = self.resolve_job(job)
        self.is_certain = False
        if job.overwrite:
            self.lose_rows(self.rows.keys())
        elif job.removed == "drop":
            self.lose_rows(self.rows.keys() - input_rows.keys())
        for text, values in input_rows.items():
            row = self.rows.setdefault(text, ExpectedRow(values, set(), is_optional=True))
            if job.on_model_change == "rescore":
                row.may_be_rescored = True
            if row.is_optional or row.may_be_rescored:
                row.model_ids.add(job.model_id)

    def complete_job(self, job, input_rows):
        """Apply a successful job, and return the maximum number of rows that it may score."""
        job = self.resolve_job(job)
        old_rows = {} if job.overwrite else self.rows
        self.rows = dict(old_rows) if job.removed == "keep" else {}
        max_scored_count = 0
        for text, values in input_rows.items():
            row = old_rows.get(text) or ExpectedRow(values, set(), is_optional=True)
            model_ids = set(row.model_ids)
            if row.is_optional or row.may_be_rescored:
                model_ids.add(job.model_id)
            if job.on_model_change == "rescore":
                model_ids = {job.model_id}
            if row.is_optional or row.may_be_rescored or model_ids != row.model_ids:
                max_scored_count += 1
            self.rows[text] = ExpectedRow(values, model_ids)
        self.last_job, self.is_certain = job, True
        return max_scored_count

    def check_rows(self, actual_rows):
        """Assert that `actual_rows` is a valid outcome, and adopt it as the only one."""
        by_text = {row["text"]: row for row in actual_rows}
        assert len(by_text) == len(actual_rows), "rows are doubled"
        required_texts = {text for text, row in self.rows.items() if not row.is_optional}
        assert not required_texts - by_text.keys(), "rows are lost"
        assert not by_text.keys() - self.rows.keys(), "erased rows are in the output"
        for text, actual in by_text.items():
            expected = self.rows[text]
            assert actual["model_id"] in expected.model_ids
            assert {name: actual[name] for name in expected.values} == expected.values
        self.rows = {
            text: ExpectedRow(self.rows[text].values, {row["model_id"]})
            for text, row in by_text.items()
        }
