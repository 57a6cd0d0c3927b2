"""Per-epoch metrics, the choice of the best epoch, and early stopping."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from senti_ray.settings.schema import TrainingSettings

LOSS = "smoothed_loss"  # the key of the validation loss that ranks epochs


@dataclass(frozen=True)
class Epoch:
    """The field names are stored in checkpoints, trials and models."""

    epoch: int  # starts at 1
    loss: float  # on the training rows, with dropout
    factors: list[float]  # on the logits of the network and of the n-gram term
    validation: dict[str, Any]  # the metrics of `evaluate`
    seconds: float

    def merit(self, metric: str) -> tuple[float, float]:
        """Return a sort key for `metric`: higher is better, and the loss breaks ties."""
        negative_loss = -self.validation[LOSS]
        value = negative_loss if metric == "loss" else self.validation[metric]
        # Spearman's correlation is undefined for constant predictions.
        return -1.0 if value is None else value, negative_loss


class Status(NamedTuple):
    """The progress of training."""

    history: list[Epoch]
    step: int = 0  # within the current epoch
    steps: int = 0  # the current epoch's step count; 0 between epochs


def select_best_epoch(history: list[Epoch], metric: str) -> Epoch:
    """Return the epoch with the best validation `metric`."""
    return max(history, key=lambda epoch: epoch.merit(metric))


def is_finished(history: list[Epoch], settings: TrainingSettings) -> bool:
    """Return whether training has reached its epoch limit or its early stopping condition."""
    if not history:
        return False
    epochs_since_best = len(history) - select_best_epoch(history, settings.metric).epoch
    return len(history) >= settings.epochs or epochs_since_best >= settings.patience
