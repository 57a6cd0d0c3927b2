import os
import threading
from dataclasses import replace

import numpy as np
import pytest

from senti_ray import InputError
from tests.reviews import make_reviews

TEXTS = [*make_reviews(12_000).text, None, " "]


class ThreadRecordingEngine:
    def __init__(self, model):
        self.engine, self.threads = model.build_engine(), set()

    def logits(self, ids, offsets):
        self.threads.add(threading.current_thread())
        return self.engine.logits(ids, offsets)


@pytest.mark.parametrize(
    ("variable", "threads", "rows", "shared"),
    [
        ("", None, None, True),
        ("", None, 3, False),
        ("", 1, None, False),
        ("1", None, None, False),
        ("1", 3, None, True),
    ],
)
def test_threads_share_a_large_call_where_they_are_allowed(
    model, monkeypatch, variable, threads, rows, shared
):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    recording_engine, texts = ThreadRecordingEngine(model), TEXTS[:rows]
    actual = replace(model, engine_override=recording_engine, threads=threads).predict_proba(texts)
    assert (recording_engine.threads != {threading.current_thread()}) == shared
    np.testing.assert_array_equal(actual, model.scores(texts, threads=1).probabilities)


def test_a_number_of_threads_is_positive(model):
    with pytest.raises(InputError, match="threads"):
        replace(model, threads=0)
