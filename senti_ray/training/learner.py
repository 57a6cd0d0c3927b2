"""A network, its optimiser and its moving average, and one step of training them.

On a CPU, a step touches only the word vectors that its batch uses, so its cost does not grow with
the vocabulary. On a GPU, launches cost more than arithmetic. So a step takes every word and one of
a few shapes, which lets a CUDA graph replay it, and nothing in it waits for the device.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from senti_ray.networks.batches import pad_reviews
from senti_ray.networks.network import Network, NetworkInput, build_network, load_network
from senti_ray.settings.schema import Settings
from senti_ray.text.tokenizer import UNKNOWN_ID
from senti_ray.training.data import TrainingData
from senti_ray.training.noise import DropoutSampler
from senti_ray.training.replay import CudaGraphRunner, round_up_size
from senti_ray.training.vectors import LEARNED_STD
from senti_ray.training.worker_group import WorkerGroup

MAX_GRADIENT_NORM = 1.0
ADAM_BETA2 = 0.999  # Adam's second beta
AVERAGING_STRIDE = 8  # steps


class LocalBatch(NamedTuple):
    """One worker's reviews of a batch."""

    ids: np.ndarray  # int32 [tokens]
    offsets: np.ndarray  # int64 [reviews + 1]
    targets: np.ndarray  # float32 [reviews, labels]: probabilities, times the row's weight
    global_row_count: int  # of all workers together


