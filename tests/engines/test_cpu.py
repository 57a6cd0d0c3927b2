import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senti_ray.engines.cpu import product
from senti_ray.engines.cpu.engine import CpuEngine
from senti_ray.engines.factory import build_engine
from senti_ray.engines.quantising import quantise_network
from tests.engines.samples import (
    SHAPES,
    hash_cpu_logits,
    make_settings,
    make_token_ids,
    make_weights,
)

SMALL = CpuEngine(quantise_network(make_weights(*SHAPES[3])))
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")


def run_both_engines(shape, weights, lengths):
    settings = make_settings(shape)
    engines = (build_engine(name, settings, weights) for name in ("cpu", "reference"))
    return [engine.logits(*make_token_ids(lengths)) for engine in engines]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_engine_follows_the_reference(shape):
    actual, reference = run_both_engines(
        shape, make_weights(*shape), [0, 1, 2, 3, 0, *range(40), 3000]
    )
    np.testing.assert_allclose(actual, reference, atol=0.025)
    assert np.nanmean(np.abs(actual - reference)) < 0.006
    assert np.isnan(actual[:, 0]).nonzero()[0].tolist() == [0, 4, 5]


@pytest.mark.parametrize("value", [1.0, -1.0, 0.0])
def test_equal_weights_and_saturated_states_overflow_nothing(value):
    shape = 4, 64, 0, 16, 3
    weights = make_weights(*shape)
    weights["lstm.bias_ih_l0"][:] = 100
    weights["lstm.weight_hh_l0"][:] = value / 4
    weights["conv.weight"][:] = value
    weights["conv.bias"][:] = 200
    np.testing.assert_allclose(
        *run_both_engines(shape, weights, [30, 31, 32]), rtol=0.02, atol=0.01
    )


@given(st.lists(st.integers(0, 40), max_size=40))
def test_a_review_has_the_same_bits_alone_and_in_any_batch(lengths):
    ids, offsets = make_token_ids(lengths)
    batched = SMALL.logits(ids, offsets)
    for row, length in enumerate(lengths):
        unbatched = SMALL.logits(ids[offsets[row] : offsets[row + 1]], np.array([0, length]))
        np.testing.assert_array_equal(unbatched[0], batched[row])


def run_python_for_cpu(cpu, features, cache, *arguments):
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | target, text=True)


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize(
    ("name", "features", "layout"),
    [
        ("avx512-vnni", "+avx512vnni,+avx512bw,+fma", []),
        ("avx-vnni", "+avxvnni,+avx2,+fma", []),
        ("avx512", "+avx512bw,+fma", []),
        ("avx2", "+avx2,+fma", []),
        ("portable", "+sse2", []),
        ("avx512-vnni", "+sse2", ["avx512-vnni"]),
        ("avx-vnni", "+sse2", ["avx-vnni"]),
    ],
)
def test_every_instruction_set_gives_the_same_bits(name, features, layout, tmp_path):
    if not product.FEATURES.issuperset(features.split(",")):
        pytest.skip(f"this processor cannot run {name}")
    output = run_python_for_cpu(
        "x86-64", features, tmp_path, "-m", "tests.engines.samples", *layout
    )
    assert output.split() == [name, hash_cpu_logits()]


ASSEMBLY = """
import numba
from senti_ray.engines.cpu.kernel import multiply_tile
call = numba.njit("void(i8, i8, i8, i8)")(lambda a, b, c, n: multiply_tile(a, b, c, n, n, n))
print(call.inspect_asm(call.signatures[0]))
"""


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize(
    ("features", "register"), [("+avx512vnni,+avx512bw", "%zmm"), ("+avxvnni,+avx2", "%ymm")]
)
def test_vnni_compiles_even_where_it_cannot_run(features, register, tmp_path):
    assembly = run_python_for_cpu("x86-64", features, tmp_path, "-c", ASSEMBLY)
    assert any("vpdpbusd" in line and register in line for line in assembly.splitlines())
