"""Every network is: embedding -> one vector for the review -> linear. docs/model.md lists them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from senti_ray.networks.parts import (
    CausalConv,
    mask_tokens,
    reverse_reviews,
    run_recurrent_layer,
    run_torch_layer,
    select_last_step,
)
from senti_ray.settings.schema import NetworkSettings


class NetworkInput(NamedTuple):
    """A batch of reviews."""

    vectors: Tensor  # float [words, embedding_dim]: the embedding, or the rows that the batch uses
    ids: Tensor  # [steps, reviews], into `vectors`; padded at the end with any id
    lengths: Tensor  # [reviews], at least 1

    @property
    def embedded(self) -> Tensor:
        return nn.functional.embedding(self.ids, self.vectors)


class DropoutMasks(NamedTuple):
    """Sampled by the caller, so that a review's dropout does not depend on its worker."""

    features: Tensor | None = None  # float [reviews, feature_size], the same at every step
    summary: Tensor | None = None  # float [reviews, head.in_features]


NO_DROPOUT = DropoutMasks()


def _apply_dropout(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values * mask


class Network(nn.Module):
    head: nn.Linear
    feature_size = 0  # of what passes between the recurrent layer and the convolution

    def __init__(
        self, network_settings: NetworkSettings, vocabulary_size: int, labels: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, network_settings.embedding_dim)
        self.activation = getattr(nn.functional, network_settings.activation)
        self.head = nn.Linear(self.build_layers(network_settings), labels)

    def build_layers(self, network_settings: NetworkSettings) -> int:
        """Add the layers, and return the width of a review's summary vector."""
        raise NotImplementedError

    def summarise(self, network_input: NetworkInput, mask: Tensor | None) -> Tensor:
        raise NotImplementedError

    def forward(self, network_input: NetworkInput, masks: DropoutMasks = NO_DROPOUT) -> Tensor:
        return self.head(
            _apply_dropout(self.summarise(network_input, masks.features), masks.summary)
        )


class PoolingNetwork(Network):
    """A network that ends in a convolution and max pooling, which explanations need."""

    conv: CausalConv

    def compute_features(self, network_input: NetworkInput) -> Tensor:
        """Return the convolution's padded input."""
        raise NotImplementedError

    def pool(
        self, network_input: NetworkInput, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the summary and the step of each filter's maximum, both [reviews, filters]."""
        peaks, peak_steps = self.conv.max_pool(
            _apply_dropout(self.compute_features(network_input), mask), network_input.lengths
        )
        return self.activation(peaks), peak_steps

    def summarise(self, network_input: NetworkInput, mask: Tensor | None) -> Tensor:
        return self.pool(network_input, mask)[0]


class LstmCnn(PoolingNetwork):
    def build_layers(self, network_settings: NetworkSettings) -> int:
        hidden, dense = network_settings.hidden_size, network_settings.dense_size
        self.feature_size = dense or hidden
        self.lstm = nn.LSTM(network_settings.embedding_dim, hidden, network_settings.depth)
        self.dense = nn.Linear(hidden, dense) if dense else nn.Identity()
        self.conv = CausalConv(self.feature_size, network_settings.filters, network_settings.widths)
        return self.conv.out_channels

    def compute_features(self, network_input: NetworkInput) -> Tensor:
        return self.dense(
            self.conv.pad(run_recurrent_layer(self.lstm, network_input.vectors, network_input.ids))
        )


class Cnn(PoolingNetwork):
    def build_layers(self, network_settings: NetworkSettings) -> int:
        sizes = [network_settings.embedding_dim] + [
            network_settings.filters * len(network_settings.widths)
        ] * (network_settings.depth - 1)
        *lower, top = (
            CausalConv(size, network_settings.filters, network_settings.widths) for size in sizes
        )
        self.lower, self.conv = nn.ModuleList(lower), top
        return self.conv.out_channels

    def compute_features(self, network_input: NetworkInput) -> Tensor:
        sequence = network_input.embedded
        for layer in self.lower:
            sequence = self.activation(layer(self.conv.pad(sequence)))
        return self.conv.pad(sequence)


class CnnLstm(Network):
    def build_layers(self, network_settings: NetworkSettings) -> int:
        self.conv = CausalConv(
            network_settings.embedding_dim, network_settings.filters, network_settings.widths
        )
        self.feature_size = self.conv.out_channels
        self.lstm = nn.LSTM(self.feature_size, network_settings.hidden_size, network_settings.depth)
        return network_settings.hidden_size

    def summarise(self, network_input: NetworkInput, mask: Tensor | None) -> Tensor:
        features = self.activation(self.conv(self.conv.pad(network_input.embedded)))
        return select_last_step(
            run_torch_layer(self.lstm, _apply_dropout(features, mask)), network_input.lengths
        )


class Recurrent(Network):
    """The last state of an LSTM or a GRU; for `bilstm`, beside that of one that reads backwards."""

    def build_layers(self, network_settings: NetworkSettings) -> int:
        layer = nn.GRU if network_settings.kind == "gru" else nn.LSTM
        sizes = network_settings.embedding_dim, network_settings.hidden_size, network_settings.depth
        self.onward = layer(*sizes)
        self.back = layer(*sizes) if network_settings.kind == "bilstm" else None
        return network_settings.hidden_size * (2 if self.back else 1)

    def summarise(self, network_input: NetworkInput, mask: Tensor | None) -> Tensor:
        vectors, ids, lengths = network_input
        states = [run_recurrent_layer(self.onward, vectors, ids)]
        if self.back:
            states.append(run_recurrent_layer(self.back, vectors, reverse_reviews(ids, lengths)))
        return torch.cat([select_last_step(sequence, lengths) for sequence in states], dim=1)


class Mlp(Network):
    """Dense layers over the mean word vector."""

    def build_layers(self, network_settings: NetworkSettings) -> int:
        sizes = [network_settings.embedding_dim] + [network_settings.hidden_size] * (
            network_settings.depth - 1
        )
        self.layers = nn.ModuleList(nn.Linear(size, network_settings.hidden_size) for size in sizes)
        return network_settings.hidden_size

    def summarise(self, network_input: NetworkInput, mask: Tensor | None) -> Tensor:
        words = network_input.embedded * mask_tokens(len(network_input.ids), network_input.lengths)
        summary = words.sum(dim=0) / network_input.lengths[:, None]
        for layer in self.layers:
            summary = self.activation(layer(summary))
        return summary


KINDS: dict[str, type[Network]] = {
    "lstm-cnn": LstmCnn,
    "cnn-lstm": CnnLstm,
    "cnn": Cnn,
    "mlp": Mlp,
    **dict.fromkeys(["lstm", "bilstm", "gru"], Recurrent),
}


def build_network(
    network_settings: NetworkSettings, vocabulary_size: int, labels: int, seed: int
) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return KINDS[network_settings.kind](network_settings, vocabulary_size, labels)


def load_network(network_settings: NetworkSettings, weights: Mapping[str, np.ndarray]) -> Network:
    network = build_network(
        network_settings, len(weights["embedding.weight"]), len(weights["head.bias"]), 0
    )
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()
