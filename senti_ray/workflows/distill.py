"""Distilling a teacher into a fast model, from unlabelled reviews."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from senti_ray.errors import InputError, Message
from senti_ray.execution.cluster import Device, check_request
from senti_ray.execution.executor import open_mapper
from senti_ray.model.loading import format_model_argument, resolve_predictor
from senti_ray.model.persistence import restore_base
from senti_ray.model.predictor import Predictor
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.listing import Inputs, has_inputs, list_inputs
from senti_ray.readers.shards import read_shards
from senti_ray.readers.source import Source, open_files
from senti_ray.schema.options import InputOptions, LabelRules, parse_names
from senti_ray.settings.loading import load_settings
from senti_ray.storage.display_names import format_inputs
from senti_ray.storage.location import Location, PathLike
from senti_ray.text.languages import format_language
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.prepared import Role
from senti_ray.training.run_directory import RunDirectory
from senti_ray.training.teacher_cache import TEXT, ShardSegmenter, TeacherCache
from senti_ray.training.tracking import open_tracker
from senti_ray.workflows.notes import report_source_notes
from senti_ray.workflows.score import score
from senti_ray.workflows.setup import (
    RunContext,
    check_run_directory,
    compute_run_identity,
    resolve_settings,
)
from senti_ray.workflows.train import finalize_run, fit

MIN_TEXT_COUNT = 200
MAX_LOCAL_SHARDS = 8  # segmenting holds the GIL, so more shards go to Ray and not to threads
MIN_TIMING_SECONDS = 1.0
# The teacher's texts are many and short, and its probabilities need little regularization.
STUDENT_DEFAULTS = {
    "ngrams.order": 0,
    "ngrams.baselines": False,
    "training.batch_size": 128,
    "training.learning_rate": 0.003,
    "training.word_dropout": 0.03,
    "training.dropout": 0.1,
    "training.learning_rate_decay": 0.8,
    "training.averaging": 0.998,
    "training.validation_share": 0.04,
}


def distill(
    teacher: Predictor | PathLike,
    inputs: Inputs,
    output: PathLike,
    *,
    labelled: Inputs | None = None,
    from_model: PathLike | None = None,
    budget: int = 200_000,
    teaching: PathLike | None = None,
    validation: Inputs | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_map: LabelRules | None = None,
    encoding: str | None = None,
    max_bad_files: int = 0,
    mlflow: str | None = None,
    workers: int | None = None,
    device: Device = "auto",
    address: str | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Label texts from `inputs` with `teacher`, and train a student on them. Rerun to resume.

    Args:
        teacher: A model, or its name or path. The student gets its labels.
        inputs: The unlabelled reviews. Those in a language that `teacher` rejects are skipped.
        output: The run directory.
        labelled: Reviews with true labels, which train beside the teacher's.
        budget: The maximum number of texts that `teacher` scores.
        teaching: A directory in which to keep those texts and scores, for other students.

    The other parameters are those of `train`.

    Returns:
        The result of `train`, with `teacher`: the student's agreement with it and relative speed.

    Raises:
        InputError: A parameter is invalid, there are too few reviews, or `output` has another run.
    """
    check_request(workers, device)
    if budget < MIN_TEXT_COUNT:
        raise InputError(Message("{budget} must be at least {}; got {}.", MIN_TEXT_COUNT, budget))
    run = RunDirectory(Location.from_uri(output))
    teacher_name = format_model_argument(teacher)
    run_teacher_id = run.identity().get("teacher")
    teacher = resolve_predictor(teacher, run_teacher_id, progress, mlflow)
    teacher = restore_base(teacher, run_teacher_id)

    options = InputOptions(
        parse_names(text_column), label_column, label_map, encoding, max_bad_files=max_bad_files
    )
    inputs_by_role: dict[Role, Inputs | None] = (
        {"training": labelled} if has_inputs(labelled) else {}
    )
    inputs_by_role["validation"] = validation
    labelled_input = TrainingInput.of(inputs_by_role, options, run.location, teacher.labels)
    input_names = {**labelled_input.names, "inputs": format_inputs(inputs)}
    labelled_input = replace(labelled_input, names=input_names)
    files = list_inputs(inputs, run.location)
    reviews = open_files(files, options)
    run_settings = load_settings(preset, config, settings, from_model, STUDENT_DEFAULTS)
    run_settings, start = resolve_settings(run_settings, run, lambda: {"taught": reviews}, mlflow)

    # The identity lists the reviews, because the teacher's scores are deleted at the end.
    teacher_identity: dict[str, Any] = {"teacher": teacher.id, "--budget": budget}
    file_versions = [list(file.version) for file in files]
    identity = compute_run_identity(labelled_input, run_settings, start) | teacher_identity
    identity["data"]["taught"] = file_versions
    check_run_directory(run, identity)

    with open_tracker(mlflow, run, identity, progress) as tracker:
        if not run.is_finished():
            labelled_input.check_labels()  # before the teacher runs, which may take hours
            run.begin(identity, run_settings)
            cache = TeacherCache(Location.from_uri(teaching) if teaching else run.teaching)
            text_columns = reviews.columns.text
            cache_identity = {"data": file_versions, "text_columns": list(text_columns)}
            with run.rollback_on_input_error():
                cache.initialize(teacher_identity | cache_identity)
                try:
                    _write_segments(cache, teacher, reviews, budget, address, progress)
                except InputError:
                    run.teaching.delete()
                    raise
            resources: Any = {"workers": workers, "device": device, "address": address}
            for texts in cache.segments, cache.held_out:
                scores = cache.get_scores_directory(texts)
                score(teacher, [texts], scores, text_column=TEXT, progress=progress, **resources)

            student_input = _add_teacher_scores(labelled_input, cache)
            compare = partial(_compare_with_teacher, teacher, teacher_name, cache)
            context = RunContext(
                run, student_input, run_settings, start, identity, progress, text_columns, compare
            )
            fit(context, tracker, **resources)
        run.teaching.delete()
        return finalize_run(run, run_settings, tracker)


