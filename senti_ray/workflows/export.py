"""`senti-ray export`: write a model as the files that Hugging Face's runtimes load."""

import json
from importlib.util import find_spec
from typing import Any

from senti_ray.errors import InputError, Message
from senti_ray.model.loading import resolve_predictor
from senti_ray.model.predictor import Predictor
from senti_ray.model.trained import Model
from senti_ray.onnx_export import tokenizer
from senti_ray.progress import SILENT, Progress
from senti_ray.storage.location import Location, PathLike

CONFIG_FILE = "config.json"
CONFIG_KEY = "senti_ray"
# Optimum looks for the graph at the top level, and Transformers.js in onnx/.
GRAPH_FILES = "model.onnx", "onnx/model.onnx"
MAX_WEIGHT_BYTES = 2_000_000_000  # a Protocol Buffers message is limited to 2 GiB


def export(
    model: Predictor | PathLike, output: PathLike, *, progress: Progress = SILENT
) -> dict[str, Any]:
    """Write a model as an ONNX graph, a tokenizer.json and a config.json.

    Args:
        model: A loaded model, or any name that `load` accepts except a Hugging Face classifier.
        output: A directory or an object store URI. An earlier export in it is replaced.
        progress: Receives status messages.

    Returns:
        `model_id`, `labels`, `output`, and the names of the `files` that were written.

    Raises:
        InputError: The model cannot be exported, `output` has files of another program under the
            same names, or the extra `onnx` is not installed.
    """
    if not find_spec("onnx"):
        raise InputError("Exporting needs an extra: pip install 'senti-ray[onnx]'.")
    model = resolve_predictor(model, progress=progress)
    if not isinstance(model, Model):
        raise InputError("A Hugging Face model cannot be exported. Distill it.")
    files = _build_files(model)

    directory = Location.from_uri(output)
    _validate_output(directory, list(files))
    # The graphs are deleted first and written last, so a graph never has another's tokenizer.
    for name in GRAPH_FILES:
        if (directory / name).exists():
            (directory / name).delete()
    for name, content in files.items():
        (directory / name).parent.create_directory()
        (directory / name).write(content)
    return {
        "model_id": model.id,
        "labels": list(model.labels),
        "output": str(directory),
        "files": list(files),
    }


def _build_files(model: Model) -> dict[str, bytes]:
    """Return the content of each file by its name, in the order to write them."""
    from senti_ray.onnx_export.graph import build_onnx_model  # imports the extra

    arrays = [*model.weights.values(), *([model.ngrams.weights] if model.ngrams else [])]
    if (byte_count := sum(array.nbytes for array in arrays)) > MAX_WEIGHT_BYTES:
        raise InputError(
            f"An ONNX file holds at most {MAX_WEIGHT_BYTES:,} bytes of weights; "
            f"this model has {byte_count:,}."
        )
    documents = {
        CONFIG_FILE: _build_config(model),
        "tokenizer.json": tokenizer.build_tokenizer_json(model.tokenizer),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "pad_token": tokenizer.PADDING_TOKEN,
            "unk_token": tokenizer.UNKNOWN_TOKEN,
            "split_special_tokens": True,
        },
    }
    files = {
        name: json.dumps(document, ensure_ascii=False, indent=1).encode()
        for name, document in documents.items()
    }
    return files | dict.fromkeys(GRAPH_FILES, build_onnx_model(model).SerializeToString())


def _build_config(model: Model) -> dict[str, Any]:
    label_names = [str(label) for label in model.labels]
    threshold = model.threshold and {
        "label": label_names[model.threshold.label],
        "probability": model.threshold.probability,
    }
    return {
        # Runtimes select a wrapper by these two keys, and BERT's has the same inputs and output.
        "model_type": "bert",
        "architectures": ["BertForSequenceClassification"],
        "problem_type": "single_label_classification",
        "id2label": dict(enumerate(label_names)),
        "label2id": {name: index for index, name in enumerate(label_names)},
        "pad_token_id": tokenizer.get_padding_id(model.tokenizer),
        CONFIG_KEY: {
            "model_id": model.id,
            "languages": model.languages,
            "text_columns": model.text_columns,
            "threshold": threshold,
        },
    }


def _validate_output(directory: Location, file_names: list[str]) -> None:
    """Raise InputError if writing `file_names` would replace a file that no export wrote."""
    if directory.exists() and not directory.is_directory():
        raise InputError(Message("{output} must be a directory, but {} is a file.", directory))
    existing_names = [name for name in file_names if (directory / name).exists()]
    if existing_names and not _is_export(directory):
        raise InputError(
            Message(
                "{} already has a {} that senti-ray did not export. Choose another {output}.",
                directory,
                existing_names[0],
            )
        )


def _is_export(directory: Location) -> bool:
    if not (directory / CONFIG_FILE).info().is_file:
        return False
    try:
        config = json.loads((directory / CONFIG_FILE).read())
    except ValueError:
        return False
    return isinstance(config, dict) and CONFIG_KEY in config
