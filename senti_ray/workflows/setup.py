"""What `train`, `tune` and `distill` all do before the first epoch, and after the last."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from senti_ray.errors import Message
from senti_ray.execution.cluster import Cluster, check_output_is_persistent
from senti_ray.execution.executor import Mapper
from senti_ray.integrations import registry
from senti_ray.model.persistence import BASE
from senti_ray.model.trained import Model
from senti_ray.progress import Progress
from senti_ray.readers.source import Source
from senti_ray.settings.schema import SCRATCH, Settings
from senti_ray.training.data import TrainingData
from senti_ray.training.export import export_model
from senti_ray.training.inputs import TrainingInput, resolve_vector_settings
from senti_ray.training.prepared import Role, Split
from senti_ray.training.preparing import prepare
from senti_ray.training.run_directory import RunDirectory
from senti_ray.training.threshold import check_threshold_rows
from senti_ray.training.warm_start import (
    Sources,
    apply_initial_model,
    load_initial_model,
    select_initial_model,
)
from senti_ray.workflows.notes import report_source_notes

FITTING = "Word vectors and n-grams"


def resolve_settings(
    settings: Settings,
    run: RunDirectory,
    sources: Sources,
    mlflow: str | None,
) -> tuple[Settings, Model | None]:
    """Return the settings with every `auto` resolved, and the initial model, if any.

    A resumed run keeps the initial model that it began with.
    """
    name, model_id, start = settings.training.start, None, None
    if stored_identity := run.identity():
        stored_name, stored_id = stored_identity.get("--from", [SCRATCH, None])
        if name == "auto" or registry.can_resolve_to(name, stored_name):
            name = stored_name
        if name == stored_name:  # `name` may carry credentials, which the stored name lacks
            model_id = stored_id
    if name == "auto":
        name, start = BASE, select_initial_model(settings, sources)
    elif name != SCRATCH:
        name, start = load_initial_model(name, model_id, mlflow)
    return resolve_vector_settings(apply_initial_model(name, start, settings, sources)), start


def compute_run_identity(
    inputs: TrainingInput, settings: Settings, start: Model | None
) -> dict[str, Any]:
    """Return the inputs and settings that must be equal for a run to resume."""
    start_identity = {"--from": [settings.training.start, start.id]} if start else {}
    return inputs.identity(settings) | start_identity


def check_run_directory(run: RunDirectory, identity: dict[str, Any]) -> None:
    check_output_is_persistent(run.location)
    run.check(identity)


@dataclass(frozen=True)
class RunContext:
    """The inputs of one run. The constructor validates them, and writes nothing."""

    run: RunDirectory
    inputs: TrainingInput
    settings: Settings
    start: Model | None
    identity: dict[str, Any]
    progress: Progress
    text_columns: tuple[str, ...] = ()  # for the model to remember, if not those that it reads
    against_teacher: Callable[[Model], dict[str, Any]] | None = None  # measures a student

    def __post_init__(self) -> None:
        self.inputs.check_use(self.settings)
        check_run_directory(self.run, self.identity)

    @cached_property
    def sources(self) -> dict[Role, Source]:
        report_source_notes(list(self.inputs.sources.values()), self.progress)
        return self.inputs.sources

    def begin(self, cluster: Cluster | None, data: TrainingData) -> Split:
        """Initialize the run directory, tokenize the corpus and fit what the first epoch needs."""
        if cluster:
            cluster.require_shared(self.run.location, self.inputs.samples)
        self.run.begin(self.identity, self.settings)
        with self.run.rollback_on_input_error():
            self.prepare(cluster, data)
            split = data.prepared.split(data.settings.training)
            check_threshold_rows(data.settings.threshold, data.prepared.summary()["labels"], split)
            self._report_split(split)
            self.fit_missing(cluster, data)
        return split

    def prepare(self, cluster: Cluster | None, data: TrainingData) -> None:
        prepare(self.inputs, self.sources, data, Mapper(cluster).map, self.progress)

    def _report_split(self, split: Split) -> None:
        note, training_count, validation_count = (
            self.progress.note,
            len(split.training),
            len(split.validation),
        )
        note(f"{training_count:,} rows for training, and {validation_count:,} for validation.")
        if (start := self.settings.training.start) != SCRATCH:
            note(f"Starting from {start}.")
        if split.repeats:
            note(f"Set aside: {split.repeats:,} held-out rows whose text is in training.")
        if split.spared:
            note(
                Message(
                    "Set aside: {:,} rows of the input whose text is in {validation}.", split.spared
                )
            )

    def fit_missing(self, cluster: Cluster | None, data: TrainingData) -> None:
        jobs = list(data.missing().values())
        if jobs:
            self.progress.advance(FITTING, 0, len(jobs))
        for done, note in enumerate(Mapper(cluster).call(jobs), 1):
            if note:
                self.progress.note(note)
            self.progress.advance(FITTING, done, len(jobs))

    def finish(self, data: TrainingData, trained: RunDirectory) -> None:
        """Export the run's model from the checkpoint of `trained`: the run itself, or a trial."""
        from senti_ray.training.checkpoint import read_best  # imports PyTorch

        history, weights = read_best(trained.checkpoint)
        text_columns = self.text_columns or next(iter(self.sources.values())).columns.text
        export_model(
            self.run, history, weights, data, text_columns, self.against_teacher, self.inputs.names
        )