def _write_segments(
    cache: TeacherCache,
    teacher: Predictor,
    reviews: Source,
    budget: int,
    address: str | None,
    progress: Progress,
) -> None:
    """Raise `InputError` if too few reviews are in a language that `teacher` supports."""
    report_source_notes([reviews], progress)
    skipped_counts = Counter[str]()
    if reviews.rows >= MIN_TEXT_COUNT:
        shards = cache.find_pending_shards(reviews.shards)
        segmenter = ShardSegmenter(cache, teacher, reviews.columns, reviews.rows, budget)
        needs_ray = len(shards) > MAX_LOCAL_SHARDS
        with open_mapper(shards, address, progress, needs_ray=needs_ray) as mapper:
            if mapper.cluster:
                mapper.cluster.require_shared(cache.directory, [reviews.files[0].location])
            for shard_count, counts in enumerate(mapper.map(segmenter, shards), 1):
                skipped_counts += counts
                progress.advance("Segmenting shards", shard_count, len(shards))

    note = ""
    if skipped_counts:
        languages = (f"{format_language(code)} {n:,}" for code, n in skipped_counts.most_common())
        note = f"Skipped, in a language that the teacher does not support: {', '.join(languages)}."
        progress.note(note)
    review_count = reviews.rows - skipped_counts.total()
    if review_count < MIN_TEXT_COUNT:
        cache.clear()
        message = f"distill needs {MIN_TEXT_COUNT} reviews or more, and has {review_count}. {note}"
        raise InputError(message.rstrip())


def _add_teacher_scores(labelled_input: TrainingInput, cache: TeacherCache) -> TrainingInput:
    scores = cache.get_scores_directory(cache.segments)
    files = labelled_input.files | {"taught": list_inputs([scores])}
    roles: tuple[Role, ...] = "training", "taught", "validation"
    return replace(labelled_input, files={role: files[role] for role in roles if role in files})


def _compare_with_teacher(
    teacher: Predictor, teacher_name: str, cache: TeacherCache, student: Predictor
) -> dict[str, Any]:
    """Measure agreement on the held-out reviews, and relative speed on one local core."""
    from senti_ray.training.checkpoint import limit_to_one_thread  # imports PyTorch

    files = list_inputs([cache.get_scores_directory(cache.held_out)])
    source = open_files(files, InputOptions(), keep=None)
    table = pa.concat_tables(rows for _, rows in read_shards(source.shards, source.columns.schema))
    result = {"id": teacher.id, "name": teacher_name, "rows": len(table)}
    if not len(table):  # possible only if the input repeats a few texts
        return result | {"agreement": None, "times_as_fast": None}
    teacher_labels = table["predicted_label"].to_pylist()
    label_pairs = zip(student.predict(table[TEXT]), teacher_labels, strict=True)
    agreement = sum(actual == expected for actual, expected in label_pairs) / len(table)
    with limit_to_one_thread():
        teacher_speed = _measure_bytes_per_second(teacher, table[TEXT])
        student_speed = _measure_bytes_per_second(student, table[TEXT])
    return result | {"agreement": agreement, "times_as_fast": student_speed / teacher_speed}


def _measure_bytes_per_second(model: Predictor, texts: pa.ChunkedArray) -> float:
    """Score a growing prefix of `texts` until it takes MIN_TIMING_SECONDS or is all of them."""
    model.predict(texts[:1])  # builds the engine
    row_count = 16
    while True:
        start_time = time.perf_counter()
        model.scores(texts[:row_count], threads=1)
        seconds = time.perf_counter() - start_time
        if seconds > MIN_TIMING_SECONDS or row_count >= len(texts):
            return texts[:row_count].nbytes / seconds
        row_count *= 4
