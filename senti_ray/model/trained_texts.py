"""Hashes of the texts that a model was trained on, so that a duplicate never counts as held out."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy

from senti_ray.errors import InputError
from senti_ray.model.predictor import Predictor
from senti_ray.model.trained import Model
from senti_ray.storage.location import Location
from senti_ray.text.tokenizer import Tokenizer

FILE, KEY = "trained-on.safetensors", "fingerprints"


@dataclass(frozen=True, eq=False)
class TrainedTexts:
    tokenizer: Tokenizer
    fingerprints: np.ndarray  # uint64, ascending

    @classmethod
    def of(cls, model: Predictor) -> TrainedTexts | None:
        """Return None if the model's directory lacks the file, which prediction does not need."""
        if not isinstance(model, Model) or not model.folder or not (model.folder / FILE).exists():
            return None
        try:
            fingerprints = safetensors.numpy.load((model.folder / FILE).read())[KEY]
        except safetensors.SafetensorError, KeyError:
            raise InputError(f"{model.folder / FILE} is damaged. Copy it again.") from None
        return cls(Tokenizer(model.tokenizer.alphabet, []), fingerprints)

    def holds(self, texts: pa.Array) -> np.ndarray:
        """Return bool [texts]: whether a training text had the same tokens."""
        fingerprints = self.tokenizer.encode(texts).fingerprints
        return (
            self.fingerprints.take(self.fingerprints.searchsorted(fingerprints), mode="clip")
            == fingerprints
        )


def save_trained_texts(folder: Location, fingerprints: np.ndarray, start: Model | None) -> None:
    """Write `fingerprints`, with those of the starting model `start`."""
    if inherited := start and TrainedTexts.of(start):
        fingerprints = np.append(fingerprints, inherited.fingerprints)
    (folder / FILE).write(safetensors.numpy.save({KEY: np.unique(fingerprints)}))
