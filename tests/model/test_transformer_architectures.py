"""Tiny random models of many architectures must give the probabilities of `pipeline`."""

import string

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

import senti_ray
from senti_ray import InputError
from senti_ray.engines.transformer import Batching

WINDOW_SIZE = 64
SPECIAL_TOKENS = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>"}
TOKENS = [*SPECIAL_TOKENS.values(), "▁", *string.ascii_lowercase, *"<>/!.,"]
TOKENS += ["▁good", "▁bad", "▁it", "▁was"]
EOS_ID = TOKENS.index("</s>")
TEXTS = ["good", "bad", "it was bad", "it was good!", "a dull film, and far too long. it was bad"]
SIZES = {  # each config takes those that it has
    **dict.fromkeys(["hidden_size", "embedding_size", "d_model", "n_embd", "dim"], 16),
    **dict.fromkeys(["intermediate_size", "hidden_dim", "d_inner", "d_ff"], 16),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "pooler_hidden_size"], 16),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers"], 1),
    **dict.fromkeys(["encoder_layers", "decoder_layers", "num_decoder_layers"], 1),
    **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "n_head", "n_heads"], 2),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads", "num_heads"], 2),
    **dict.fromkeys(["head_dim", "d_head", "d_kv"], 8),
    **dict.fromkeys(["max_position_embeddings", "n_positions"], WINDOW_SIZE),
    **dict.fromkeys(["initializer_range", "init_std"], 0.3),
}


def save_tokenizer(directory, template, has_token_types):
    """Save a Unigram tokenizer. As in XLM-RoBERTa's, its vocabulary lists the special tokens."""
    backend = Tokenizer(models.Unigram([(token, -1.0) for token in TOKENS], unk_id=3))
    backend.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace("~", "")])
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", 0), ("</s>", EOS_ID)]
    )
    transformers.TokenizersBackend(
        tokenizer_object=backend,
        model_max_length=WINDOW_SIZE,
        model_input_names=["input_ids", "attention_mask"] + ["token_type_ids"] * has_token_types,
        **{f"{role}_token": token for role, token in SPECIAL_TOKENS.items()},
    ).save_pretrained(directory)


def save_classifier(directory, model_type, template="<s> $A </s>", **overrides):
    defaults = transformers.AutoConfig.for_model(model_type).to_dict()
    settings = {name: size for name, size in SIZES.items() if name in defaults}
    settings |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": EOS_ID}
    settings |= {"vocab_size": len(TOKENS), "id2label": dict(enumerate("abc"))}
    config = transformers.AutoConfig.for_model(model_type, **settings | overrides)
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(directory)
    save_tokenizer(directory, template, has_token_types=":" in template)
    return directory


def predict_with_pipeline(directory, texts):
    pipeline = transformers.pipeline("text-classification", str(directory), device="cpu")
    rows = [sorted(pipeline(text, top_k=None), key=lambda entry: entry["label"]) for text in texts]
    return np.array([[entry["score"] for entry in row] for row in rows])


@pytest.mark.parametrize(
    ("model_type", "options", "batching"),
    [
        ("albert", {}, Batching.PADDED),
        ("bart", {}, Batching.PADDED),
        ("deberta-v2", {}, Batching.PADDED),
        ("distilbert", {}, Batching.PADDED),
        ("roberta", {}, Batching.PADDED),
        ("t5", {"template": "$A </s>", "decoder_start_token_id": 1}, Batching.PADDED),
        ("llama", {"template": "<s> $A </s>", "pad_token_id": EOS_ID}, Batching.PADDED),
        ("llama", {"template": "<s> $A </s>", "pad_token_id": None}, Batching.EQUAL_LENGTH),
        ("llama", {"template": "<s> $A", "pad_token_id": -1}, Batching.EQUAL_LENGTH),
        ("gpt2", {"template": "$A", "pad_token_id": None}, Batching.EQUAL_LENGTH),
        ("fnet", {}, Batching.EQUAL_LENGTH),
        ("convbert", {}, Batching.EQUAL_LENGTH),
        ("xlnet", {"template": "$A:0 </s>:0 <s>:2"}, Batching.EQUAL_LENGTH),
    ],
)
def test_probabilities_match_the_pipeline(tmp_path, model_type, options, batching):
    expected = predict_with_pipeline(save_classifier(tmp_path, model_type, **options), TEXTS)
    assert np.ptp(expected, axis=0).max() > 1e-3
    model = senti_ray.load(tmp_path)
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-5)
    assert model.build_engine().batching == batching
    assert np.isfinite(model.predict_proba(["it was good " * WINDOW_SIZE])).all()


def test_a_special_token_in_a_review_is_text(tmp_path):
    save_classifier(tmp_path, "bart")
    module = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    tokens = ["<s>", "▁", *"<s>bad</s>", "▁good", "</s>"]
    input_ids = torch.tensor([[TOKENS.index(token) for token in tokens]])
    expected = module(input_ids).logits.softmax(dim=1).detach().numpy()
    texts = ["<s>bad</s> good", "＜s＞bad＜/s＞ good", "good"]
    probabilities = senti_ray.load(tmp_path).predict_proba(texts)
    np.testing.assert_allclose(probabilities[:2], expected.repeat(2, axis=0), atol=1e-5)


def test_a_review_with_no_tokens_is_blank(tmp_path):
    model = senti_ray.load(save_classifier(tmp_path, "gpt2", template="$A"))
    assert [label is None for label in model.predict(["~", "good", None])] == [True, False, True]


def test_a_model_whose_logits_cannot_be_reproduced_is_rejected(tmp_path):
    # Reformer draws new hash functions on every call unless `hash_seed` is set.
    save_classifier(
        tmp_path,
        "reformer",
        attn_layers=["lsh"],
        axial_pos_embds=False,
        lsh_attn_chunk_length=4,
        num_buckets=8,
    )
    with pytest.raises(InputError, match="cannot reproduce the logits"):
        senti_ray.load(tmp_path)
