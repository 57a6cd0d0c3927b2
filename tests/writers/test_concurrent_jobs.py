"""One job is paused at each of its writes and deletions in turn, while another runs to its end."""

from contextlib import contextmanager, suppress
from itertools import count
from unittest import mock

import pytest

import senti_ray
from senti_ray import InputError, RetryableError
from senti_ray.storage.location import Location
from tests.reviews import write
from tests.writers.nights import assert_output_rows, make_day_reviews


@contextmanager
def run_at_step(step_index, action):
    """Call `action` before that rename or deletion. Yield a list that is filled if it is called."""
    steps, calls = count(), []
    writing, delete = Location.writing, Location.delete

    def take_step():
        if not calls and next(steps) == step_index:
            calls.append(step_index)
            action()

    @contextmanager
    def paused_writing(location):
        with writing(location) as file:
            yield file
            take_step()

    def paused_delete(location):
        if location.exists():
            take_step()
        delete(location)

    with mock.patch.multiple(Location, writing=paused_writing, delete=paused_delete):
        yield calls


@pytest.mark.parametrize("is_newer", [False, True])
@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_a_paused_job_never_undoes_a_later_one(model, tmp_path, name, is_newer):
    def score():
        return senti_ray.score(model, inputs, output, removed="keep", workers=1)

    def run_later_job():
        if is_newer:
            write(latest, inputs / "a.csv")
        score()

    retained, latest = (
        make_day_reviews(9, 2),
        make_day_reviews(2, 2) if is_newer else make_day_reviews(1, 2),
    )
    for step_index in count():
        inputs, output = tmp_path / f"{step_index}/in", tmp_path / f"{step_index}/{name}"
        write(make_day_reviews(0, 2), inputs / "a.csv")
        expired = write(retained, inputs / "b.csv")
        score()
        expired.unlink()
        write(make_day_reviews(1, 2), inputs / "a.csv")
        allowed_errors = (RetryableError, InputError) if is_newer else ()
        with run_at_step(step_index, run_later_job) as calls, suppress(*allowed_errors):
            score()
        if not calls:
            break
        assert_output_rows(output, model, latest, retained)
        assert score()["rows_this_run"] == 0
    assert step_index > 3
