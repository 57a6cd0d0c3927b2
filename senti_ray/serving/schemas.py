"""The schemas of requests and responses."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from senti_ray.model.explanation import Explanation
from senti_ray.schema.labels import Label
from senti_ray.summary.dates import DateOrder, Period

MAX_TEXTS = 2048
MAX_EXPLAINED_CHARACTERS = 20_000
MAX_FILE_BYTES = 100 << 20
MAX_UNCOMPRESSED_BYTES = 400 << 20
MAX_FILE_ROWS = 1_000_000
EVENTS_MEDIA_TYPE = "application/x-ndjson"
MEDIA_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
}
EXAMPLE_RESPONSE: dict[str, Any] = {
    "model": "0123456789abcdef",
    "threshold": None,
    "predictions": [
        {
            "label": "positive",
            "confidence": 0.98,
            "probabilities": {"negative": 0.02, "positive": 0.98},
            "unknown_share": 0,
            "language": "en",
            "error": None,
        }
    ],
}
JobState = Literal["pending", "running", "succeeded", "failed", "cancelled"]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class PredictRequest(RequestBody):
    """Either `texts` or one `text`."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"texts": ["Loved it.", "It broke after a week."]}]}
    )

    texts: list[str | None] = Field(default_factory=list, max_length=MAX_TEXTS)
    text: str | None = None

    @model_validator(mode="after")
    def _validate_one_field(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("send either texts or text")
        return self

    def get_texts(self) -> list[str | None]:
        return [self.text] if "text" in self.model_fields_set else self.texts


class ThresholdInfo(BaseModel):
    """The model predicts `label` exactly when that label's probability is at least this."""

    label: Label
    probability: float
    recall: float | None = Field(description="The target recall, if it was fitted for one.")
    precision: float | None = Field(description="The target precision, if it was fitted for one.")


class Prediction(BaseModel):
    label: Label | None
    confidence: float | None = Field(description="The probability of `label`.")
    probabilities: dict[str, float] | None
    unknown_share: float | None = Field(description="The fraction of out-of-vocabulary tokens.")
    language: str | None = Field(
        description="ISO 639-1 code. Null if the text shows no language, or the model records none."
    )
    error: str | None = Field(description="Why the text has no scores.")


class Predictions(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_RESPONSE]})

    model: str
    threshold: ThresholdInfo | None
    predictions: list[Prediction]


class ExplainedPrediction(Prediction):
    explanation: Explanation | None


class Explanations(BaseModel):
    model: str
    threshold: ThresholdInfo | None
    predictions: list[ExplainedPrediction]


class Limits(BaseModel):
    texts: int = MAX_TEXTS
    explained_characters: int = MAX_EXPLAINED_CHARACTERS
    file_bytes: int = MAX_FILE_BYTES
    file_rows: int = MAX_FILE_ROWS


class ModelInfo(BaseModel):
    id: str
    name: str
    description: str
    labels: list[Label]
    positions: list[float] | None = Field(description="Each label's position, from worst to best.")
    languages: list[str] | None = Field(description="Null if the model records none.")
    threshold: ThresholdInfo | None
    explains: bool
    network: dict[str, Any]
    engine: str
    metrics: dict[str, Any]
    limits: Limits = Limits()


class UploadOptions(BaseModel):
    """The options of `senti-ray score`, followed by those of `senti-ray summarize`."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field("reviews.csv", max_length=255, description="Its extension gives the format.")
    format: Literal["parquet", "csv", "jsonl"] = Field("csv", description="The scores' format.")
    text_column: list[str] = []
    encoding: str | None = None
    exact_csv: bool = False
    by: list[str] = []
    over: str | None = None
    period: Period = "month"
    date_order: DateOrder | None = None


class JobRequest(RequestBody):
    """The options of `senti-ray score`. Locations are absolute paths or URIs under the roots."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"input": "/data/new/*.csv", "output": "/data/scores"}]}
    )

    input: str | list[str]
    output: str
    keep: list[str] | None = None
    format: Literal["parquet", "csv", "jsonl"] | None = None
    text_column: str | list[str] | None = None
    encoding: str | None = None
    max_bad_files: int = Field(default=0, ge=0)
    removed: Literal["keep", "drop"] | None = None
    on_model_change: Literal["keep", "rescore"] | None = None


class JobStatus(BaseModel):
    id: str
    state: JobState
    model: str
    progress: dict[str, int] | None = Field(None, description="Row counts: `done` and `total`.")
    summary: dict[str, Any] | None = None
    error: str | None = None
