"""Training in plain PyTorch, with length buckets, and with mixed precision on a GPU."""

import copy
import time

import numpy as np
import torch
from torch import nn

from senti_ray.networks.batches import pad_reviews
from senti_ray.training.plan import plan_epoch


class PlainNetwork(nn.Module):
    def __init__(self, settings, vectors, labels):
        super().__init__()
        shape, self.training = settings.network, settings.training
        self.embedding = nn.Embedding.from_pretrained(torch.tensor(vectors), freeze=False)
        self.lstm = nn.LSTM(shape.embedding_dim, shape.hidden_size)
        self.lstm.bias_ih_l0.data[shape.hidden_size : 2 * shape.hidden_size] = 1
        self.conv = nn.Conv1d(
            shape.hidden_size, shape.filters, shape.filter_width, padding=shape.filter_width - 1
        )
        self.head = nn.Linear(shape.filters, labels)

    def forward(self, ids, lengths):
        if self.training:
            ids = ids * (torch.rand(ids.shape, device=ids.device) >= self.training.word_dropout)
        channels = torch.ones(ids.shape[1], self.embedding.embedding_dim, device=ids.device)
        embedded = self.embedding(ids) * nn.functional.dropout(
            channels, self.training.embedding_dropout, self.training
        )
        features = self.conv(self.lstm(embedded)[0].permute(1, 2, 0))
        padding = torch.arange(features.shape[2], device=ids.device) >= lengths[:, None, None]
        pooled = features.masked_fill(padding, -torch.inf).amax(dim=2).relu()
        return self.head(nn.functional.dropout(pooled, self.training.dropout, self.training))


def train_plain_epochs(data, device="cpu"):
    """Yield each epoch's seconds and validation accuracy. PyTorch uses every core."""
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    training, split = data.settings.training, data.prepared.split(data.settings.training)
    network, reviews = (
        PlainNetwork(data.settings, data.vectors(), len(data.prepared.summary()["labels"])),
        split.reviews,
    )
    network.to(device)
    scaler = torch.amp.GradScaler(device, enabled=device == "cuda")
    average, (vectors, *others), steps = copy.deepcopy(network).eval(), network.parameters(), 0
    groups = [
        {"params": others},
        {"params": [vectors], "lr": training.learning_rate * data.settings.vectors.tuning},
    ]
    optimiser = torch.optim.AdamW(
        groups, training.learning_rate, weight_decay=training.weight_decay, fused=True
    )

    def load_batch(rows, max_length=None):
        ids, offsets = reviews.take(rows, max_length)
        arrays = (
            pad_reviews(ids, offsets[:-1], np.diff(offsets)),
            np.diff(offsets),
            reviews.classes[rows],
        )
        return [torch.from_numpy(array).long().to(device) for array in arrays]

    for epoch in range(1, training.epochs + 1):
        start_time = time.perf_counter()
        for rows in plan_epoch(split.training, reviews.lengths, training, epoch):
            *inputs, classes = load_batch(rows, training.max_length)
            optimiser.zero_grad()
            with torch.autocast(device, torch.float16, scaler.is_enabled()):
                loss = nn.functional.cross_entropy(network(*inputs), classes)
            scaler.scale(loss).backward()
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            scaler.step(optimiser)
            scaler.update()
            steps += 1
            for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                mean.data.lerp_(weight.data, 1 - min(training.averaging, steps / (steps + 10)))
        with torch.no_grad():
            batches = map(load_batch, plan_epoch(split.validation, reviews.lengths, training, 0))
            correct_count = sum(
                (average(*inputs).argmax(1) == classes).sum() for *inputs, classes in batches
            )
        yield time.perf_counter() - start_time, float(correct_count / len(split.validation))
