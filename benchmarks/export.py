"""How often an export gives the label that senti-ray gives."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

import senti_ray
from benchmarks.corpora import read_texts
from benchmarks.measurement import print_result

BATCH_SIZE = 16


def predict_with_export(tokenizer, session, texts):
    """Return the export's logits and probabilities for `texts`."""
    batches = []
    for start in range(0, len(texts), BATCH_SIZE):
        encodings = tokenizer.encode_batch_fast(texts[start : start + BATCH_SIZE])
        inputs = {
            "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
            "attention_mask": np.array([item.attention_mask for item in encodings], np.int64),
        }
        batches.append(session.run(["logits", "probabilities"], inputs))
    return np.concatenate(batches, axis=1)


def measure_export_agreement(model: str, reviews: list[Path], rows: int = 2000):
    """Compare the labels for a sample of `rows` from each file, where senti-ray gives one."""
    predictor = senti_ray.load(model)
    with tempfile.TemporaryDirectory() as directory:
        senti_ray.export(predictor, directory)
        tokenizer = Tokenizer.from_file(f"{directory}/tokenizer.json")
        session = onnxruntime.InferenceSession(f"{directory}/model.onnx")
    all_matches = []
    for path in reviews:
        column = read_texts(path)["text"].drop_null()
        sample = column.take(np.random.default_rng(0).permutation(len(column))[:rows])
        texts = sorted(sample.to_pylist(), key=len)
        scores = predictor.scores(texts)
        is_scored = scores.faults == 0
        logits, probabilities = predict_with_export(tokenizer, session, texts)
        matches = (logits.argmax(axis=1) == scores.predicted)[is_scored]
        differences = np.abs(probabilities - scores.probabilities)[is_scored].max(axis=1)
        all_matches.extend(matches)
        print_result(
            path.stem,
            reviews=len(matches),
            unscored_reviews=np.sum(~is_scored),
            agreement=matches.mean(),
            mean_probability_difference=differences.mean(),
        )
    print_result("all", reviews=len(all_matches), agreement=np.mean(all_matches))
