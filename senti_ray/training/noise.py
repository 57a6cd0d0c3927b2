"""Dropout masks that do not depend on which worker has a review.

A table of masks is sampled once. Each step then draws one index into it for each review, and one
for all word vectors, so a worker's cost grows only with its local batch.
"""

import numpy as np
import torch
from torch import Tensor

from senti_ray.networks.network import DropoutMasks, Network
from senti_ray.settings.schema import TrainingSettings
from senti_ray.text.tokenizer import UNKNOWN_ID

WORD_MASK_LENGTH, MASK_COUNT = 1 << 20, 4093


class DropoutSampler:
    def __init__(self, settings: TrainingSettings, network: Network) -> None:
        random, vectors = np.random.default_rng(settings.seed), network.embedding.weight

        def sample_masks(width: int, rate: float) -> Tensor | None:
            if not (width and rate):
                return None
            is_kept = random.random((MASK_COUNT, width), np.float32) >= rate
            return torch.from_numpy(is_kept).to(vectors) / (1 - rate)

        self._seed = settings.seed
        self._is_word_dropped = random.random(WORD_MASK_LENGTH, np.float32) < settings.word_dropout
        self._channels = sample_masks(vectors.shape[1], settings.embedding_dropout)
        self._features = sample_masks(network.feature_size, settings.feature_dropout)
        self._summary = sample_masks(network.head.in_features, settings.dropout)

    def draw(self, step: int, reviews: int) -> tuple[np.ndarray, np.ndarray]:
        """Return mask indices: int64 [1] for the word vectors, and [reviews] for the batch."""
        draws = np.random.default_rng([self._seed, step]).integers(
            WORD_MASK_LENGTH, size=reviews + 1
        )
        return draws[:1], draws[1:]

    def drop_words(self, ids: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Return `ids` [steps, reviews], with the dropped tokens replaced by UNKNOWN_ID."""
        indices = draws + np.arange(len(ids))[:, None]
        return np.where(self._is_word_dropped.take(indices, mode="wrap"), UNKNOWN_ID, ids)

    def drop_channels(self, vectors: Tensor, draws: Tensor) -> Tensor:
        mask = _select_masks(self._channels, draws)
        return vectors if mask is None else vectors * mask

    def masks(self, draws: Tensor) -> DropoutMasks:
        return DropoutMasks(
            _select_masks(self._features, draws), _select_masks(self._summary, draws)
        )


def _select_masks(mask_table: Tensor | None, draws: Tensor) -> Tensor | None:
    return None if mask_table is None else mask_table.index_select(0, draws % len(mask_table))
