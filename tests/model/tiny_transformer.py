"""A real BERT classifier with random weights, small enough to build in a test."""

import torch
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

from tests.reviews import FILLER, OPINIONS

WINDOW_SIZE = 32
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "not", *FILLER]
VOCABULARY += [word for words in OPINIONS.values() for word in words]


def save_transformer(directory, model_class=BertForSequenceClassification, seed=0, **overrides):
    torch.manual_seed(seed)
    settings = {
        "vocab_size": len(VOCABULARY),
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": WINDOW_SIZE,
        "initializer_range": 0.5,
        "id2label": {0: "NEGATIVE", 1: "POSITIVE"},
    }
    model_class(BertConfig(**settings | overrides)).save_pretrained(directory)
    ids_by_token = {token: index for index, token in enumerate(VOCABULARY)}
    BertTokenizer(ids_by_token, model_max_length=WINDOW_SIZE).save_pretrained(directory)
    return directory
