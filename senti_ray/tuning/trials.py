"""A sweep's trials. Each is stored in its own directory, so that a rerun resumes the sweep."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from senti_ray.model.trained import Model
from senti_ray.settings.loading import with_values
from senti_ray.settings.schema import Settings
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import hash_json, read_record, write_record
from senti_ray.training.data import TrainingData
from senti_ray.training.history import Epoch, select_best_epoch
from senti_ray.training.inputs import resolve_vector_settings
from senti_ray.training.prepared import TokenizedCorpus
from senti_ray.training.run_directory import RunDirectory

FORMAT_VERSION = 1
TRIALS_DIRECTORY, TRIAL_FILE = "trials", "trial.json"


@dataclass
class Trial:
    """The field names are stored in `trial.json`."""

    number: int  # trial 0 has the sweep's base settings
    values: dict[str, Any]
    state: Literal["running", "finished", "stopped", "failed"] = "running"
    history: list[Epoch] = field(default_factory=list)
    error: str | None = None
    speed: float | None = None  # reviews per second on one core
    replicates: list[float] | None = None  # see tuning/jackknife.py


@dataclass(frozen=True)
class Sweep:
    run: RunDirectory
    base: Settings
    start: Model | None = None

    @property
    def metric(self) -> str:
        return self.base.training.metric

    def folder(self, trial: Trial) -> RunDirectory:
        return RunDirectory(self.run.location / TRIALS_DIRECTORY / f"{trial.number:05d}")

    def settings(self, trial: Trial) -> Settings:
        return resolve_vector_settings(with_values(self.base, trial.values))

    def data(self, trial: Trial, baselines: bool = False) -> TrainingData:
        """Return the trial's training data. Trials with equal text settings share a corpus."""
        settings = self.settings(trial)
        key = hash_json([settings.text.model_dump(), settings.vectors.file])
        if not baselines:
            settings = with_values(settings, {"ngrams.baselines": False})
        return TrainingData(TokenizedCorpus(self.run.prepared.folder / key), settings, self.start)

    def needs(self, trial: Trial) -> set[Location]:
        """Return the missing files that must be created before the trial can train."""
        data = self.data(trial)
        return set(data.missing()) if data.prepared.is_finished() else {data.prepared.folder}

    def load_trials(self) -> list[Trial]:
        directory = self.run.location / TRIALS_DIRECTORY
        files = (directory / name / TRIAL_FILE for name in directory.names() if name.isdigit())
        records = [read_record(file, FORMAT_VERSION)["trial"] for file in files if file.exists()]
        return TypeAdapter(list[Trial]).validate_python(records)

    def save(self, trial: Trial) -> None:
        directory = self.folder(trial).location
        directory.create_directory()
        record = {"format_version": FORMAT_VERSION, "trial": asdict(trial)}
        write_record(directory / TRIAL_FILE, record)

    def select_best_epoch(self, trial: Trial) -> Epoch:
        return select_best_epoch(trial.history, self.metric)

    def get_objective(self, trial: Trial) -> tuple[float, float]:
        """Return the sort key of the trial's best epoch. Higher is better."""
        return self.select_best_epoch(trial).merit(self.metric)

    def rank_trials(self, trials: list[Trial]) -> list[Trial]:
        """Return the trials that produced a model, best first."""
        completed = (trial for trial in trials if trial.state in ("finished", "stopped"))
        return sorted(completed, key=self.get_objective, reverse=True)

    def get_speed_key(self, trial: Trial) -> str:
        """Return a hash of the settings that determine scoring speed."""
        settings = self.settings(trial)
        unused_fields = {"embedding_dim"} if settings.network.has_fast_engine else None
        network = settings.network.model_dump(exclude=unused_fields)
        return hash_json([network, settings.ngrams.order, settings.text.model_dump()])

    def prune(self, trials: list[Trial]) -> None:
        """Delete the checkpoint of each trial for which a better trial is at least as fast."""
        speed_keys, max_speed = set[str](), 0.0
        for trial in self.rank_trials(trials):
            self._record_replicates(trial)  # needs the checkpoint
            speed_key = self.get_speed_key(trial)
            if speed_key in speed_keys or (trial.speed and trial.speed <= max_speed):
                self.folder(trial).checkpoint.delete()
            speed_keys.add(speed_key)
            max_speed = max(max_speed, trial.speed or 0)

    def _record_replicates(self, trial: Trial) -> None:
        if trial.replicates is not None:
            return
        from senti_ray.tuning.scoring import measure_replicates  # imports PyTorch

        data, checkpoint = self.data(trial), self.folder(trial).checkpoint
        if checkpoint.exists() and data.prepared.is_finished():
            trial.replicates = measure_replicates(data, checkpoint)
            self.save(trial)
