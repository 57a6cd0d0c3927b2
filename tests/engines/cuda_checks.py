"""Run as a module, since Triton chooses its interpreter when it is imported."""

import sys
from itertools import product

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import interpreter

from senti_ray.engines.cpu.engine import CpuEngine
from senti_ray.engines.cuda.engine import COMPILER_OPTIONS, CudaEngine, get_kernel_constants
from senti_ray.engines.cuda.kernel import pool_filters
from senti_ray.engines.cuda.selection import list_candidate_tiles
from senti_ray.engines.factory import MAX_GPU_HIDDEN_SIZE, EngineWithNgrams
from senti_ray.engines.quantising import quantise_network
from senti_ray.networks import cuda_loops, table_lstm
from tests.engines.samples import SHAPES, make_ngram_term, make_token_ids, make_weights

SHARED_KIB = {80: 163, 86: 99, 90: 227}
POINTERS = {
    "ids": "*i32",
    "starts": "*i64",
    "lengths": "*i32",
    "table": "*i32",
    "gate_scales": "*fp32",
    "weights": "*i8",
    "pooled": "*i32",
}


def check_scoring_kernel(device, shape, lengths):
    """A gain of 30 drives the states to their ends, and makes any error grow."""
    reviews, ngrams = make_token_ids([0, 1, 2, 0, *lengths]), make_ngram_term(order=shape[-1])
    for gain in (1, 30):
        network = quantise_network(make_weights(*shape, gain))
        expected = EngineWithNgrams(CpuEngine(network), ngrams).logits(*reviews)
        tiles = list_candidate_tiles(network)
        for tile in tiles if device == "cuda" else tiles[:1]:  # the interpreter has no warps
            engine = CudaEngine(network, ngrams, torch.device(device), tile, SHARED_KIB[86] << 10)
            np.testing.assert_array_equal(engine.logits(*reviews), expected)


def check_training_kernels(device, hidden, steps, tolerance):
    torch.manual_seed(0)
    layer = torch.nn.LSTM(5, hidden).double()
    inputs, recurrent, *biases = layer.parameters()
    vectors, ids = torch.randn(9, 5).double(), torch.randint(9, (steps, 19))
    table = (vectors @ inputs.T + sum(biases)).to(device, torch.float32)
    actual = table_lstm.TableLstm.apply(table, ids.to(device), recurrent.to(table))
    weighting, results = torch.randn(actual.shape), []
    for states in (actual.cpu().double(), layer(vectors[ids])[0]):
        results.append(
            [states, *torch.autograd.grad((states * weighting).sum(), layer.parameters())]
        )
    for value, expected in zip(*results, strict=True):
        assert (value - expected).norm() < tolerance * expected.norm()


def check_under_interpreter():
    def fused(builder, x, y, z):  # the interpreter's own rounds twice
        exact = x.data.astype(np.float64) * y.data + z.data
        return interpreter.TensorHandle(exact.astype(np.float32), z.dtype.scalar)

    interpreter.InterpreterBuilder.create_fma = fused
    table_lstm._import_loops = lambda tensor: cuda_loops
    for shape in SHAPES:
        check_scoring_kernel("cpu", shape, [*[3] * 17, 9])
    for hidden in (7, 64):
        check_training_kernels("cpu", hidden, steps=6, tolerance=1e-5)


def check_shared_memory():
    for (hidden, filters), (architecture, kib) in product(
        [(32, 64), (64, 64), (MAX_GPU_HIDDEN_SIZE // 2, 128)], SHARED_KIB.items()
    ):
        network = quantise_network(make_weights(4, hidden, 0, filters, 3))
        tile = list_candidate_tiles(network)[0]
        constants = get_kernel_constants(network, tile, kib << 10)
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(POINTERS))}
        source = triton.compiler.ASTSource(
            pool_filters, POINTERS | dict.fromkeys(constants, "constexpr"), constants, aligned
        )
        options = COMPILER_OPTIONS | {"num_warps": tile.warp_count}
        compiled = triton.compile(source, GPUTarget("cuda", architecture, 32), options)
        print(architecture, constants, compiled.metadata.shared)
        assert compiled.metadata.shared <= kib << 10


if __name__ == "__main__":
    check_under_interpreter() if sys.argv[1] == "interpret" else check_shared_memory()
