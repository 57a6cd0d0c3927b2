"""Saving and loading a model directory. docs/formats.md describes the format."""

import hashlib
from dataclasses import asdict, replace

import safetensors.numpy

from senti_ray.engines.factory import EngineName, select_cpu_engine
from senti_ray.errors import InputError
from senti_ray.model import trained_texts
from senti_ray.model.base_directory import BASE_PATH, LANGUAGE_TABLE_FILE, load_language_table
from senti_ray.model.predictor import Predictor
from senti_ray.model.threshold import Threshold
from senti_ray.model.trained import Model
from senti_ray.settings.schema import NetworkSettings
from senti_ray.storage.location import Location, PathLike
from senti_ray.storage.versioned_json import hash_json, read_record, write_record
from senti_ray.text.files import TOKENIZER_FILES, tokenizer_from_files, tokenizer_to_files
from senti_ray.text.language_detector import LanguageTable
from senti_ray.text.ngrams import NgramTerm

FORMAT_VERSION, FORMAT_VERSION_WITHOUT_LANGUAGES = 3, 2
DESCRIPTION, WEIGHTS, NGRAMS = "model.json", "weights.safetensors", "ngrams.safetensors"
DIRECTORY_IN_RUN = "model"
BASE = "base"
BASE_DIRECTORY = Location.from_uri(BASE_PATH)
BASE_ID_WITHOUT_LANGUAGES = "6ec3ae8daf892c25"  # the same weights, in format 2


def save(directory: Location, model: Model) -> None:
    """Write `model` to `directory` atomically, with the id of its content.

    The files have temporary names until `model.json` is written, so the directory always holds
    either the previous model or the new one.
    """
    files = {WEIGHTS: safetensors.numpy.save(model.weights), **tokenizer_to_files(model.tokenizer)}
    if model.ngrams:
        files[NGRAMS] = model.ngrams.to_bytes()
    if model.languages is not None:
        files[LANGUAGE_TABLE_FILE] = (model.language_table or load_language_table()).to_bytes()
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    content = {
        "labels": list(model.labels),
        "network": model.network.model_dump(),
        "temperature": model.temperature,
        "text_columns": list(model.text_columns),
        "files": digests,
    }
    if model.threshold:
        content["threshold"] = asdict(model.threshold)
    format_version = FORMAT_VERSION_WITHOUT_LANGUAGES
    if model.languages is not None:
        content["languages"], format_version = list(model.languages), FORMAT_VERSION
    directory.create_directory()
    staged = {name: _get_staged_file(directory, name, digest) for name, digest in digests.items()}
    for name, data in files.items():
        staged[name].write(data)
    header = {"format_version": format_version, "id": hash_json(content)}
    write_record(
        directory / DESCRIPTION, {**header, "content": content, "training": model.training}
    )
    for name, file in staged.items():
        directory.filesystem.move(file.path, (directory / name).path)


def save_copy(directory: Location, model: Model) -> Model:
    """Save a loaded model whose fields were replaced, and return it as loaded from `directory`.

    The copy has the id of its own content, and keeps the hashes of the training texts.
    """
    save(directory, model)
    source = model.folder / trained_texts.FILE if model.folder else None
    if source and source.exists():
        (directory / trained_texts.FILE).write(source.read())
    return load(directory)


def _get_staged_file(directory: Location, name: str, digest: str) -> Location:
    return directory / f"{digest[:16]}-{name}"


def load(path: PathLike | Location, engine: EngineName | None = None) -> Model:
    """Load a model directory, or a run directory's model. Raise `InputError` if it is corrupt."""
    directory = find(resolve_location(path))
    description = read_record(directory / DESCRIPTION, FORMAT_VERSION)
    content = description.get("content")
    if not content or hash_json(content) != description.get("id"):
        raise _build_corruption_error(directory, f"{DESCRIPTION} has changed since it was saved")
    files = _read_verified_files(directory, content["files"])
    network = NetworkSettings(**content["network"])
    has_languages = "languages" in content
    return Model(
        id=description["id"],
        labels=content["labels"],
        network=network,
        temperature=content["temperature"],
        text_columns=tuple(content["text_columns"]),
        tokenizer=tokenizer_from_files(files),
        weights=safetensors.numpy.load(files[WEIGHTS]),
        ngrams=NgramTerm.from_bytes(files[NGRAMS]) if NGRAMS in files else None,
        threshold=Threshold(**content["threshold"]) if "threshold" in content else None,
        languages=tuple(content["languages"]) if has_languages else None,
        language_table=LanguageTable.from_bytes(files[LANGUAGE_TABLE_FILE])
        if has_languages
        else None,
        engine=engine or select_cpu_engine(network),
        training=description.get("training", {}),
        folder=directory,
    )


def restore_base[Loaded: Predictor](model: Loaded, run_model_id: str | None) -> Loaded:
    """Return the `base` with which a run began, if `model` is `base` and only gained languages."""
    is_base = isinstance(model, Model) and model.folder == BASE_DIRECTORY
    if is_base and run_model_id == BASE_ID_WITHOUT_LANGUAGES:
        return replace(model, id=BASE_ID_WITHOUT_LANGUAGES, languages=None)
    return model


def _read_verified_files(directory: Location, digests: dict[str, str]) -> dict[str, bytes]:
    files = {}
    for name in filter(digests.get, (WEIGHTS, NGRAMS, LANGUAGE_TABLE_FILE, *TOKENIZER_FILES)):
        candidates = _get_staged_file(directory, name, digests[name]), directory / name
        if not (
            file := next((location for location in candidates if location.info().is_file), None)
        ):
            raise _build_corruption_error(directory, f"{name} is missing")
        files[name] = file.read()
        if hashlib.sha256(files[name]).hexdigest() != digests[name]:
            raise _build_corruption_error(
                directory, f"{name} is truncated or has changed since it was saved"
            )
    return files


def copy(model: Model, target: Location) -> None:
    """Copy the files of `model` unchanged. `save` could give an older format a new id."""
    source = model.folder
    description = read_record(source / DESCRIPTION, FORMAT_VERSION) if source else {}
    if not source or description.get("id") != model.id:
        raise InputError(f"Model {model.id} is not in the folder that it was loaded from.")
    files = _read_verified_files(source, description["content"]["files"])
    if (source / trained_texts.FILE).exists():
        files[trained_texts.FILE] = (source / trained_texts.FILE).read()
    target.create_directory()
    for name, data in files.items():
        (target / name).write(data)
    write_record(target / DESCRIPTION, description)


def resolve_location(path: PathLike | Location) -> Location:
    """Resolve `base` to the packaged model, unless a directory of that name holds a model."""
    location = Location.from_uri(path)
    return BASE_DIRECTORY if path == BASE and not _find_model_directory(location) else location


def _find_model_directory(location: Location) -> Location | None:
    return next(
        (f for f in (location, location / DIRECTORY_IN_RUN) if (f / DESCRIPTION).exists()), None
    )


def find(location: Location) -> Location:
    if directory := _find_model_directory(location):
        return directory
    if not location.exists():
        raise InputError(f"The model {location} does not exist.")
    raise InputError(
        f"{location} holds no {DESCRIPTION} and no {DIRECTORY_IN_RUN}/{DESCRIPTION}. Name a model "
        "folder, or a run that has finished training."
    )


def _build_corruption_error(directory: Location, cause: str) -> InputError:
    return InputError(f"The model folder {directory} is damaged: {cause}. Copy it again.")
