"""The labelled rows from which the ready model and its teacher learn."""

import random
import string
import zlib

import numpy as np
import pandas as pd

LABELS = ["negative", "neutral", "positive"]
TARGETS = {  # stars are a rough guide to a text's tone
    "negative": (1, 0, 0),
    "neutral": (0, 1, 0),
    "positive": (0, 0, 1),
    "1": (1, 0, 0),
    "2": (0.85, 0.15, 0),
    "3": (0.2, 0.6, 0.2),
    "4": (0, 0.1, 0.9),
    "5": (0, 0, 1),
}
SENTIMENTS = {"1": "negative", "2": "negative", "3": "neutral", "4": "positive", "5": "positive"}
TEACHER_ROWS = {  # of each label, by a file's name or else its directory's
    "cebab_train": 900,
    "semeval_absa": 1300,
    "hu_liu": 600,
    "sst_sentences": 150,
    "sst_phrases": 300,
    "sentences": 450,
    "reviews": 130,
}
MAX_REVIEW_LENGTH, SYNTHETIC_ROW_COUNT = 900, 4000  # characters; rows of each kind
EMOJI = {  # model-labelled
    "negative": "👎😡😠🤬😤😞😢😔😒🙄😩😫😖😣☹🙁😕😟🤮🤢💩💔❌🚫🗑🤦😑😾👿🤡😰😱😓😥🖕",
    "neutral": "😐🤔🤷📦📱🚗🏨🍕☕📅🕒➡🔋🎧👕✈🍔📷💻🛒",
    "positive": "👍😍🥰😊😀😃😄😁🙂☺🤩😘❤💕💖💙💚💛💜💯👌👏🙌🎉⭐🌟✨🔥✅😋🤗😎🥳💪🏆😻♥",
}
FACES = {
    "negative": [":(", ":-(", ">:(", ":'(", "</3"],
    "neutral": [":|"],
    "positive": [":)", ":-)", ":D", "<3", "=)"],
}


def _read_labelled_files(data):
    for path in sorted([*data.glob("reviews/*"), *data.glob("sentences/*")]):
        if "label" in (table := pd.read_parquet(path)):
            yield path, table


def select_teacher_rows(data):
    """Short texts, since a CPU tunes a transformer on only a few hundred tokens a second."""
    parts = []
    for path, table in _read_labelled_files(data):
        short = table[table.text.str.len().between(12, 130)].dropna()
        rows = TEACHER_ROWS.get(path.stem, TEACHER_ROWS[path.parent.name])
        parts.append(short.sample(frac=1, random_state=0).groupby("label").head(rows))
    return pd.concat(parts)


def select_student_rows(data):
    """Return the sentences, the reviews with their labels rebalanced, and synthetic rows."""
    parts = []
    for path, table in _read_labelled_files(data):
        table = table.sample(frac=1, random_state=0).dropna().replace({"label": SENTIMENTS})
        if path.parent.name == "reviews":
            table = table[table.text.str.len() < MAX_REVIEW_LENGTH]
            max_row_count = max(3000, int(1.5 * (table.label == "negative").sum()))
            table = table.groupby("label").head(max_row_count)
        parts.append(table)
    labelled = pd.concat(parts)
    synthetic_rows = _generate_synthetic_rows(data, labelled)
    is_unreadable = synthetic_rows.label == "unreadable"
    undecided = (
        synthetic_rows[is_unreadable].assign(label=label) for label in LABELS
    )  # a third each
    return pd.concat([labelled, synthetic_rows[~is_unreadable], *undecided])


def select_replay_rows(labelled, fraction=0.6):
    """Return the rows that train beside the teacher's sentences, to prevent forgetting.

    Rows are added in which only a few words can be read, as in a related language, and rows that
    have an opinion only in the emoji or typed face at their end.
    """
    generator, rows = random.Random(0), []
    for text in labelled.text[labelled.text.str.len() < 120].sample(
        SYNTHETIC_ROW_COUNT, random_state=0
    ):
        words = [
            word if generator.random() < 0.3 else _generate_non_word(generator)
            for word in text.split()
        ]
        if len(words) >= 5:
            rows += [(" ".join(words), label) for label in LABELS]
    plain = labelled.text[(labelled.label == "neutral") & (labelled.text.str.len() < 40)]
    for text in plain.sample(2 * SYNTHETIC_ROW_COUNT, replace=True, random_state=0):
        label = generator.choice(["negative", "positive"])
        symbol = generator.choice(generator.choice([EMOJI, EMOJI, FACES])[label])
        rows.append((f"{text.rstrip('.')} {symbol}", label))
    kept = labelled[labelled.text.map(lambda text: zlib.crc32(text.encode()) < fraction * 2**32)]
    return pd.concat([kept, pd.DataFrame(rows, columns=["text", "label"])])


def _generate_non_word(generator):
    return "".join(generator.choices("qxzjkv", k=6))


def _generate_synthetic_rows(data, labelled):
    """Emoji, other languages and nonsense, with the label that they should get."""
    generator, rows = random.Random(0), []
    short = labelled[labelled.text.str.len() < 60]
    plain = {label: short.text[short.label == label].tolist() for label in LABELS}
    for _ in range(SYNTHETIC_ROW_COUNT):
        label = generator.choice(LABELS)
        symbols = generator.choices([*EMOJI[label], *FACES[label]], k=generator.randint(1, 3))
        words = generator.choice(plain[generator.choice([label, "neutral"])])
        text = generator.choice([symbols[0], "".join(symbols), f"{words} {''.join(symbols)}"])
        rows.append((text, label))
    foreign = pd.read_parquet(data / "foreign").text.tolist()
    for text in generator.choices(foreign, k=SYNTHETIC_ROW_COUNT):
        words = text.split()
        start = generator.randint(0, len(words) // 2)
        rows.append((" ".join(words[start : start + generator.randint(4, 25)]), "unreadable"))
        rows.append((_generate_nonsense(generator), "unreadable"))
    return pd.DataFrame(rows, columns=["text", "label"])


def _generate_nonsense(generator):
    lengths = [generator.randint(4, 9) for _ in range(generator.choice([1, 1, 2, 3, 5, 9, 30]))]
    words = ["".join(generator.choices(string.ascii_lowercase, k=length)) for length in lengths]
    return " ".join(word + generator.choice(["", "", "", "", ".", ",", "!"]) for word in words)


def get_targets(labels):
    return np.array([TARGETS[label] for label in labels], np.float32)
