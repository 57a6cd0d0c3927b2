"""The networks' layers. Sequences are [steps, reviews, width], padded at the end."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from senti_ray.networks.table_lstm import TableLstm

MAX_DENSE_POOLING_STEPS = 24  # up to here, a whole backward pass costs less than gathering windows
MAX_CUDNN_STEPS = 65_535  # in one call
MAX_GPU_KERNEL_UNITS = 64  # of an LSTM whose weights the training kernel can keep in registers


def _can_use_compiled_loops(module: nn.Module, tensor: Tensor) -> bool:
    return module.training and tensor.dtype == torch.float32


def mask_tokens(steps: int, lengths: Tensor) -> Tensor:
    """Return bool [steps, reviews, 1], which is False for padding."""
    return (torch.arange(steps, device=lengths.device)[:, None] < lengths)[..., None]


def _pool_unpadded(scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    return scores.where(mask_tokens(len(scores), lengths), -torch.inf).max(dim=0)


def select_last_step(sequence: Tensor, lengths: Tensor) -> Tensor:
    return sequence[lengths - 1, torch.arange(len(lengths), device=lengths.device)]


def reverse_reviews(ids: Tensor, lengths: Tensor) -> Tensor:
    """Return each review's ids in reverse order, still padded at the end."""
    steps = torch.arange(len(ids), device=ids.device)[:, None]
    return ids.gather(0, (lengths - 1 - steps).clamp(min=0))


def run_recurrent_layer(layer: nn.RNNBase, vectors: Tensor, ids: Tensor) -> Tensor:
    """Return the states at every step. `ids` [steps, reviews] index `vectors` [words, width]."""
    plain_lstm = isinstance(layer, nn.LSTM) and layer.num_layers == 1
    fits = vectors.is_cpu or layer.hidden_size <= MAX_GPU_KERNEL_UNITS
    if plain_lstm and fits and _can_use_compiled_loops(layer, vectors):
        inputs, recurrent, *biases = layer.parameters()
        table = torch.addmm(biases[0] + biases[1], vectors, inputs.T)
        return TableLstm.apply(table, ids, recurrent)
    return run_torch_layer(layer, nn.functional.embedding(ids, vectors))


def run_torch_layer(layer: nn.RNNBase, sequence: Tensor) -> Tensor:
    """Return the states at every step, for a sequence of any length."""
    chunks, last = [], None
    for chunk in sequence.split(MAX_CUDNN_STEPS):
        states, last = layer(chunk, last)
        chunks.append(states)
    return torch.cat(chunks) if chunks[1:] else chunks[0]


class CausalConv(nn.Conv1d):
    """Filters of several widths side by side, as one convolution whose unused taps stay zero."""

    tap_mask: Tensor

    def __init__(self, inputs: int, filters: int, widths: Sequence[int]) -> None:
        super().__init__(inputs, filters * len(widths), max(widths))
        ages = torch.arange(max(widths), 0, -1)
        tap_mask = ages <= torch.tensor(widths).repeat_interleave(filters)[:, None, None]
        self.register_buffer("tap_mask", tap_mask, persistent=False)
        self.weight.data *= tap_mask

    def pad(self, sequence: Tensor) -> Tensor:
        """Prepend the zero steps that `forward` and `max_pool` expect."""
        return nn.functional.pad(sequence, (0, 0, 0, 0, self.kernel_size[0] - 1, 0))

    def forward(self, padded: Tensor) -> Tensor:
        taps = (
            (self.weight * self.tap_mask).permute(2, 1, 0).contiguous()
        )  # [width, inputs, filters]
        steps = len(padded) - len(taps) + 1
        assert self.bias is not None
        scores = torch.addmm(self.bias, padded[:steps].flatten(0, 1), taps[0])
        for tap in range(1, len(taps)):
            scores.addmm_(padded[tap : tap + steps].flatten(0, 1), taps[tap])
        return scores.view(steps, padded.shape[1], -1)

    def max_pool(self, padded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return each filter's maximum over a review's tokens, and its step: [reviews, filters].

        Only the maximal windows have a gradient, so they are found first and then recomputed.
        The backward pass then does not grow with the review's length.
        """
        if len(padded) <= MAX_DENSE_POOLING_STEPS or padded.is_cuda:
            return _pool_unpadded(self(padded), lengths)
        with torch.no_grad():
            scores = self(padded)
            if _can_use_compiled_loops(self, scores):
                from senti_ray.networks.cpu_loops import find_peak_steps

                peak_steps = find_peak_steps(scores, lengths)
            else:
                peak_steps = _pool_unpadded(scores, lengths)[1]
            reviews = torch.arange(len(lengths), device=padded.device)[:, None, None]
            times = peak_steps[:, :, None] + torch.arange(self.kernel_size[0], device=padded.device)
        windows = nn.functional.embedding(times * len(lengths) + reviews, padded.flatten(0, 1))
        taps = (self.weight * self.tap_mask).transpose(1, 2)
        assert self.bias is not None
        return (windows * taps).sum(dim=(2, 3)) + self.bias, peak_steps
