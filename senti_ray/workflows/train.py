"""The workflow `train`: from input files to a model directory."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from senti_ray.engines.factory import get_engine_notes
from senti_ray.execution.cluster import Device, check_request, connect, has_named_cluster
from senti_ray.execution.gpus import count_usable_gpus
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.listing import Inputs
from senti_ray.schema.options import InputOptions, LabelRules
from senti_ray.settings.loading import load_settings
from senti_ray.settings.schema import Settings
from senti_ray.storage.location import Location, PathLike
from senti_ray.training.data import TrainingData
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.plan import batch_size
from senti_ray.training.prepared import Split
from senti_ray.training.run_directory import RunDirectory
from senti_ray.training.tracking import TrackedRun, Tracker, open_tracker
from senti_ray.workflows.setup import RunContext, compute_run_identity, resolve_settings

TOKENS_PER_WORKER = 4000  # of a step; with fewer, exchanging gradients takes what a worker saves
UNITS = 64  # of the network that this holds for; a narrower one has less work in each token
WATCH_SECONDS = 0.5
SMALL_BYTES = 4 << 20  # of input; one core trains on this in less time than Ray takes to start
LOCAL_BYTES = 64 << 20  # of input, that threads prepare as quickly as Ray would


def train(
    inputs: Inputs,
    output: PathLike,
    *,
    from_model: PathLike | None = None,
    validation: Inputs | None = None,
    unlabelled: Inputs | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_map: LabelRules | None = None,
    group_column: str | None = None,
    encoding: str | None = None,
    max_bad_files: int = 0,
    mlflow: str | None = None,
    workers: int | None = None,
    device: Device = "auto",
    address: str | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Train a model into `output`/model, or resume the same run if it was interrupted.

    Args:
        inputs: Labelled reviews: paths, URIs, tables or a Ray Dataset.
        output: The run directory.
        from_model: The model to start from, or "scratch".
        validation: Labelled reviews that select the best epoch. Default: a part of `inputs`.
        unlabelled: Reviews for the word vectors and for self-training.
        preset: A preset's name. `config`, a YAML file, overrides it, and `settings` both.
        text_column, label_column, label_map, group_column, encoding, max_bad_files: How to read
            the inputs; see docs/input.md.
        mlflow: The URI of an MLflow server to log to.
        workers, device, address: The number of workers, their device, and the Ray cluster.
        progress: Receives notes and progress.

    Returns:
        The content of `metrics.json`, with the model's location and id.

    Raises:
        InputError: The inputs or settings are invalid, or `output` holds a different run.
        RetryableError: A worker or the storage failed. The same call resumes the run.
    """
    check_request(workers, device)
    resolved_settings = load_settings(preset, config, settings, from_model)
    options = InputOptions.from_training_arguments(
        text_column, label_column, label_map, group_column, encoding, max_bad_files
    )
    run = RunDirectory(Location.from_uri(output))
    files = TrainingInput.of(
        {"training": inputs, "validation": validation, "unlabelled": unlabelled},
        options,
        run.location,
    )
    resolved_settings, start = resolve_settings(
        resolved_settings, run, lambda: files.sources, mlflow
    )
    setup = RunContext(
        run,
        files,
        resolved_settings,
        start,
        compute_run_identity(files, resolved_settings, start),
        progress,
    )
    with open_tracker(mlflow, run, setup.identity, progress) as tracker:
        if not run.is_finished():
            fit(setup, tracker, workers, device, address)
        return finalize_run(run, resolved_settings, tracker)


def fit(
    setup: RunContext, tracker: Tracker, workers: int | None, device: Device, address: str | None
) -> None:
    """Prepare the corpus, train and save the model, resuming from the run's current state."""
    run, progress = setup.run, setup.progress
    data = TrainingData(run.prepared, setup.settings, setup.start)
    size = sum(shard.size for source in setup.sources.values() for shard in source.shards)
    for note in get_engine_notes(setup.settings.network):
        progress.note(note)

    is_local = workers is None and not has_named_cluster(address) and size <= LOCAL_BYTES
    can_skip_ray = is_local and (device != "cuda" or count_usable_gpus() > 0)
    split = setup.begin(None, data) if can_skip_ray else None
    if split and device == "cuda":
        progress.note("Training on 1 GPU.")
        _train_in_process(setup, data, tracker, "cuda")
    elif split and (size <= SMALL_BYTES or _count_useful_workers(split, setup.settings) == 1):
        _train_in_process(setup, data, tracker, "cpu")
    else:
        with connect(address, progress=progress) as cluster:
            gpu = cluster.trains_on_gpus(device, workers or 1)
            split = split or setup.begin(cluster, data)
            from senti_ray.execution.trainer import fit_on_workers  # imports PyTorch

            resource = "GPU" if gpu else "CPU"
            total_count = max(1, cluster.get_total_resources(resource))
            workers = workers or min(total_count, _count_useful_workers(split, setup.settings))
            progress.note(f"Training with {workers} {resource} worker(s).")
            with _relay_status(setup, tracker):
                fit_on_workers(run, data, workers, gpu, cluster.embedded, progress)
    setup.finish(data, run)


def _train_in_process(
    setup: RunContext, data: TrainingData, tracker: Tracker, device: Device
) -> None:
    import torch

    from senti_ray.training.checkpoint import train_with_checkpoints

    with _relay_status(setup, tracker):
        list(train_with_checkpoints(data, setup.run, torch.device(device)))


def finalize_run(run: RunDirectory, settings: Settings, tracker: Tracker) -> dict[str, Any]:
    """Delete the tokenized corpus of the finished `run`, and log and return its result."""
    run.prepared.delete_shards()
    result = run.result()
    tracker.log(TrackedRun.from_run(run, settings, []).with_result(result))
    return result


def _count_useful_workers(split: Split, settings: Settings) -> int:
    rows = batch_size(settings.training, len(split.training))
    tokens = split.reviews.lengths[split.training].mean() * rows
    work = tokens * min(1, settings.network.hidden_size / UNITS) ** 2
    return max(1, int(work / TOKENS_PER_WORKER))


@contextmanager
def _relay_status(setup: RunContext, tracker: Tracker) -> Iterator[None]:
    """Relay the run's status while the block lasts."""
    run, progress = setup.run, setup.progress
    reported_epochs, stop = 0, threading.Event()
    tracker.log(TrackedRun.from_run(run, setup.settings, []))

    def relay() -> None:
        nonlocal reported_epochs
        history, step, steps = run.read_status()
        if history[reported_epochs:]:
            tracker.log(TrackedRun.from_run(run, setup.settings, history))
        for epoch in history[reported_epochs:]:
            progress.note(
                f"Epoch {epoch.epoch}: loss {epoch.loss:.4f}, "
                f"validation loss {epoch.validation['loss']:.4f}, "
                f"accuracy {epoch.validation['accuracy']:.2%} ({epoch.seconds:.0f} s)"
            )
            reported_epochs += 1
        if steps:
            progress.advance(f"Epoch {len(history) + 1}", step, steps)

    def watch() -> None:
        while not stop.wait(WATCH_SECONDS):
            relay()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
    relay()
