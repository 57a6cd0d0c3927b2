import pytest

import senti_ray
from senti_ray.execution.executor import Mapper
from tests.multilingual_reviews import GERMAN, GERMAN_ERROR
from tests.reviews import write
from tests.summary.products import get_phrases, make_reviews

pytestmark = pytest.mark.slow


def test_summarize_on_ray_matches_one_process(head, cluster, small_shards, tmp_path, monkeypatch):
    reviews = make_reviews()
    reviews.loc[0, "text"] = GERMAN
    scores = tmp_path / "scores"
    senti_ray.score("base", write(reviews, tmp_path / "reviews.csv"), scores, workers=1)
    options = {"by": "product", "over": "date"}
    expected = senti_ray.summarize(scores, **options, workers=1)

    stages, original_map = [], Mapper.map

    def record_stage(mapper, function, shards):
        stages.append((mapper.cluster is not None, len(shards) > 1))
        return original_map(mapper, function, shards)

    monkeypatch.setattr(Mapper, "map", record_stage)
    summary = senti_ray.summarize(scores, **options, address=head.address, workers=2)
    assert stages == [(True, True)] * 4
    assert summary["unscored"] == [{"error": GERMAN_ERROR, "rows": 1}]
    assert summary["moved"][0]["key"] == "kettle"
    assert get_phrases(summary["groups"][0])[0] == "lid leaks"
    assert summary == expected
