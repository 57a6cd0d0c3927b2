"""Every setting of a training run. docs/settings.md lists them."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, WrapValidator, model_validator

from senti_ray.storage.uris import Redacted, redact_credentials

SCRATCH = "scratch"
FilterWidth = Annotated[int, Field(ge=1, le=15)]


def _redact_credentials(value: object, validate_string: Callable[[object], str]) -> str:
    return value if isinstance(value, Redacted) else redact_credentials(validate_string(value))


NameOrUri = Annotated[str, Field(min_length=1), WrapValidator(_redact_credentials)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class NetworkSettings(Section):
    kind: Literal["lstm-cnn", "cnn-lstm", "lstm", "bilstm", "gru", "cnn", "mlp"] = "lstm-cnn"
    """The architecture."""
    embedding_dim: int = Field(default=128, ge=1, le=4096)
    """Width of a word vector. It costs training time, and no scoring time."""
    hidden_size: int = Field(default=64, ge=1, le=2048)
    """Width of the LSTM, the GRU or the MLP's layers."""
    dense_size: int = Field(default=0, ge=0, le=4096)
    """Width of a linear layer between the LSTM and the convolution of lstm-cnn; 0 for none."""
    filters: int = Field(default=64, ge=1, le=4096)
    """Convolution filters of each width."""
    filter_width: FilterWidth | Annotated[list[FilterWidth], Field(min_length=1, max_length=15)] = 3
    """Convolution width in tokens. A list, such as [2, 3, 4], gives parallel convolutions."""
    depth: int = Field(default=1, ge=1, le=16)
    """Recurrent layers; for cnn, convolutions; for mlp, hidden layers."""
    activation: Literal["relu", "tanh", "sigmoid", "elu"] = "relu"
    """After a convolution or a hidden layer: relu, tanh, sigmoid or elu."""

    @property
    def widths(self) -> list[int]:
        return self.filter_width if isinstance(self.filter_width, list) else [self.filter_width]

    @property
    def pools(self) -> bool:
        return self.kind in ("lstm-cnn", "cnn")

    @property
    def has_fast_engine(self) -> bool:
        return (self.kind, self.depth, self.activation) == ("lstm-cnn", 1, "relu")


class NgramSettings(Section):
    order: int = Field(default=3, ge=0, le=8)
    """Maximum n-gram length of the linear model that is added to the network; 0 for none."""
    penalty: float = Field(default=4.0, gt=0)
    """L2 penalty of the n-gram model."""
    max_tokens: int = Field(default=10_000_000, ge=1)
    """The n-gram model and the baselines use a random sample of about this many tokens."""
    baselines: bool = True
    """Whether to fit the baselines that the report shows."""


class TextSettings(Section):
    vocabulary_size: int = Field(default=30_000, ge=1, le=10_000_000)
    """Maximum number of tokens in the vocabulary."""
    min_count: int = Field(default=2, ge=1)
    """A token that occurs less often than this is unknown."""
    prefix_length: int = Field(default=4, ge=0)
    """An unknown token is read as its longest known prefix of at least this length; 0 for never."""
    drop: list[Literal["punctuation", "numbers", "letters"]] = []
    """Skip punctuation, numbers or (single) letters. Unknown tokens are then skipped too."""
    last_tokens: int | None = Field(default=None, ge=1)
    """The model reads only this many tokens, at a review's end, also when it scores."""


class VectorSettings(Section):
    source: NameOrUri = "auto"
    """Initial word vectors: auto, lsa, word2vec, learned (random), or the path of a file."""
    method: Literal["skip-gram", "cbow"] = "skip-gram"
    """The word2vec method: skip-gram or cbow."""
    epochs: int = Field(default=3, ge=1)
    """Number of word2vec epochs."""
    window: int = Field(default=10, ge=1)
    """The word2vec context size, in tokens on each side."""
    tuning: float = Field(default=0.1, ge=0)
    """Learning rate of pretrained word vectors, as a fraction of the network's."""
    max_tokens: int = Field(default=25_000_000, ge=1)
    """LSA and word2vec use a random sample of about this many tokens."""

    @property
    def file(self) -> str | None:
        return None if self.source in ("auto", "lsa", "word2vec", "learned") else self.source


class TrainingSettings(Section):
    start: NameOrUri = "auto"
    """The model to start from (--from), or scratch. auto: base, for a small English input."""
    epochs: int = Field(default=7, ge=1)
    """Maximum number of epochs."""
    patience: int = Field(default=2, ge=1)
    """Stop after this many epochs without an improvement."""
    metric: Literal["loss", "accuracy", "macro_f1", "spearman"] = "loss"
    """Validation metric that selects the best epoch: loss, accuracy, macro_f1 or spearman."""
    batch_size: int | None = Field(default=None, ge=1)
    """Rows in a step, over all workers. Unset: 64, or down to 4 to give an epoch 100 steps."""
    batch_tokens: int = Field(default=65_536, ge=1)
    """Maximum tokens in a step, padding included."""
    max_length: int = Field(default=1000, ge=1)
    """Training reads this many tokens of a review. Validation and scoring read all."""
    learning_rate: float = Field(default=0.003, gt=0)
    """AdamW's learning rate."""
    learning_rate_decay: float = Field(default=1.0, gt=0, le=1)
    """The learning rate is multiplied by this after each epoch."""
    l2: float = Field(default=0.0, ge=0)
    """Coefficient of the L2 penalty on the last layer's weights."""
    weight_decay: float = Field(default=0.01, ge=0)
    """AdamW's weight decay."""
    word_dropout: float = Field(default=0.2, ge=0, lt=1)
    """Fraction of tokens replaced by the unknown token."""
    embedding_dropout: float = Field(default=0.2, ge=0, lt=1)
    """Dropout rate of the word vectors' channels."""
    feature_dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout rate between the LSTM and the convolution."""
    dropout: float = Field(default=0.3, ge=0, lt=1)
    """Dropout rate before the last layer."""
    self_training: int | None = Field(default=None, ge=2)
    """From this epoch on, also train on unlabelled text, pseudo-labelled by the best epoch."""
    class_balance: float = Field(default=0.0, ge=0, le=1)
    """Class weighting: at 0 all rows have equal weight, and at 1 all classes do."""
    averaging: float = Field(default=0.99, ge=0, lt=1)
    """Decay, per step, of the moving average of the weights, which becomes the model."""
    validation_share: float = Field(default=0.08, gt=0, le=0.5)
    """Fraction of each class held out for validation. A threshold may raise it, up to 0.5."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Fixes the split, the word vectors, the starting weights, the batches and the dropout."""


class ThresholdSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str | None = None
    """This label is predicted whenever its probability reaches a fitted threshold."""
    recall: float | None = Field(default=None, gt=0, le=1)
    """Target: the fraction of the label's reviews that are flagged."""
    precision: float | None = Field(default=None, gt=0, le=1)
    """Alternative target: the fraction of flagged reviews that have the label."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.recall is not None) + (self.precision is not None) != (self.label is not None):
            raise ValueError("it takes a label, and either a recall or a precision")
        return self


class Settings(Section):
    text: TextSettings = TextSettings()
    vectors: VectorSettings = VectorSettings()
    network: NetworkSettings = NetworkSettings()
    ngrams: NgramSettings = NgramSettings()
    training: TrainingSettings = TrainingSettings()
    threshold: ThresholdSettings = ThresholdSettings()
