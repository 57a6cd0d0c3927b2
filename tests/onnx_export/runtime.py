"""Running an export with only the `tokenizers` and `onnxruntime` libraries."""

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


def run_export(directory, texts, padding_side="right"):
    """Return the `logits` and `probabilities` of the export in `directory`."""
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    tokenizer.enable_padding(**tokenizer.padding | {"direction": padding_side})
    encodings = tokenizer.encode_batch(list(texts))
    inputs = {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
    }
    session = onnxruntime.InferenceSession(directory / "model.onnx")
    return session.run(["logits", "probabilities"], inputs)
