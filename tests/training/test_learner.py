import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from senti_ray.networks.network import KINDS, build_network
from senti_ray.settings.schema import NetworkSettings, TrainingSettings
from senti_ray.training.checkpoint import limit_to_one_thread, restore, snapshot
from senti_ray.training.noise import DropoutSampler
from senti_ray.training.replay import round_up_size
from tests.reviews import make_reviews
from tests.training.test_loop import loop_over


def test_noise_drops_what_the_settings_say_and_differs_from_step_to_step():
    settings = TrainingSettings(word_dropout=0.2, embedding_dropout=0.4, dropout=0.3)
    noise = DropoutSampler(settings, build_network(NetworkSettings(), 9, 2, seed=0))
    draws = noise.draw(0, 500)[1]
    assert np.mean(draws == noise.draw(1, 500)[1]) < 0.01
    assert noise.drop_words(np.ones((200, 500), int), draws).mean() == pytest.approx(0.8, abs=0.01)
    vectors = noise.drop_channels(torch.ones(500, 128), torch.tensor(draws))
    features, summary = noise.masks(torch.tensor(draws))
    assert features is None
    for mask, rate in (vectors, 0.4), (summary, 0.3):
        assert (mask == 0).float().mean() == pytest.approx(rate, abs=0.01)
        assert mask.mean() == pytest.approx(1, abs=0.02)


@given(st.integers(1, 10**6))
def test_a_replayed_shape_wastes_under_a_quarter(size):
    assert size <= round_up_size(size) < 1.25 * size
    assert round_up_size(round_up_size(size)) == round_up_size(size)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_follows_a_cpus_loss_curve_and_resumes_from_its_checkpoint(kind, tmp_path):
    settings = {"network.kind": kind, "training.learning_rate": 0.003, "training.batch_size": 11}
    with limit_to_one_thread():
        cpu, gpu, resumed = (
            loop_over(tmp_path / name, make_reviews(600), settings, device=device)
            for name, device in zip("abc", ("cpu", "cuda", "cuda"), strict=True)
        )
        running = cpu.run()
        next(running)
        restore(resumed, snapshot(cpu))
        for rest in (running, gpu.run(), resumed.run()):
            list(rest)
    curves = [[epoch.loss for epoch in loop.history] for loop in (cpu, gpu, resumed)]
    np.testing.assert_allclose(curves[1:], curves[:1] * 2, rtol=0.02)
