"""model.onnx: from the ids of tokenizer.json to logits and probabilities."""

import numpy as np
import onnx
from onnx import TensorProto

from senti_ray.engines.quantising import GATE_FACTORS, STATE_LEVELS, quantise_network
from senti_ray.model.threshold import Threshold
from senti_ray.model.trained import Model
from senti_ray.onnx_export.builder import GraphBuilder, Tensor
from senti_ray.onnx_export.network import add_network
from senti_ray.onnx_export.ngrams import add_ngram_term
from senti_ray.onnx_export.tokenizer import get_padding_id
from senti_ray.settings.schema import NetworkSettings
from senti_ray.text.tokenizer import UNKNOWN_ID, Tokenizer

VERY_NEGATIVE = -1e30
MIN_THRESHOLD = 1e-30  # keeps the log-odds of a threshold of 0 or 1 finite


def build_onnx_model(model: Model) -> onnx.ModelProto:
    """Return `model` as a graph with the inputs and outputs that docs/export.md lists."""
    graph = GraphBuilder()
    add = graph.add_node
    input_ids = graph.add_input("input_ids", TensorProto.INT64, ["batch", "sequence"])
    attention_mask = graph.add_input("attention_mask", TensorProto.INT64, ["batch", "sequence"])

    ids, is_selected = _add_token_rules(graph, model.tokenizer, input_ids, attention_mask)
    ids, is_token, token_counts = _add_compaction(graph, ids, is_selected)
    padding = add("Transpose", add("Where", is_token, 0.0, VERY_NEGATIVE))
    padding = add("Unsqueeze", padding, [2])
    settings, weights = model.network, model.weights
    if settings.has_fast_engine:
        settings, weights = _round_as_cpu_engine(settings, weights)
    logits = add_network(graph, settings, weights, add("Transpose", ids), padding)
    if model.ngrams:
        logits = add("Add", logits, add_ngram_term(graph, model.ngrams, ids, is_token))
    logits = add("Div", logits, float(model.temperature))
    probabilities = add("Softmax", logits)
    if model.threshold:
        logits = _add_threshold(graph, model.threshold, logits, len(model.labels))

    is_blank = add("Equal", token_counts, 0)
    for name, values in {"logits": logits, "probabilities": probabilities}.items():
        output = add("Where", is_blank, np.nan, values)
        graph.add_output(name, output, TensorProto.FLOAT, ["batch", len(model.labels)])
    return graph.build_model()


def _round_as_cpu_engine(
    settings: NetworkSettings, weights: dict[str, np.ndarray]
) -> tuple[NetworkSettings, dict[str, np.ndarray]]:
    """Return the network with the values of the CPU engine's int8 weights, in floating point.

    senti-ray scores with these, so they give its label more often than the trained weights do.
    """
    network = quantise_network(weights)
    size = settings.hidden_size  # the engine pads it
    gate_scales = network.gate_scales / GATE_FACTORS * STATE_LEVELS
    recurrent = (network.recurrent * gate_scales[:, :, None])[:, :size, :size]
    taps = network.taps[:, :, :size] * network.conv_scales[:, None, None] * STATE_LEVELS
    rounded_weights = {
        "lstm.weight_hh_l0": recurrent.reshape(-1, size),
        "conv.weight": taps.transpose(0, 2, 1),  # the linear layer is folded into it
        "conv.bias": network.conv_bias,
    }
    return settings.model_copy(update={"dense_size": 0}), weights | rounded_weights


def _add_token_rules(
    graph: GraphBuilder, tokenizer: Tokenizer, input_ids: Tensor, attention_mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Apply `tokenizer.rules`, which tokenizer.json cannot express.

    Returns the model's ids, and whether the model reads each one: both [reviews, steps + 1].
    """
    add = graph.add_node
    rules = tokenizer.rules
    padding_id = get_padding_id(tokenizer)
    # The extra step gives a batch of blank texts a non-empty shape.
    ids = add("Where", add("Equal", attention_mask, 0), padding_id, input_ids)
    ids = graph.add_padding(ids, axis=1, after=1, value=padding_id)
    is_selected = add("Less", ids, padding_id)

    if rules.shortest_prefix:
        # WordPiece gives an unknown word as its longest known prefix and continuation pieces.
        next_ids = graph.add_slice(graph.add_padding(ids, axis=1, after=1), 1, 1, None)
        token_lengths = np.array([0, *map(len, tokenizer.vocabulary), 0], np.int32)
        lengths = add("Gather", token_lengths, add("Where", is_selected, ids, padding_id))
        is_short = add("Less", lengths, np.int32(rules.shortest_prefix))
        is_prefix = add("Greater", next_ids, padding_id)
        ids = add("Where", add("And", is_prefix, is_short), UNKNOWN_ID, ids)
    if rules.skip_unknown:
        is_known = add("And", is_selected, add("Greater", ids, UNKNOWN_ID))
        # A review that has only unknown tokens keeps its first.
        has_no_known = add("Equal", add("ReduceSum", _add_cast_to_int(graph, is_known), [1]), 0)
        is_first = add("Equal", add("CumSum", _add_cast_to_int(graph, is_selected), 1), 1)
        is_fallback = add("And", is_selected, add("And", has_no_known, is_first))
        is_selected = add("Or", is_known, is_fallback)
    if rules.last_tokens:
        remaining_counts = add("CumSum", _add_cast_to_int(graph, is_selected), 1, reverse=1)
        is_selected = add("And", is_selected, add("Less", remaining_counts, rules.last_tokens + 1))
    return ids, is_selected


def _add_compaction(
    graph: GraphBuilder, ids: Tensor, is_selected: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Move the selected ids to the start of each row, and trim to the longest row.

    Returns the ids and the token mask [reviews, steps], and the token counts [reviews, 1]. The
    mask gives a blank review one unknown token, because the network needs at least one.
    """
    add = graph.add_node
    selection = _add_cast_to_int(graph, is_selected)
    token_counts = add("ReduceSum", selection, [1])
    # An id that is not selected adds 0 to the position of the next token.
    positions = add("CumSum", selection, 1, exclusive=1)
    zeros = add("Mul", ids, 0)
    ids = add(
        "ScatterElements", zeros, positions, add("Mul", ids, selection), axis=1, reduction="add"
    )

    lengths = add("Max", token_counts, 1)
    step_count = add("ReduceMax", lengths, keepdims=0)
    steps = add("Range", 0, step_count, 1)
    return add("Gather", ids, steps, axis=1), add("Less", steps, lengths), token_counts


def _add_threshold(
    graph: GraphBuilder, threshold: Threshold, logits: Tensor, label_count: int
) -> Tensor:
    """Replace the logit of the threshold's label, so that the argmax is the model's label.

    It becomes the largest other logit, plus the label's log-odds, minus the threshold's.
    """
    add = graph.add_node
    is_label = np.arange(label_count) == threshold.label
    other_logits = add("Gather", logits, np.flatnonzero(~is_label), axis=1)
    label_logit = add("Gather", logits, [threshold.label], axis=1)
    log_odds = add("Sub", label_logit, add("ReduceLogSumExp", other_logits, [1]))
    probability = threshold.probability
    threshold_odds = max(probability, MIN_THRESHOLD) / max(1 - probability, MIN_THRESHOLD)
    margin = add("Sub", log_odds, np.log(threshold_odds))
    return add("Where", is_label, add("Add", add("ReduceMax", other_logits, [1]), margin), logits)


def _add_cast_to_int(graph: GraphBuilder, flags: Tensor) -> Tensor:
    return graph.add_node("Cast", flags, to=TensorProto.INT64)
