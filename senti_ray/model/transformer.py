"""A Hugging Face text classifier as a Predictor."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from senti_ray.engines.factory import Engine, EngineName, softmax
from senti_ray.errors import InputError
from senti_ray.integrations.hugging_face import (
    CONFIG_FILE,
    NAME_PREFIX,
    Checkpoint,
    convert_errors,
    resolve_checkpoint,
)
from senti_ray.model.explanation import Explanation
from senti_ray.model.predictor import Predictor
from senti_ray.text.alphabet import get_current_alphabet
from senti_ray.text.scanner import BLANK
from senti_ray.text.tokenizer import Tokenizer

MAX_WINDOW_SIZE = 8192  # tokens; bounds the memory of attention


@dataclass(frozen=True, eq=False, kw_only=True)
class Transformer(Predictor):
    """A review of more than `window_size` tokens gets the mean logits of its windows."""

    checkpoint: Checkpoint
    window_size: int

    shard_size_factor = 1 / 16

    def __post_init__(self) -> None:
        if self.engine not in ("reference", "reference-cuda"):
            raise InputError(
                "The engine of a Hugging Face model must be reference or reference-cuda; "
                f"got {self.engine!r}."
            )

    def explain(self, text: str) -> Explanation:
        raise InputError("A Hugging Face model does not explain. Distill it into one that does.")

    def build_engine(self) -> Engine:
        device = "cuda" if self.engine == "reference-cuda" else "cpu"
        module = self.checkpoint.load_module()
        tokenizer = self.checkpoint.load_tokenizer()
        return _build_engine(self.checkpoint, module, tokenizer, self.window_size, device)

    @property
    def gpu_engine(self) -> EngineName:
        return "reference-cuda"

    @property
    def gpu_min_input_bytes(self) -> float:
        return 0

    @property
    def description(self) -> str:
        source, revision = self.checkpoint.source, self.checkpoint.revision
        return f"{NAME_PREFIX}{source}@{revision}" if revision else "A transformer"

    @property
    def notes(self) -> list[str]:
        return [
            f"{self.description} reads {self.window_size:,} tokens at a time. "
            "A longer review gets the average of its windows."
        ]

    def _score_batch(self, batch: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        faults = Tokenizer(get_current_alphabet(), []).encode(batch).faults
        texts = batch.filter(faults == 0).cast(pa.large_string()).to_pylist()
        encodings = self._tokenizer.backend_tokenizer.encode_batch_fast(texts)
        # A normalizer can remove every character of a text that is not blank.
        faults[faults == 0] = [0 if len(encoding) else BLANK for encoding in encodings]
        windows_by_review = [
            [encoding.ids, *(window.ids for window in encoding.overflowing)]
            for encoding in filter(len, encodings)
        ]
        probabilities = np.full((len(batch), len(self.labels)), np.nan, np.float32)
        unknown_share = np.zeros(len(batch), np.float32)
        if windows_by_review:
            scores = self._score_windows(windows_by_review)
            probabilities[faults == 0], unknown_share[faults == 0] = scores
        return probabilities, faults, unknown_share

    def _score_windows(
        self, windows_by_review: list[list[list[int]]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities [reviews, labels] and the fractions of unknown tokens."""
        windows = list(chain.from_iterable(windows_by_review))
        ids = np.fromiter(chain.from_iterable(windows), np.int32)
        offsets = np.cumsum([0, *map(len, windows)])
        first_windows = np.cumsum([0, *map(len, windows_by_review[:-1])])

        window_lengths = np.diff(offsets)
        token_counts = np.add.reduceat(window_lengths, first_windows)
        weighted_logits = self._engine.logits(ids, offsets) * window_lengths[:, None]
        mean_logits = np.add.reduceat(weighted_logits, first_windows) / token_counts[:, None]
        is_unknown = ids == self._tokenizer.unk_token_id
        unknown_counts = np.add.reduceat(is_unknown, offsets[first_windows], dtype=int)
        return softmax(mean_logits, 1), unknown_counts / token_counts

    @cached_property
    def _tokenizer(self) -> Any:
        """Only its backend is called, since the wrapper reconfigures it on every call."""
        tokenizer = self.checkpoint.load_tokenizer()
        tokenizer.backend_tokenizer.no_padding()
        tokenizer.backend_tokenizer.enable_truncation(self.window_size)
        tokenizer.backend_tokenizer.encode_special_tokens = True
        return tokenizer


def is_transformer(name: str) -> bool:
    """Return whether `name` starts with `hf:` or is a directory that has a config.json."""
    return name.startswith(NAME_PREFIX) or Path(name, CONFIG_FILE).is_file()


def load_transformer(name: str, engine: EngineName | None) -> Transformer:
    """Load `hf:ORG/NAME`, `hf:ORG/NAME@REVISION` or a directory, pinned to its current content.

    Raise InputError if it is incomplete, is not a classifier, or fails the engine's check.
    """
    checkpoint = resolve_checkpoint(name)
    config = checkpoint.load_config()
    tokenizer = checkpoint.load_tokenizer()
    module = checkpoint.load_module()
    _validate_token_ids(checkpoint, config, tokenizer)
    window_size = _get_window_size(module, tokenizer)
    # Workers build their own engines. This one makes an unusable model fail before a job starts.
    _build_engine(checkpoint, module, tokenizer, window_size, "cpu")
    return Transformer(
        id=checkpoint.id,
        labels=[config.id2label[index] for index in range(config.num_labels)],
        engine=engine or "reference",
        checkpoint=checkpoint,
        window_size=window_size,
    )


def _build_engine(
    checkpoint: Checkpoint, module: Any, tokenizer: Any, window_size: int, device: str
) -> Engine:
    from senti_ray.engines.transformer import TransformerEngine  # imports PyTorch

    with convert_errors(checkpoint.source):
        return TransformerEngine(module, tokenizer, window_size, device)


def _validate_token_ids(checkpoint: Checkpoint, config: Any, tokenizer: Any) -> None:
    backend = tokenizer.backend_tokenizer
    special_ids = {i for i, token in backend.get_added_tokens_decoder().items() if token.special}
    max_id = max(set(backend.get_vocab().values()) - special_ids)
    embedding_count = getattr(config.get_text_config(), "vocab_size", None)
    if embedding_count and max_id >= embedding_count:
        raise InputError(
            f"The tokenizer of {checkpoint.source} belongs to another model: it has token ids up "
            f"to {max_id:,}, but vocab_size is {embedding_count:,}."
        )


def _get_window_size(module: Any, tokenizer: Any) -> int:
    """Return the number of tokens that the module accepts, special tokens included."""
    position_count = getattr(module.config.get_text_config(), "max_position_embeddings", None)
    if position_count is None or position_count < 0:  # XLNet gives -1 for no limit
        position_count = MAX_WINDOW_SIZE
    window_size = tokenizer.model_max_length
    if window_size > position_count:  # a tokenizer with no limit gives 1e30
        window_size = position_count - 2
    for name, layer in module.named_modules():
        padding_index = getattr(layer, "padding_idx", None)
        if name.endswith("position_embeddings") and padding_index is not None:
            # RoBERTa and its relatives number their positions from padding_idx + 1.
            window_size = min(window_size, position_count - padding_index - 1)
    return min(window_size, MAX_WINDOW_SIZE)
