import pytest
import torch
from torch.nn import functional

from senti_ray.networks import parts
from senti_ray.networks.network import KINDS, NetworkInput, build_network
from senti_ray.settings.schema import NetworkSettings

SIZES = {"embedding_dim": 6, "hidden_size": 7, "filters": 9}


def make_network_and_batch(steps, **settings):
    network = build_network(NetworkSettings(**SIZES, **settings), 20, 3, seed=0)
    ids = torch.randint(20, (steps, 4), generator=torch.Generator().manual_seed(0))
    return network, ids, torch.tensor([steps, 1, 2, 7])


def compute_logits(network, ids, lengths):
    return network(NetworkInput(network.embedding.weight, ids, lengths))


def assert_same_values_and_gradients(network, *results, **tolerance):
    torch.testing.assert_close(*results, **tolerance)
    gradients = [torch.autograd.grad(x.square().sum(), network.parameters()) for x in results]
    torch.testing.assert_close(*gradients, **tolerance)


def compute_textbook_logits(network, ids, widths):
    """One review, with no padding, and a convolution for each width."""
    states, _ = network.lstm(network.embedding(ids))
    pooled = []
    weights, biases = (p.chunk(len(widths)) for p in network.conv.parameters())
    for width, weight, bias in zip(widths, weights, biases, strict=True):
        features = network.dense(functional.pad(states, (0, 0, width - 1, 0))).T
        pooled.append(functional.conv1d(features, weight[..., -width:], bias).relu().amax(dim=1))
    return network.head(torch.cat(pooled))


@pytest.mark.parametrize("steps", [12, 40])
@pytest.mark.parametrize(("dense", "widths"), [(0, [3]), (5, [4]), (0, [1]), (5, [2, 5, 3])])
def test_a_padded_batch_has_the_textbook_logits_and_gradients(dense, widths, steps):
    network, ids, lengths = make_network_and_batch(steps, dense_size=dense, filter_width=widths)
    network.double()
    unbatched = [
        compute_textbook_logits(network, ids[:n, row], widths) for row, n in enumerate(lengths)
    ]
    assert_same_values_and_gradients(
        network, compute_logits(network, ids, lengths), torch.stack(unbatched)
    )


@pytest.mark.parametrize("kind", ["lstm-cnn", "lstm", "bilstm", "cnn"])
def test_the_compiled_loops_follow_pytorch(kind):
    network, *batch = make_network_and_batch(60, kind=kind)
    results = [compute_logits(network.train(mode), *batch) for mode in (True, False)]
    assert_same_values_and_gradients(network, *results, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("kind", ["lstm-cnn", "cnn-lstm", "bilstm", "gru"])
def test_a_review_read_in_chunks_has_the_same_logits(kind, monkeypatch):
    network, *batch = make_network_and_batch(30, kind=kind, depth=2)
    expected = compute_logits(network, *batch)
    monkeypatch.setattr(parts, "MAX_CUDNN_STEPS", 7)
    torch.testing.assert_close(compute_logits(network, *batch), expected)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_padding_never_reaches_a_result(kind, depth):
    network, ids, lengths = make_network_and_batch(30, kind=kind, depth=depth, activation="tanh")
    network.double()
    unbatched = [compute_logits(network, ids[:n, [row]], n[None]) for row, n in enumerate(lengths)]
    torch.testing.assert_close(compute_logits(network, ids, lengths), torch.cat(unbatched))
