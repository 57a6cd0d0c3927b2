import pytest

from senti_ray.execution.cluster import connect
from tests.execution.processes import start_ray_head


@pytest.fixture(scope="package")
def head():
    with start_ray_head({"num-cpus": 2}) as started:
        yield started


@pytest.fixture(scope="module")
def cluster(head):
    with connect(head.address) as joined:
        yield joined
