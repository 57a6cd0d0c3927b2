"""Parquet to Parquet through `senti_ray.score` on a Dataset. benchmarks.bulk times it.

python -m benchmarks.dataset_job MODEL INPUT OUTPUT
"""

import sys

import ray.data

import senti_ray
from senti_ray.execution.cluster import connect


def main(model, source, output):
    with connect(None):
        senti_ray.score(model, ray.data.read_parquet(source)).write_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
