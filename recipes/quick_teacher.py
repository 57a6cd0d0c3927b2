"""A teacher's network in ONNX Runtime int8, which labels about twice as many texts on a CPU."""

import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from onnxruntime import InferenceSession, SessionOptions
from onnxruntime.quantization import quantize_dynamic
from transformers import AutoModelForSequenceClassification

import senti_ray

BATCH_ROWS = 32


class OnnxEngine:
    def __init__(self, directory):
        module = AutoModelForSequenceClassification.from_pretrained(
            directory, dtype="float32", attn_implementation="eager"
        )
        example, axes = torch.ones(2, 9, dtype=torch.int64), {"ids": {0: "texts", 1: "tokens"}}
        options = SessionOptions()
        options.intra_op_num_threads = 1  # `score` has a thread for each core
        with (
            tempfile.TemporaryDirectory() as temporary_directory,
            warnings.catch_warnings(action="ignore"),
        ):
            full, small = (
                Path(temporary_directory, "fp32.onnx"),
                Path(temporary_directory, "int8.onnx"),
            )
            torch.onnx.export(
                module.eval(), example, full, input_names=["ids"], dynamic_axes=axes, dynamo=False
            )
            # Without VNNI, full-range weights overflow.
            quantize_dynamic(full, small, ["MatMul"], per_channel=True, reduce_range=True)
            self._session = InferenceSession(small, options)
        self._labels = module.config.num_labels

    def logits(self, ids, offsets):
        """A batch has texts of one length, so nothing is padded."""
        lengths, logits = np.diff(offsets), np.empty((len(offsets) - 1, self._labels))
        for length in np.unique(lengths):
            same_length_rows = np.flatnonzero(lengths == length)
            for rows in np.array_split(same_length_rows, len(same_length_rows) // BATCH_ROWS + 1):
                batch = ids[offsets[rows, None] + np.arange(length)].astype(np.int64)
                logits[rows] = self._session.run(None, {"ids": batch})[0]
        return logits


def load_onnx_teacher(directory):
    return replace(senti_ray.load(directory), engine_override=OnnxEngine(directory))
