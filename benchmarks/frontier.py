"""The README's plot: accuracy on IMDB's test reviews against reviews a second on one core."""

import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from onnxruntime import InferenceSession, SessionOptions
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from scipy.special import softmax
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.measurement import pin_to_one_core, print_result, time_call
from benchmarks.peers import baselines as peers

TIMED_ROWS, TRANSFORMER_ROWS, TUNING_ROWS = 5000, 300, 8
PUBLISHED_ACCURACY = 92.82  # DistilBERT, tuned on IMDB (Sanh et al., 2019)


class Point(NamedTuple):
    name: str
    accuracy: float
    rate: float
    is_senti_ray: bool = False


def compute_accuracy(polarities, table):
    return 100 * np.mean((polarities > 0) == (table.label == "positive"))


def measure_point(name, score_polarity, test, is_senti_ray=False):
    accuracy_percent, texts = (
        compute_accuracy(score_polarity(test.text), test),
        test.text[:TIMED_ROWS],
    )
    return Point(
        name,
        accuracy_percent,
        len(texts) / min(time_call(score_polarity, texts) for _ in range(3)),
        is_senti_ray,
    )


def load_onnx_sessions(name, directory):
    """Yield a plain int8 session, and one with ONNX Runtime's own fusions for BERT."""
    module = AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager")
    example, axes = torch.ones(2, 9, dtype=torch.int64), {0: "reviews", 1: "tokens"}
    names, plain, fused = (
        ["input_ids", "attention_mask"],
        directory / "plain.onnx",
        directory / "fused.onnx",
    )
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            (example, example),
            plain,
            input_names=names,
            dynamic_axes=dict.fromkeys(names, axes),
            dynamo=False,
        )
    optimize_model(str(plain), "bert", 12, 768).save_model_to_file(str(fused))
    options = SessionOptions()
    options.intra_op_num_threads = 1
    for file in plain, fused:
        quantize_dynamic(
            file, small := directory / "int8.onnx", extra_options={"DefaultTensorType": 1}
        )
        yield InferenceSession(small, options)


def compute_logits(session, batches):
    return np.concatenate([session.run(None, batch)[0] for batch in batches])


def measure_transformer(title, name, sample):
    """A review at a time, which is fastest on one core, since nothing is padded."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    options = {"truncation": True, "return_tensors": "np", "return_token_type_ids": False}
    batches = [dict(tokenizer([text], **options)) for text in sample.text]
    with tempfile.TemporaryDirectory() as directory:
        choices = load_onnx_sessions(name, Path(directory))
        session = min(choices, key=lambda s: time_call(compute_logits, s, batches[:TUNING_ROWS]))
    results = []
    seconds = time_call(lambda: results.append(compute_logits(session, batches)))
    polarities = softmax(results[0], axis=1) @ peers.get_label_polarities(results[0].shape[1])
    return Point(title, compute_accuracy(polarities, sample), len(sample) / seconds)


def measure_points(data, models):
    train, test = (
        pd.read_parquet(data / f"imdb/{name}.parquet").sample(frac=1, random_state=0)
        for name in ("train", "test")
    )
    for model in models:
        yield measure_point(
            Path(model).name, peers.load_polarity_scorer(model), test, is_senti_ray=True
        )
    yield measure_point("TF-IDF", peers.fit_tfidf(train).decision_function, test)
    if find_spec("fasttext"):
        yield measure_point("fastText", peers.fit_fasttext(train, epoch=25), test)
    yield measure_point("VADER", peers.load_vader(), test[:1000])
    yield (
        small := measure_transformer("DistilBERT, SST-2", peers.DISTILBERT, test[:TRANSFORMER_ROWS])
    )
    yield Point("DistilBERT, IMDB (published)", PUBLISHED_ACCURACY, small.rate)
    yield measure_transformer("nlptown BERT", peers.NLPTOWN, test[:TRANSFORMER_ROWS])


def draw_points(results, path):
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    for point in results:
        colour = "#1a62c4" if point.is_senti_ray else "#555555"
        name = f"senti-ray {point.name}" if point.is_senti_ray else point.name
        axes.plot(point.rate, point.accuracy, "o", color=colour)
        offset = {"xytext": (7, -3), "textcoords": "offset points"}
        axes.annotate(name, (point.rate, point.accuracy), color=colour, fontsize=9, **offset)
    axes.set(xscale="log", xlim=(3, 1e6), ylabel="Accuracy on IMDB's test reviews, %")
    axes.set_xlabel("Reviews a second, on one core")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})


def plot_frontier(data: Path, plot: Path, models: list[str]):
    """Measure MODELS and the peers, and draw PLOT, an SVG file.

    Each model is `base`, or a run on DATA/imdb/train.parquet, which also trains fastText and
    TF-IDF. The transformers run in ONNX Runtime int8 on a sample. Their tokenizing is not timed,
    and they read at most 512 tokens of a review.
    """
    pin_to_one_core()
    points = []
    for point in measure_points(data, models):
        print_result(point.name, accuracy_percent=point.accuracy, reviews_per_second=point.rate)
        points.append(point)
    draw_points(points, plot)
