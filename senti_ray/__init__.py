"""Review sentiment at cluster scale, on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from senti_ray.errors import InputError, RetryableError

if TYPE_CHECKING:
    from senti_ray.model.loading import load
    from senti_ray.model.trained import Model
    from senti_ray.serving.server import serve
    from senti_ray.workflows.calibrate import calibrate
    from senti_ray.workflows.classifier import Classifier
    from senti_ray.workflows.distill import distill
    from senti_ray.workflows.evaluate import evaluate
    from senti_ray.workflows.export import export
    from senti_ray.workflows.inspect import inspect
    from senti_ray.workflows.register import register
    from senti_ray.workflows.score import score
    from senti_ray.workflows.summarize import summarize
    from senti_ray.workflows.train import train
    from senti_ray.workflows.tune import tune

__version__ = "0.1.0"
__all__ = [
    "Classifier",
    "InputError",
    "Model",
    "RetryableError",
    "calibrate",
    "distill",
    "evaluate",
    "export",
    "inspect",
    "load",
    "register",
    "score",
    "serve",
    "summarize",
    "train",
    "tune",
]

_MODULES_BY_NAME = {  # imported on first use, to keep the start-up of each command short
    "Classifier": "workflows.classifier",
    "Model": "model.trained",
    "calibrate": "workflows.calibrate",
    "distill": "workflows.distill",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "inspect": "workflows.inspect",
    "load": "model.loading",
    "register": "workflows.register",
    "score": "workflows.score",
    "serve": "serving.server",
    "summarize": "workflows.summarize",
    "train": "workflows.train",
    "tune": "workflows.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'senti_ray' has no attribute {name!r}")
    return getattr(import_module(f"senti_ray.{_MODULES_BY_NAME[name]}"), name)
