"""Loading and validating the files of a Hugging Face classifier. None of its own code is run."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from senti_ray.errors import InputError
from senti_ray.storage.versioned_json import hash_json

NAME_PREFIX = "hf:"
CONFIG_FILE = "config.json"
MAX_MESSAGE_LENGTH = 300
# A tokenizer that transformers builds without its files has at most this many ordinary tokens.
PLACEHOLDER_TOKEN_COUNT = 2


@dataclass(frozen=True)
class Checkpoint:
    """A commit of a repository on the Hub, or a directory that `save_pretrained` wrote."""

    source: str  # the repository's name, or an absolute path
    revision: str | None  # the commit, for a repository
    id: str  # a hash of the commit, or of the directory's files

    def load_config(self) -> Any:
        """Return the config. Raise InputError unless it is a single-label text classifier's."""
        config = self._load("AutoConfig")
        architectures = config.architectures or ["model with no `architectures`"]
        if not any(name.endswith("ForSequenceClassification") for name in architectures):
            raise InputError(f"{self.source} is a {architectures[0]}, and not a text classifier.")
        is_single_label = config.problem_type not in ("regression", "multi_label_classification")
        if config.num_labels < 2 or not is_single_label:
            raise InputError(f"{self.source} does not choose one label from several.")
        return config

    def load_tokenizer(self) -> Any:
        """Return the tokenizer, set to encode a special token in a text as ordinary characters.

        Raise InputError if its files are missing, or if the tokenizers library cannot run it.
        """
        tokenizer = self._load("AutoTokenizer", split_special_tokens=True)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"{self.source} has no tokenizer that the tokenizers library runs.")
        backend = tokenizer.backend_tokenizer
        added_tokens = backend.get_added_tokens_decoder().values()
        special_tokens = {token.content for token in added_tokens if token.special}
        if len(backend.get_vocab().keys() - special_tokens) <= PLACEHOLDER_TOKEN_COUNT:
            raise InputError(
                f"{self.source} has no tokenizer files. Save the tokenizer in the same directory, "
                "with tokenizer.save_pretrained."
            )
        _split_special_tokens_in_vocabulary(backend, special_tokens)
        return tokenizer

    def load_module(self) -> Any:
        """Return the PyTorch module in float32. Raise InputError if any weights are missing."""
        module, loading_info = self._load(
            "AutoModelForSequenceClassification", dtype="float32", output_loading_info=True
        )
        if missing_keys := sorted(loading_info["missing_keys"]):
            raise InputError(
                f"{self.source} has no weights for {len(missing_keys)} parameter(s), such as "
                f"{missing_keys[0]}, so its predictions would be random."
            )
        return module.eval()

    def _load(self, auto_class: str, **options: Any) -> Any:
        import transformers

        transformers.logging.disable_progress_bar()
        with convert_errors(self.source):
            return getattr(transformers, auto_class).from_pretrained(
                self.source, revision=self.revision, trust_remote_code=False, **options
            )


def resolve_checkpoint(name: str) -> Checkpoint:
    """Pin `hf:ORG/NAME`, `hf:ORG/NAME@REVISION` or a directory to its current content.

    Raise InputError if it cannot be read, if it needs custom code, or if the extra is missing.
    """
    if not find_spec("transformers"):
        raise InputError("A Hugging Face model needs an extra: pip install 'senti-ray[hf]'.")
    source = name.removeprefix(NAME_PREFIX)
    if (directory := Path(source).resolve()).is_dir():
        config_path = directory / CONFIG_FILE
        checkpoint = Checkpoint(str(directory), None, hash_json(_hash_files(directory)))
    else:
        from huggingface_hub import hf_hub_download

        source, _, revision = source.partition("@")
        with convert_errors(source):
            config_path = Path(hf_hub_download(source, CONFIG_FILE, revision=revision or None))
        commit = config_path.parent.name  # the cache has one directory for each commit
        checkpoint = Checkpoint(source, commit, hash_json({source: commit}))
    with convert_errors(source):
        if "auto_map" in json.loads(config_path.read_bytes()):
            raise InputError(f"{source} needs its own code to be run, which senti-ray never does.")
    return checkpoint


@contextmanager
def convert_errors(source: str) -> Iterator[None]:
    """Convert any exception in the block to an InputError that names the model `source`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # from the Hub's client, a file parser or the model's code
        cause = " ".join(str(error).split())[:MAX_MESSAGE_LENGTH]
        raise InputError(f"The Hugging Face model {source} cannot be loaded: {cause}") from error


def _split_special_tokens_in_vocabulary(backend: Any, special_tokens: set[str]) -> None:
    """Split each special token after its first character, before the vocabulary is searched.

    A Unigram or word-level vocabulary lists its special tokens, and so matches them in a text
    despite `split_special_tokens`. BPE has no merges that produce them.
    """
    from tokenizers import Regex, models, pre_tokenizers

    patterns = [
        f"{re.escape(token[0])}(?={re.escape(token[1:])})"
        for token in sorted(special_tokens)
        if len(token) > 1
    ]
    if patterns and isinstance(backend.model, models.Unigram | models.WordLevel):
        steps = [backend.pre_tokenizer] if backend.pre_tokenizer else []
        steps.append(pre_tokenizers.Split(Regex("|".join(patterns)), "isolated"))
        backend.pre_tokenizer = pre_tokenizers.Sequence(steps)


def _hash_files(directory: Path) -> dict[str, str]:
    digests = {}
    for path in filter(Path.is_file, directory.glob("[!.]*")):
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests
