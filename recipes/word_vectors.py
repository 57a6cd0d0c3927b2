"""Starting word vectors from a pretrained transformer's own table of tokens."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
from transformers import AutoModel, AutoTokenizer

from senti_ray.text.alphabet import get_current_alphabet
from senti_ray.text.vocabulary import count_tokens

PRETRAINED = "FacebookAI/roberta-large"
WORDS, COMMON_WORDS, WIDTH = 70_000, 20_000, 128
ROWS_PER_FILE = 12_000  # in which words are counted, so that no one domain fills the vocabulary


def write_word_vectors(paths, output):
    """A GloVe file: the mean of each word's pieces, on the common words' principal axes."""
    counts = Counter()
    for path in paths:
        texts = pd.read_parquet(path).sample(frac=1, random_state=0).text[:ROWS_PER_FILE]
        counts += count_tokens(pa.array(texts.tolist()), get_current_alphabet())
    words = [word for word, _ in counts.most_common(WORDS) if word.isprintable()]

    table = AutoModel.from_pretrained(PRETRAINED).get_input_embeddings().weight.detach().numpy()
    tokenizer = AutoTokenizer.from_pretrained(PRETRAINED)
    pieces = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    vectors = np.stack([table[ids].mean(axis=0) for ids in pieces])
    vectors -= vectors[:COMMON_WORDS].mean(axis=0)
    variances, axes = np.linalg.eigh(vectors[:COMMON_WORDS].T @ vectors[:COMMON_WORDS])
    reduced = vectors @ axes[:, -WIDTH:] / variances[-WIDTH:] ** 0.25
    with open(output, "w") as file:
        for word, vector in zip(words, (reduced / reduced.std()).tolist(), strict=True):
            print(word, *(f"{value:.3f}" for value in vector), file=file)
