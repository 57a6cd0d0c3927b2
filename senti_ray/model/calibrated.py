"""Saving, loading and describing a model that has a threshold.

A trained model stores its threshold in `model.json`. A Hugging Face model is not copied: its
calibrated directory holds one file, which refers to the original model.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from senti_ray.errors import InputError
from senti_ray.integrations.hugging_face import NAME_PREFIX
from senti_ray.model import persistence
from senti_ray.model.predictor import Predictor
from senti_ray.model.threshold import Threshold
from senti_ray.model.trained import Model
from senti_ray.model.transformer import Transformer
from senti_ray.storage.location import Location, PathLike
from senti_ray.storage.versioned_json import hash_json, read_record, write_record

FORMAT_VERSION = 1
REFERENCE_FILE = "calibrated.json"


def describe_threshold(model: Predictor) -> dict[str, Any] | None:
    """Return the threshold of `model` as JSON values, or None if it has none.

    The keys are `label`, `probability`, and the target `recall` and `precision`. A target is
    None unless the threshold was fitted for it.
    """
    if model.threshold is None:
        return None
    record = model.training.get("threshold", {})
    if record.get("probability") != model.threshold.probability:
        record = {}
    return {
        "label": model.labels[model.threshold.label],
        "probability": model.threshold.probability,
        "recall": record.get("recall"),
        "precision": record.get("precision"),
    }


def save_calibrated(directory: Location, model: Predictor) -> None:
    """Save `model`, which has a threshold, in `directory`. The saved model has a new id."""
    assert model.threshold is not None
    directory.create_directory()
    if isinstance(model, Model):
        persistence.save_copy(directory, model)
        return

    assert isinstance(model, Transformer)
    checkpoint = model.checkpoint
    revision = f"@{checkpoint.revision}" if checkpoint.revision else ""
    content = {"source_id": checkpoint.id, "threshold": asdict(model.threshold)}
    record = {
        "format_version": FORMAT_VERSION,
        "id": hash_json(content),
        "content": content,
        "source": f"{NAME_PREFIX}{checkpoint.source}{revision}",
        "training": model.training,
    }
    write_record(directory / REFERENCE_FILE, record)


def is_calibrated_reference(path: PathLike | Location) -> bool:
    """Return whether `path` is the directory of a calibrated Hugging Face model."""
    return (Location.from_uri(path) / REFERENCE_FILE).exists()


def load_calibrated_reference(
    path: PathLike | Location, load_source: Callable[[str], Predictor]
) -> Predictor:
    """Load the model that `path` refers to with `load_source`, and apply the stored threshold.

    Raises InputError if the reference or the original model has changed since calibration.
    """
    file = Location.from_uri(path) / REFERENCE_FILE
    record = read_record(file, FORMAT_VERSION)
    content = record.get("content")
    if not content or hash_json(content) != record.get("id"):
        raise InputError(f"{file} has changed since it was saved. Run calibrate again.")
    source = load_source(record["source"])
    if source.id != content["source_id"]:
        raise InputError(
            f"{record['source']} has changed since the threshold in {file} was fitted. "
            "Run calibrate again."
        )
    return replace(
        source,
        id=record["id"],
        threshold=Threshold(**content["threshold"]),
        training=record["training"],
    )