class TrainStep:
    def __init__(self, data: TrainingData, workers: WorkerGroup, device: torch.device) -> None:
        settings, vectors = data.settings, data.vectors()
        self.settings, self.workers, self.device = settings.training, workers, device
        if weights := data.starting_weights():
            self.network = load_network(settings.network, weights).train().to(device)
        else:
            self.network = build_initial_network(settings, data.prepared.summary(), vectors).to(
                device
            )
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.embedding = self.network.embedding.weight.requires_grad_(False)
        self.dense = [p for p in self.network.parameters() if p.requires_grad]
        self.optimiser = torch.optim.AdamW(
            self.dense, weight_decay=self.settings.weight_decay, fused=True
        )
        self.embedding_rate_factor = (
            1 if vectors is None and not weights else settings.vectors.tuning
        )
        self.squared_gradient = torch.zeros(
            len(self.embedding), device=device
        )  # of each word's gradient
        self.steps = 0
        self.dropout = DropoutSampler(settings.training, self.network)
        self._graph_runner = (
            CudaGraphRunner(self._compute_gradients, device) if device.type == "cuda" else None
        )

    def step(self, batch: LocalBatch, learning_rate: float) -> Tensor:
        """Take one step, and return the weighted loss of this worker's `batch`."""
        word_draw, draws = self.dropout.draw(self.steps, batch.global_row_count)
        ids, *by_review = self._pad_batch(batch, draws[self.workers.local_rows])
        if self._graph_runner:
            words = torch.arange(len(self.embedding), device=self.device)
            loss, gradient = self._graph_runner(ids, *by_review, word_draw)
            self.workers.sum_in_place(gradient)
        else:
            local_words, ids = _compact_ids(ids)
            loss, gradient = self._compute_gradients(
                *map(torch.from_numpy, (ids, *by_review, word_draw, local_words))
            )
            words, gradient = self._all_reduce_sparse(torch.from_numpy(local_words), gradient)
        self._apply_gradient(words, gradient.div_(batch.global_row_count), learning_rate)
        return loss

    def _pad_batch(self, batch: LocalBatch, draws: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return ids [steps, reviews], then each review's length, targets and dropout index.

        A padding review has no weight, so a worker with no rows contributes a zero gradient.
        """
        lengths = np.diff(batch.offsets)
        steps, reviews = lengths.max(initial=1), max(len(lengths), 1)
        if self._graph_runner:
            steps, reviews = round_up_size(steps), round_up_size(reviews)
        ids = np.full((steps, reviews), UNKNOWN_ID, np.int64)
        if len(lengths):
            unpadded_ids = pad_reviews(batch.ids, batch.offsets[:-1], lengths)
            ids[: len(unpadded_ids), : len(lengths)] = self.dropout.drop_words(unpadded_ids, draws)
        by_review: tuple[np.ndarray, ...] = (
            np.ones(reviews, np.int64),
            np.zeros((reviews, batch.targets.shape[1]), np.float32),
            np.zeros(reviews, np.int64),
        )
        for padded, values in zip(by_review, (lengths, batch.targets, draws), strict=True):
            padded[: len(lengths)] = values
        return ids, *by_review

    def _compute_gradients(
        self,
        ids: Tensor,
        lengths: Tensor,
        targets: Tensor,
        draws: Tensor,
        word_draw: Tensor,
        words: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the summed loss and its flat gradient. `ids` index `words`, by default all."""
        if words is None:
            words = torch.arange(len(self.embedding), device=self.device)
        vectors = self.embedding.index_select(0, words).requires_grad_()
        network_input = NetworkInput(
            self.dropout.drop_channels(vectors, words + word_draw), ids, lengths
        )
        logits = self.network(network_input, self.dropout.masks(draws))
        loss = nn.functional.cross_entropy(logits, targets, reduction="sum")
        gradients = torch.autograd.grad(loss, [vectors, *self.dense])
        return loss.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    def _all_reduce_sparse(self, local_words: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Return the words that any worker used, and the sum of all workers' gradients."""
        if self.workers.size == 1:
            return local_words, gradient
        worker_counts = torch.zeros(len(self.embedding), dtype=torch.int32).index_fill_(
            0, local_words, 1
        )
        words = self.workers.sum_in_place(worker_counts).nonzero().flatten()
        local_rows, local_dense = self._split_gradient(gradient)
        total = gradient.new_zeros(len(words) * local_rows.shape[1] + len(local_dense))
        rows, dense_gradient = self._split_gradient(total)
        rows.index_copy_(0, torch.searchsorted(words, local_words), local_rows)
        dense_gradient.copy_(local_dense)
        return words, self.workers.sum_in_place(total)

    def _split_gradient(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        """Return views of `flat`: the embedding's rows, and the dense parameters' part."""
        split_index = len(flat) - sum(map(torch.numel, self.dense))
        return flat[:split_index].view(-1, self.embedding.shape[1]), flat[split_index:]

    @torch.no_grad()
    def _apply_gradient(self, words: Tensor, flat: Tensor, learning_rate: float) -> None:
        self.steps += 1
        norm = (flat @ flat).sqrt()
        flat *= MAX_GRADIENT_NORM / norm.clamp(min=MAX_GRADIENT_NORM)
        rows, dense_gradient = self._split_gradient(flat)
        for weight, gradient in zip(
            self.dense, dense_gradient.split([p.numel() for p in self.dense]), strict=True
        ):
            weight.grad = gradient.view_as(weight)
        head = self.network.head.weight
        if self.settings.l2 and head.grad is not None:
            head.grad.add_(head, alpha=2 * self.settings.l2)
        self.optimiser.param_groups[0]["lr"] = learning_rate
        self.optimiser.step()

        # Adam without momentum, and with one second moment for a word: unused rows do not change.
        squared_gradient = torch.linalg.vector_norm(rows, dim=1).square() * (
            (1 - ADAM_BETA2) / rows.shape[1]
        )
        self.squared_gradient.mul_(ADAM_BETA2).index_add_(0, words, squared_gradient)
        denominator = (self.squared_gradient[words] / (1 - ADAM_BETA2**self.steps)).sqrt() + 1e-8
        self.embedding.index_add_(
            0,
            words,
            rows.mul_((-learning_rate * self.embedding_rate_factor / denominator)[:, None]),
        )

        stride = AVERAGING_STRIDE if self.steps > 8 * AVERAGING_STRIDE else 1
        if self.settings.averaging and self.steps % stride == 0:
            decay = min(
                self.settings.averaging, self.steps / (self.steps + 10)
            )  # low at first, so that the initial weights fade
            for mean, weight in zip(
                self.average.parameters(), self.network.parameters(), strict=True
            ):
                mean.lerp_(weight, 1 - decay**stride)

    def get_averaged_weights(self) -> dict[str, np.ndarray]:
        network = self.average if self.settings.averaging else self.network
        return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}

    def _get_stateful_parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("network", "average", "optimiser")}

    def state(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._get_stateful_parts().items()}
        return {"steps": self.steps, "energy": self.squared_gradient, **parts}

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self.squared_gradient = state["steps"], state["energy"].to(self.device)
        for name, part in self._get_stateful_parts().items():
            part.load_state_dict(state[name])


def _compact_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return np.unique(ids, return_inverse=True), without sorting."""
    is_present = np.zeros(ids.max(initial=0) + 1, bool)
    is_present[ids] = True
    distinct_ids, compact_ids = np.flatnonzero(is_present), np.empty(len(is_present), np.int64)
    compact_ids[distinct_ids] = np.arange(len(distinct_ids))
    return distinct_ids, compact_ids[ids]


@torch.no_grad()
def build_initial_network(
    settings: Settings, summary: dict[str, Any], vectors: np.ndarray | None
) -> Network:
    shape, seed = settings.network, settings.training.seed
    network = build_network(shape, summary["ids"], len(summary["labels"]), seed)
    if vectors is None:
        network.embedding.weight.mul_(LEARNED_STD)
    else:
        network.embedding.weight.copy_(torch.from_numpy(vectors))
    for name, weight in network.named_parameters():
        if ".bias_ih_l" in name:  # an LSTM's forget gate, a GRU's update gate: start by remembering
            weight[shape.hidden_size : 2 * shape.hidden_size] = 1
    return network
