"""Batched inference for a Hugging Face classifier, checked against its unbatched forward pass.

Padding changes the result of some architectures: FNet has no attention mask, ConvBERT convolves
over the padding, and XLNet reads the last position. So the engine tries each `Batching` on probe
texts, and keeps the fastest one that reproduces the module's own logits.
"""

import inspect
import threading
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np
import torch

from senti_ray.errors import UnusableGpuError
from senti_ray.networks.batches import pad_reviews, split_into_batches

MAX_BATCH_ROWS = 2048
MAX_BATCH_TOKENS = {"cpu": 1024, "cuda": 16_384}  # a CPU is fastest while a batch fits its cache
LOGIT_TOLERANCE = 1e-4  # float32 rounding moves a logit by about 1e-5
# Their lengths differ, and the pairs of reordered words give batches of equal length too.
PROBE_TEXTS = [
    "good",
    "it was not good",
    "it was good not",
    "the film was dull and I want my money back!",
    "the staff were great, and I would stay again. " * 5,
]


class Batching(Enum):
    """The ways to group sequences, fastest first."""

    PADDED = auto()
    EQUAL_LENGTH = auto()
    UNBATCHED = auto()


class TransformerEngine:
    """Runs `module` on `device`, for sequences of at most `window_size` tokens from `tokenizer`.

    Raises ValueError if no batching reproduces the module's logits.
    """

    def __init__(self, module: Any, tokenizer: Any, window_size: int, device: str) -> None:
        self._module = module
        # As in `pipeline`: a decoder's cache is unused, and some architectures fail to build it.
        has_cache = "use_cache" in inspect.signature(module.forward).parameters
        self._forward = partial(module, use_cache=False) if has_cache else module
        self._device = "cpu"  # the probes run in float32
        self._lock = threading.Lock()  # one call already uses every core, or the whole GPU
        probes = [
            tokenizer(text, truncation=True, max_length=window_size, return_tensors="pt")
            for text in PROBE_TEXTS
        ]
        self._has_attention_mask = "attention_mask" in probes[0]
        self._token_types = _get_token_types(probes[0])
        self.batching = self._select_batching(probes)
        if device == "cuda":
            try:
                module.to(device, torch.float16)
            except Exception as error:  # from the driver or PyTorch
                raise UnusableGpuError(error) from error
            self._device = device

    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return float64 [sequences, labels]. Sequence n is ids[offsets[n] : offsets[n + 1]]."""
        with self._lock:
            logits = self._compute_logits(ids, offsets, self.batching)
            if not np.isfinite(logits).all():  # some architectures overflow in float16
                self._module.float()
                logits = self._compute_logits(ids, offsets, self.batching)
        return logits

    @torch.inference_mode()
    def _select_batching(self, probes: list[Any]) -> Batching:
        expected = torch.cat([self._forward(**probe).logits for probe in probes]).numpy()
        if not np.isfinite(expected).all():
            raise ValueError("its logits are not finite.")
        sequences = [probe["input_ids"][0].numpy() for probe in probes]
        ids = np.concatenate(sequences)
        offsets = np.cumsum([0, *map(len, sequences)])

        candidates = list(Batching)
        text_config = self._module.config.get_text_config()
        if getattr(text_config, "pad_token_id", None) is None:
            # A decoder reads the last token that is not padding, and needs a pad id for a batch
            # of several. Any real id could also end a text.
            text_config.pad_token_id = -1
        if text_config.pad_token_id < 0:
            candidates.remove(Batching.PADDED)
        for batching in candidates:
            with suppress(Exception):  # the module's own code does not support this batching
                logits = self._compute_logits(ids, offsets, batching)
                if np.allclose(logits, expected, rtol=0, atol=LOGIT_TOLERANCE):
                    return batching
        raise ValueError("senti-ray cannot reproduce the logits of its own forward pass.")

    @torch.inference_mode()
    def _compute_logits(
        self, ids: np.ndarray, offsets: np.ndarray, batching: Batching
    ) -> np.ndarray:
        lengths = np.diff(offsets)
        order = np.argsort(lengths, stable=True)
        batch_logits = [
            self._forward(**self._build_inputs(ids, offsets[rows], lengths[rows])).logits
            for rows in self._split_into_batches(order, lengths, batching)
        ]
        logits = np.empty((len(lengths), self._module.config.num_labels))
        logits[order] = torch.cat(batch_logits).float().cpu().numpy()
        return logits

    def _split_into_batches(
        self, order: np.ndarray, lengths: np.ndarray, batching: Batching
    ) -> Iterator[np.ndarray]:
        """Yield consecutive slices of `order`, which sorts the sequences by length."""
        groups = [order]
        if batching == Batching.EQUAL_LENGTH:
            groups = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
        max_rows = 1 if batching == Batching.UNBATCHED else MAX_BATCH_ROWS
        for group in groups:
            yield from split_into_batches(group, lengths, max_rows, MAX_BATCH_TOKENS[self._device])

    def _build_inputs(
        self, ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> dict[str, torch.Tensor]:
        """Return the module's arguments as int64 [sequences, steps], padded on the right."""
        input_ids = pad_reviews(ids, starts, lengths).T
        is_token = np.arange(input_ids.shape[1]) < lengths[:, None]
        input_ids[~is_token] = self._module.config.get_text_config().pad_token_id
        inputs = {"input_ids": input_ids}
        if self._has_attention_mask:
            inputs["attention_mask"] = is_token.astype(np.int64)
        if self._token_types is not None:
            inputs["token_type_ids"] = np.zeros_like(input_ids)
            for token_id, token_type in self._token_types.items():
                inputs["token_type_ids"][input_ids == token_id] = token_type
        return {name: torch.tensor(array, device=self._device) for name, array in inputs.items()}


def _get_token_types(probe: Any) -> dict[int, int] | None:
    """Return the non-zero token types by token id, or None if the tokenizer gives no types.

    In a single text only special tokens have one, such as the <cls> of XLNet and Funnel.
    """
    if "token_type_ids" not in probe:
        return None
    pairs = zip(probe["input_ids"][0].tolist(), probe["token_type_ids"][0].tolist(), strict=True)
    return {token_id: token_type for token_id, token_type in pairs if token_type}
