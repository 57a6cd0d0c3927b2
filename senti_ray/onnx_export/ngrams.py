"""The n-gram term of text/ngrams.py in ONNX, with the same 64-bit hash."""

import numpy as np
from onnx import TensorProto

from senti_ray.onnx_export.builder import GraphBuilder, Tensor
from senti_ray.text.ngrams import FACTOR, NgramTerm

HASH_SHIFT = 29


def add_ngram_term(graph: GraphBuilder, term: NgramTerm, ids: Tensor, is_token: Tensor) -> Tensor:
    """Add `term` to `graph`, and return its logits: float32 [reviews, labels].

    `ids` is int64 [reviews, steps], padded at the end, and `is_token` is bool of the same shape.
    """
    add = graph.add_node
    empty_bucket = len(term.weights)  # an extra row of zeros
    buckets = _add_buckets(graph, term, ids, is_token, empty_bucket)

    # A bucket counts once for each review, so sort them and drop those equal to their neighbour.
    bucket_count = add("Shape", buckets, start=1)
    sorted_buckets, _ = graph.add_node_with_outputs("TopK", 2, buckets, bucket_count, axis=1)
    previous = graph.add_slice(graph.add_padding(sorted_buckets, 1, before=1, value=-1), 1, 0, -1)
    distinct_buckets = add(
        "Where", add("Equal", sorted_buckets, previous), empty_bucket, sorted_buckets
    )

    table = np.pad(term.weights, [(0, 1), (0, 0)])
    weights = add("Cast", add("Gather", table, distinct_buckets), to=TensorProto.FLOAT)
    sums = graph.add_padding(add("ReduceSum", weights, [1], keepdims=0), 1, before=1)
    return add("Add", add("Mul", sums, float(term.unit)), term.bias)


def _add_buckets(
    graph: GraphBuilder, term: NgramTerm, ids: Tensor, is_token: Tensor, empty_bucket: int
) -> Tensor:
    """Return int64 [reviews, order * steps]: the bucket of each n-gram, by the step it ends at."""
    add = graph.add_node
    # The arithmetic is in int64, which more runtimes implement, and wraps as uint64 does.
    factor = FACTOR.view(np.int64)
    tokens = add("Add", ids, 1)  # so 0 marks a position before the start
    hashes = add("Mul", tokens, factor)
    is_ngram = is_token
    buckets = []
    for length in range(1, term.order + 1):
        if length > 1:
            tokens = graph.add_slice(graph.add_padding(tokens, 1, before=1), 1, 0, -1)
            is_ngram = add("And", is_token, add("Greater", tokens, 0))
            mixed = add("BitwiseXor", hashes, _add_right_shift(graph, hashes, HASH_SHIFT))
            hashes = add("Mul", add("Add", mixed, tokens), factor)
        bucket = _add_right_shift(graph, hashes, 64 - term.bits)
        buckets.append(add("Where", is_ngram, bucket, empty_bucket))
    return add("Concat", *buckets, axis=1)


def _add_right_shift(graph: GraphBuilder, values: Tensor, bit_count: int) -> Tensor:
    """Shift int64 `values` logically. BitShift takes only unsigned types."""
    unsigned = graph.add_node("Cast", values, to=TensorProto.UINT64)
    shifted = graph.add_node("BitShift", unsigned, np.uint64(bit_count), direction="RIGHT")
    return graph.add_node("Cast", shifted, to=TensorProto.INT64)
