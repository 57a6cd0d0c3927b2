"""Scoring from text on one core. The peers start from sorted token ids, with no n-gram term."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import senti_ray
from benchmarks.corpora import read_texts
from benchmarks.measurement import measure_rates, pin_to_one_core, print_result, time_call
from benchmarks.peers import networks
from senti_ray.engines.cpu.product import TARGET
from senti_ray.settings.schema import NetworkSettings

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
TUNING_SECONDS = 2
OTHER_NETWORKS = [
    *(NetworkSettings(kind=kind) for kind in ("mlp", "cnn", "gru", "lstm")),
    NetworkSettings(kind="lstm", embedding_dim=32, hidden_size=100),  # the second paper's
]


def run_batches(runner, batches):
    return [runner(*batch) for batch in batches]


def tune_peer(runner, model, texts, tolerance):
    """Return the fastest batch size of `runner`, and a workload of a few seconds at that size.

    Its probabilities must be within `tolerance` of those of `model`, on average.
    """
    probe, _ = networks.make_sorted_batches(model.tokenizer.encode(texts[:16]), 16)
    tuning_rows = int(16 * TUNING_SECONDS / time_call(run_batches, runner, probe, repeats=2))
    encoded = model.tokenizer.encode(texts[: max(tuning_rows, 256)])
    batch_size = min(
        BATCH_SIZES,
        key=lambda size: time_call(
            run_batches, runner, networks.make_sorted_batches(encoded, size)[0]
        ),
    )
    sample = texts[: max(4 * tuning_rows, 512)]
    batches, order = networks.make_sorted_batches(model.tokenizer.encode(sample), batch_size)
    expected = replace(model, ngrams=None).predict_proba(sample)[order]
    assert np.nanmean(np.abs(np.concatenate(run_batches(runner, batches)) - expected)) < tolerance
    return batch_size, (len(sample), run_batches, runner, batches)


def measure_one_core(model: str, reviews: Path, rows: int = 5000):
    """Time `predict_proba` beside peers on the same network, and on the 64-unit one."""
    pin_to_one_core()
    predictor = senti_ray.load(model)
    texts = read_texts(reviews)["text"]
    texts = texts.take(np.random.default_rng(0).permutation(len(texts))[:rows]).combine_chunks()
    mean_tokens = len(predictor.tokenizer.encode(texts).ids) / len(texts)
    print_result(TARGET.name, reviews=len(texts), mean_tokens=mean_tokens)

    wide = networks.with_random_weights(predictor, networks.WIDE)
    torch_runner = networks.make_torch_runner(networks.build_module(predictor), torch.bfloat16)
    workloads = {"senti-ray": (len(texts), predictor.predict_proba, texts)}
    for name, peer_model, runner in (
        ("ONNX Runtime int8, wide", wide, networks.load_onnx_runner(wide)),
        ("ONNX Runtime int8", predictor, networks.load_onnx_runner(predictor)),
        ("torch bf16", predictor, torch_runner),
    ):
        batch_size, workload = tune_peer(runner, peer_model, texts, tolerance=0.02)
        workloads[f"{name}, batch size {batch_size}"] = workload
    rates = measure_rates(workloads.values())
    for name, rate in zip(workloads, rates, strict=True):
        print_result(name, reviews_per_second=rate, speedup=rates[0] / rate)


def measure_other_networks(reviews: Path, rows: int = 1500):
    """Time the float64 engine beside ONNX Runtime int8, with random weights and `base`'s words."""
    pin_to_one_core()
    threadpool_limits(1)
    texts = read_texts(reviews)["text"][:rows].combine_chunks()
    for settings in OTHER_NETWORKS:
        model = networks.with_random_weights(senti_ray.load("base"), settings)
        runner = networks.load_onnx_runner(model)
        batch_size, workload = tune_peer(runner, model, texts, tolerance=0.01)
        rate, peer_rate = measure_rates([(len(texts), model.predict_proba, texts), workload])
        print_result(
            f"{settings.kind} of {settings.hidden_size} units",
            reviews_per_second=rate,
            onnx_reviews_per_second=peer_rate,
            onnx_batch_size=batch_size,
            speedup=rate / peer_rate,
        )
