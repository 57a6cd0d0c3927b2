"""Made-up reviews whose label follows from a few words, and from a "not" before them."""

import random

import pandas as pd

OPINIONS = {
    "positive": ["great", "wonderful", "superb", "charming"],
    "negative": ["awful", "dull", "broken", "tedious"],
}
FILLER = ["the", "film", "was", "a", "plot", "and", "cast", "it", "café", "very", ",", ".", "!"]
AWKWARD = ["None", "NA", "null", 'she said "great",\nthen left', "好吃 👍", "x", "awful " * 10_000]
TINY = {  # settings that learn these in seconds
    "network.embedding_dim": 16,
    "network.hidden_size": 24,
    "network.filters": 16,
    "training.learning_rate": 0.01,
    "training.word_dropout": 0.02,
    "training.epochs": 3,
}


def make_reviews(rows, seed=0, longest=20):
    generator = random.Random(seed)
    records = []
    for row in range(rows):
        label, other = generator.sample(sorted(OPINIONS), 2)
        opinion = generator.choice(OPINIONS[label])
        if generator.random() < 0.3:
            opinion = "not " + generator.choice(OPINIONS[other])
        words = generator.choices(FILLER, k=generator.randint(2, longest))
        words.insert(generator.randint(0, len(words)), opinion)
        records.append((row, " ".join(words), label))
    return pd.DataFrame(records, columns=["id", "text", "label"])


def write(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        frame.to_parquet(path, index=False)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")
    return path


def read_directory(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
