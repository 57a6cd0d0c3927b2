"""Random networks and reviews. Run as a module, it prints what the CPU engine makes of them."""

import hashlib
import sys
from dataclasses import replace

import numpy as np

from senti_ray.engines.quantising import quantise_network
from senti_ray.settings.schema import NetworkSettings
from senti_ray.text.ngrams import NgramTerm

SHAPES = [  # embedding_dim, hidden_size, dense_size, filters, filter_width
    (8, 16, 0, 16, 3),
    (1, 1, 0, 1, 1),
    (10, 100, 100, 32, 3),
    (12, 37, 5, 70, 5),
    (16, 128, 0, 64, 2),
]


def make_settings(shape):
    fields = "embedding_dim", "hidden_size", "dense_size", "filters", "filter_width"
    return NetworkSettings(**dict(zip(fields, shape, strict=True)))


def make_weights(embedding, hidden, dense, filters, width, gain=1.0):
    shapes = {
        "embedding.weight": (50, embedding),
        "lstm.weight_ih_l0": (4 * hidden, embedding),
        "lstm.weight_hh_l0": (4 * hidden, hidden),
        "lstm.bias_ih_l0": (4 * hidden,),
        "lstm.bias_hh_l0": (4 * hidden,),
        **({"dense.weight": (dense, hidden), "dense.bias": (dense,)} if dense else {}),
        "conv.weight": (filters, dense or hidden, width),
        "conv.bias": (filters,),
        "head.weight": (3, filters),
        "head.bias": (3,),
    }
    random = np.random.default_rng(0)
    standard_deviations = {
        name: gain / np.sqrt(np.prod(shape[1:])) for name, shape in shapes.items()
    }
    return {
        n: random.normal(0, standard_deviations[n], shape).astype(np.float32)
        for n, shape in shapes.items()
    }


def make_token_ids(lengths):
    ids = np.random.default_rng(1).integers(50, size=sum(lengths), dtype=np.int32)
    return ids, np.cumsum([0, *lengths])


def make_ngram_term(order):
    random = np.random.default_rng(2)
    weights = random.integers(-(2**15), 2**15, (1 << 10, 2), np.int16)
    return NgramTerm(order, weights, 1e-5, random.normal(size=3))


def hash_cpu_logits():
    """A gain of 30 drives the states to their ends, where the integer sums are largest."""
    from senti_ray.engines.cpu.engine import CpuEngine

    reviews = make_token_ids([*range(1, 30), 200])
    engines = [
        CpuEngine(quantise_network(make_weights(*shape, gain)))
        for shape in SHAPES
        for gain in (1, 30)
    ]
    return hashlib.sha256(b"".join(e.logits(*reviews).tobytes() for e in engines)).hexdigest()


if __name__ == "__main__":
    from senti_ray.engines.cpu import product

    if sys.argv[1:]:  # another processor's layout, in instructions that any processor has
        [layout] = [s for s in product.INSTRUCTION_SETS.values() if s.name == sys.argv[1]]
        product.TARGET = replace(layout, dot=product.TARGET.dot)
    print(product.TARGET.name, hash_cpu_logits())
