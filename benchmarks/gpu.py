"""Every GPU path on one GPU, beside cuDNN in fp16 and beside this machine's CPUs."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import pyarrow.compute as pc
import torch
from typer import Option

import senti_ray
from benchmarks.bulk import export_for_peers, time_first_scoring, time_peer
from benchmarks.corpora import prepare_training_data, read_texts, write_corpus
from benchmarks.measurement import print_result, time_call, time_module
from benchmarks.peers import networks
from benchmarks.peers.torch_training import train_plain_epochs
from senti_ray.engines.cuda.selection import time_kernel
from senti_ray.training.checkpoint import limit_to_one_thread
from senti_ray.training.loop import Trainer

KERNEL_ROWS = 65_536
SHORT_CHARACTERS = 120
CUDNN_BATCH_SIZES = {"whole": (1024, 2048, 4096, 8192), "short": (4096, 16_384, 65_536)}
BULK_PEER_OPTIONS = (2048, 2, 1), (2048, 4, 1)  # batch size, actors, threads
EPOCH_SETTINGS = {
    "vectors.source": "lsa",
    "ngrams.order": 0,
    "ngrams.baselines": False,
    "training.epochs": 5,
    "training.patience": 5,
}


@torch.inference_mode()
def time_cudnn(module, encoded, batch_size):
    """Return the least seconds of four passes over sorted batches that are already on the GPU."""
    batches = [
        (torch.tensor(ids).cuda(), torch.tensor(padding).cuda().half())
        for ids, padding in networks.make_sorted_batches(encoded, batch_size)[0]
    ]

    def run_batches():
        for batch in batches:
            module(*batch)
        torch.cuda.synchronize()

    return time_call(run_batches, repeats=4)


def measure_kernel(reviews):
    texts = read_texts(reviews)["text"].combine_chunks()
    texts = texts.take(np.arange(KERNEL_ROWS) % len(texts))
    inputs = {"whole": texts, "short": pc.utf8_slice_codeunits(texts, 0, SHORT_CHARACTERS)}
    base = senti_ray.load("base")
    models = {"base": base, "wide": networks.with_random_weights(base, networks.WIDE)}
    for name, model in models.items():
        engine = replace(model, engine="cuda").build_engine()
        module = networks.build_module(model).cuda().half()
        for length, batch in inputs.items():
            encoded = model.tokenizer.encode(batch)
            expected = model.build_engine().logits(encoded.ids, encoded.offsets)
            np.testing.assert_array_equal(engine.logits(encoded.ids, encoded.offsets), expected)
            seconds = time_kernel(engine, encoded.ids, encoded.offsets)
            peer_seconds, batch_size = min(
                (time_cudnn(module, encoded, size), size) for size in CUDNN_BATCH_SIZES[length]
            )
            print_result(
                f"kernel, {name}, {length} reviews",
                tile=tuple(engine.tile),
                reviews_per_second=KERNEL_ROWS / seconds,
                cudnn_reviews_per_second=KERNEL_ROWS / peer_seconds,
                cudnn_batch_size=batch_size,
                speedup=peer_seconds / seconds,
            )


def measure_epoch(reviews):
    with tempfile.TemporaryDirectory() as directory:
        data = prepare_training_data(reviews, directory, EPOCH_SETTINGS)
        trainer = Trainer(data, torch.device("cuda"))
        with limit_to_one_thread():
            epochs = [epoch for epoch in trainer.run() if epoch]
        results = {
            "senti-ray": [(epoch.seconds, epoch.validation["accuracy"]) for epoch in epochs],
            "plain PyTorch": list(train_plain_epochs(data, "cuda")),
        }
    for name, result in results.items():
        seconds, accuracies = zip(*result, strict=True)
        print_result(
            f"epoch, {name}",
            first_seconds=seconds[0],
            median_seconds=median(seconds),
            validation_accuracy=max(accuracies),
        )


def measure_train(reviews):
    for device in "cuda", "cpu":
        with tempfile.TemporaryDirectory() as directory:
            run = Path(directory, "run")
            usage = time_module("senti_ray", "train", reviews, "--output", run, "--device", device)
            accuracy = senti_ray.load(run).training["validation"]["accuracy"]
        print_result(f"train on {device}", seconds=usage.seconds, validation_accuracy=accuracy)


def measure_score(reviews, row_count):
    with tempfile.TemporaryDirectory() as directory:
        source = write_corpus(Path(directory, "in"), read_texts(reviews), row_count)
        for options in "--device=cuda", "--device=cuda --address=local", "--device=cpu":
            usage = time_first_scoring("base", source, row_count, *options.split())
            print_result(f"score {options}", rows=row_count, seconds=usage.seconds)


def measure_score_peer(reviews, row_count):
    with tempfile.TemporaryDirectory() as directory:
        source = write_corpus(Path(directory, "in"), read_texts(reviews), row_count)
        export = export_for_peers(senti_ray.load("base"), Path(directory, "export"))
        for options in BULK_PEER_OPTIONS:
            seconds = time_peer("cudnn", export, source, options)
            print_result("Ray Data with cuDNN", options=options, rows=row_count, seconds=seconds)


def measure_gpu(
    reviews: Path,
    part: Annotated[list[str] | None, Option(help="kernel, epoch, train, score, peer")] = None,
    rows: int = 4_000_000,
):
    """REVIEWS is Parquet with `text` and `label`. A million IMDB reviews take 1.8 GB of disk."""
    parts = {
        "kernel": measure_kernel,
        "epoch": measure_epoch,
        "train": measure_train,
        "score": partial(measure_score, row_count=rows),
        "peer": partial(measure_score_peer, row_count=rows),
    }
    print_result(torch.cuda.get_device_name(), torch=torch.__version__)
    for name in part or parts:
        parts[name](reviews)
