"""The PyTorch module itself, against which the other engines are tested.

It computes in float64, so that a review's probabilities do not depend on its batch.
"""

from collections.abc import Mapping

import numpy as np
import torch

from senti_ray.networks.batches import pad_reviews, split_into_batches
from senti_ray.networks.network import NetworkInput, PoolingNetwork, load_network
from senti_ray.settings.schema import NetworkSettings

BATCH_ROWS, BATCH_TOKENS = 1024, 1 << 15


class ReferenceEngine:
    def __init__(
        self, network_settings: NetworkSettings, weights: Mapping[str, np.ndarray], device: str
    ) -> None:
        self._network = load_network(network_settings, weights).to(device, torch.float64)

    @torch.inference_mode()
    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        lengths = np.diff(offsets)
        logits = np.full((len(lengths), self._network.head.out_features), np.nan)
        order = np.argsort(lengths)[np.count_nonzero(lengths == 0) :]
        for rows in split_into_batches(order, lengths, BATCH_ROWS, BATCH_TOKENS):
            padded_ids = pad_reviews(ids, offsets[rows], lengths[rows])
            logits[rows] = self._network(self._build_input(padded_ids, lengths[rows])).cpu().numpy()
        return logits

    @torch.inference_mode()
    def pooled(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each filter's pooled value for one review, and the index of its peak token."""
        assert isinstance(self._network, PoolingNetwork)
        values, peak_steps = self._network.pool(
            self._build_input(ids[:, None], np.array([len(ids)]))
        )
        return values[0].cpu().numpy(), peak_steps[0].cpu().numpy()

    def _build_input(self, *arrays: np.ndarray) -> NetworkInput:
        vectors = self._network.embedding.weight
        return NetworkInput(
            vectors, *(torch.tensor(array, device=vectors.device) for array in arrays)
        )
