import os
import subprocess
import sys

import numpy as np
import pytest

from senti_ray import InputError
from senti_ray.engines.factory import build_engine
from senti_ray.networks.network import build_network
from senti_ray.settings.schema import NetworkSettings
from tests.engines.samples import SHAPES, make_settings, make_token_ids, make_weights


@pytest.mark.slow
@pytest.mark.parametrize("check", ["interpret", "compile"])
def test_the_kernels_without_a_gpu(check, tmp_path):
    variables = {
        "TRITON_INTERPRET": str(int(check == "interpret")),
        "TRITON_CACHE_DIR": str(tmp_path),
    }
    subprocess.run(
        [sys.executable, "-m", "tests.engines.cuda_checks", check],
        env=os.environ | variables,
        check=True,
    )


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [*SHAPES, (8, 256, 0, 128, 3)])
def test_a_gpu_gives_the_cpu_engines_bits(shape):
    from tests.engines.cuda_checks import check_scoring_kernel

    check_scoring_kernel("cuda", shape, [*range(300), 70_000])


@pytest.mark.gpu
@pytest.mark.parametrize("hidden", [7, 64])
def test_the_training_loops_follow_pytorch_on_a_gpu(hidden):
    from tests.engines.cuda_checks import check_training_kernels

    check_training_kernels("cuda", hidden, steps=200, tolerance=3e-3)  # TF32 has 10 bits


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["lstm-cnn", "cnn-lstm", "gru"])
def test_the_reference_on_a_gpu_reads_more_steps_than_cudnn_takes(kind):
    shape = NetworkSettings(kind=kind, embedding_dim=4, hidden_size=5, filters=3)
    weights = {name: w.numpy() for name, w in build_network(shape, 50, 2, 0).state_dict().items()}
    engines = (build_engine(name, shape, weights) for name in ("reference-cuda", "reference"))
    logits = [engine.logits(*make_token_ids([3, 66_000])) for engine in engines]
    np.testing.assert_allclose(*logits, atol=1e-9)


@pytest.mark.gpu
def test_a_gpu_that_computes_other_scores_is_refused(monkeypatch):
    from senti_ray.engines.cuda.engine import CudaEngine

    run_kernel = CudaEngine.run_kernel
    monkeypatch.setattr(CudaEngine, "run_kernel", lambda *arguments: run_kernel(*arguments) + 1)
    with pytest.raises(InputError, match="differ from the CPU engine's"):
        build_engine("cuda", make_settings(SHAPES[0]), make_weights(*SHAPES[0]))
