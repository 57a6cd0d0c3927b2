"""Recording in a newly trained model the languages of its training rows."""

from dataclasses import replace

import numpy as np

from senti_ray.model.base_directory import load_language_table
from senti_ray.model.trained import Model
from senti_ray.text.language_selection import select_languages
from senti_ray.training.prepared import Split

MAX_SAMPLE_ROWS = 50_000


def record_languages(model: Model, split: Split, start: Model | None) -> Model:
    """Return `model` with the languages of the training rows, and those of `start` if given."""
    rows = split.training
    if len(rows) > MAX_SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, MAX_SAMPLE_ROWS, replace=False))
    is_sampled = np.zeros(len(split.reviews.table), bool)
    is_sampled[rows] = True
    texts = split.reviews.table["excerpt"].filter(is_sampled).combine_chunks()
    table = load_language_table()
    inherited = start.get_training_languages() if start else ()
    languages = select_languages(table, model.tokenizer, texts, len(split.training), inherited)
    return replace(model, languages=languages, language_table=table)
