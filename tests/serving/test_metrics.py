import asyncio
import pickle

from prometheus_client.parser import text_string_to_metric_families

from senti_ray.serving.metrics import MetricsCollector


def test_any_replica_gives_the_counts_of_all_under_one_name(model):
    async def collect_all_replicas():
        return [
            pickle.loads(pickle.dumps(collector.collect_families())) for collector in collectors
        ]

    collectors = [MetricsCollector(model, collect_all_replicas) for _ in range(2)]
    for row_count, collector in enumerate(collectors, 1):
        collector.record_rows([{"error": None, "label": "positive"}] * row_count, 0.5)
    families = text_string_to_metric_families(asyncio.run(collectors[0].scrape()).decode())
    [rows] = (family for family in families if family.name == "senti_ray_rows")
    assert [sample.value for sample in rows.samples] == [1, 2]
    assert len({sample.labels["replica"] for sample in rows.samples}) == 2
