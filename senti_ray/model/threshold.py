"""A decision threshold on one label's probability."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Threshold:
    """The field names are stored in `model.json`, and are part of a model's id."""

    label: int  # an index into the model's labels
    probability: float

    def predicted(self, probabilities: np.ndarray) -> np.ndarray:
        """Return int [rows]: the label at or above the threshold, else the most probable other."""
        adjusted = probabilities.copy()
        is_flagged = probabilities[:, self.label].astype(float) >= self.probability
        adjusted[:, self.label] = np.where(is_flagged, np.inf, -np.inf)
        return adjusted.argmax(axis=1)
