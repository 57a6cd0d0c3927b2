"""Tuning a pretrained transformer into a teacher."""

import numpy as np
import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

from senti_ray.networks.batches import split_into_batches

BATCH_TOKENS, WARMUP_FRACTION = 16_384, 0.08


def tune_teacher(
    pretrained, texts, targets, labels, directory, batch_rows, learning_rate, frozen=()
):
    """Train for one epoch, and save a directory that loads as a MODEL.

    `targets` is [texts, labels] of probabilities. Weights that match `frozen` are not trained.
    """
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(pretrained)
    network = AutoModelForSequenceClassification.from_pretrained(
        pretrained, id2label=dict(enumerate(labels)), dtype="float32", ignore_mismatched_sizes=True
    )
    network.to(device).train()
    for name, weight in network.named_parameters():
        weight.requires_grad_(not any(part in name for part in frozen))
    reviews = tokenizer(list(texts), truncation=True)["input_ids"]
    lengths, random = np.array([len(ids) for ids in reviews]), np.random.default_rng(0)
    order = np.argsort(lengths * random.uniform(0.8, 1.2, len(lengths)))
    batches = split_into_batches(order, lengths, batch_rows, BATCH_TOKENS)
    batches = [batches[index] for index in random.permutation(len(batches))]

    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
    schedule = get_linear_schedule_with_warmup(
        optimizer, WARMUP_FRACTION * len(batches), len(batches)
    )
    for step, rows in enumerate(batches):
        ids = np.full((len(rows), lengths[rows].max()), tokenizer.pad_token_id)
        is_token = np.arange(ids.shape[1]) < lengths[rows, None]
        ids[is_token] = np.concatenate([reviews[row] for row in rows])
        ids, is_token, expected = (
            torch.tensor(a, device=device) for a in (ids, is_token, targets[rows])
        )
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            logits = network(input_ids=ids, attention_mask=is_token.long()).logits
        loss = torch.nn.functional.cross_entropy(logits.float(), expected.float())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 200 == 0:
            print(f"Step {step:,} of {len(batches):,}: loss {loss.item():.3f}", flush=True)
    network.half().save_pretrained(directory)
    tokenizer.save_pretrained(directory)
