"""A narrower network that gives a wide one's filter peaks, from the same word vectors.

The peaks carry more information than the labels, and a warm start uses all of them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch.nn.functional import cross_entropy, mse_loss

from senti_ray.networks.batches import pad_reviews, split_into_batches
from senti_ray.networks.network import Reading, build_network, load_network
from senti_ray.text.tokenizer import UNKNOWN_ID
from senti_ray.training.checkpoint import limit_to_one_thread
from senti_ray.training.segments import select_segments

SEGMENTS_PER_FILE = 100_000
BATCH_ROWS, BATCH_TOKENS = 256, 8192
LEARNING_RATE, PEAK_WEIGHT = 0.01, 1.0
CORRUPTED_FRACTION = 0.3  # of the texts, so that the networks also agree on words that no text has


def corrupt_tokens(ids, offsets, words, random):
    """Replace a random fraction of some texts' tokens with random or unknown tokens."""
    lengths = np.diff(offsets)
    is_corrupted = random.random(len(lengths)) < CORRUPTED_FRACTION
    rates = (is_corrupted * random.random(len(lengths)) ** 3).repeat(lengths)
    others = random.integers(words, size=len(ids), dtype=np.int32)
    others[random.random(len(ids)) < 0.3] = UNKNOWN_ID
    return np.where(random.random(len(ids)) < rates, others, ids)


def select_narrowing_texts(paths):
    """Return reviews, and segments of them of every length."""
    texts = []
    for path in paths:
        reviews = pd.read_parquet(path).text.tolist()
        texts += [text for _, text in select_segments(reviews, SEGMENTS_PER_FILE, seed=0)]
    return texts


@limit_to_one_thread()
def train_narrow_model(model, texts, network_settings, epochs):
    random, encoded = np.random.default_rng(0), model.tokenizer.encode(pa.array(texts))
    ids = corrupt_tokens(encoded.ids, encoded.offsets, model.tokenizer.size, random)
    lengths = np.diff(encoded.offsets)
    order = np.argsort(lengths * random.uniform(0.95, 1.05, len(lengths)))[np.sum(lengths == 0) :]

    wide = load_network(model.network, model.weights).train().requires_grad_(False)
    narrow = build_network(network_settings, model.tokenizer.size, len(model.labels), seed=0)
    narrow.embedding = wide.embedding
    narrow.head.load_state_dict(wide.head.state_dict())
    batches = []
    for rows in split_into_batches(order, lengths, BATCH_ROWS, BATCH_TOKENS):
        padded = pad_reviews(ids, encoded.offsets[rows], lengths[rows])
        words, word_indices = map(torch.tensor, np.unique(padded, return_inverse=True))
        batch = words, word_indices, torch.tensor(lengths[rows])
        batches.append((*batch, compute_peaks(wide, *batch)))

    trained = [weight for weight in narrow.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, LEARNING_RATE, fused=True)
    steps = epochs * len(batches)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, steps, pct_start=0.02, anneal_strategy="linear"
    )
    for epoch in range(epochs):
        losses = []
        for index in random.permutation(len(batches)):
            *batch, expected = batches[index]
            peaks = compute_peaks(narrow, *batch)
            targets = wide.head(expected.relu()).softmax(1)
            loss = cross_entropy(narrow.head(peaks.relu()), targets)
            gap = mse_loss(peaks.where((peaks > 0) | (expected > 0), expected), expected)
            (loss + PEAK_WEIGHT * gap).backward()
            torch.nn.utils.clip_grad_norm_(trained, 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append((loss.item() - torch.special.entr(targets).sum(1).mean(), gap.item()))
        print(f"Epoch {epoch + 1}: divergence and gap {np.mean(losses, axis=0)}", flush=True)
    weights = {name: weight.numpy() for name, weight in narrow.state_dict().items()}
    return replace(model, network=network_settings, weights=weights)


def compute_peaks(network, words, word_indices, lengths):
    """Return [reviews, filters] before the ReLU, which gives an inactive filter no gradient."""
    reading = Reading(network.embedding.weight[words], word_indices, lengths)
    return network.conv.peaks(network.features(reading), lengths)[0]
