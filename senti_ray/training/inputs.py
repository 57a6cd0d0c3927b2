"""The files and tables that a run or a sweep learns from."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from senti_ray.errors import InputError, Message
from senti_ray.readers.listing import InputItem, Inputs, get_snapshots, has_inputs, list_inputs
from senti_ray.readers.shards import read_shards
from senti_ray.readers.source import Source, open_files
from senti_ray.schema.labels import Label, LabelMap, format_label_rules
from senti_ray.schema.options import InputOptions
from senti_ray.schema.scores import get_probability_column_names
from senti_ray.settings.loading import flatten
from senti_ray.settings.schema import SCRATCH, Settings
from senti_ray.storage.display_names import format_inputs
from senti_ray.storage.location import Location, get_storable_name
from senti_ray.training.prepared import Role
from senti_ray.training.run_directory import RunDirectory
from senti_ray.training.teacher_cache import REVIEW, TEXT
from senti_ray.training.vector_files import read_vector_width

NAME_KEYS: dict[Role, str] = {"training": "inputs", "validation": "validation_inputs"}


@dataclass(frozen=True)
class TrainingInput:
    files: dict[Role, list[InputItem]]
    options: InputOptions
    label_map: LabelMap
    teacher_labels: Sequence[Label] = ()  # of the probability columns of the "taught" files
    names: Mapping[str, list[str]] = field(default_factory=dict)  # as typed, by result key

    @classmethod
    def of(
        cls,
        inputs: Mapping[Role, Inputs | None],
        options: InputOptions,
        output: Location | None = None,
        teacher_labels: Sequence[Label] = (),
    ) -> TrainingInput:
        """List the files of each role, and raise InputError for conflicting arguments.

        The first role is "training", or "taught" if no row has a true label. `output` is the run
        directory, whose stored snapshots and label map are reused.
        """
        label_map = LabelMap.parse(options.label_map)
        if options.label_map:
            label_map = label_map.keeping(teacher_labels)
        if len(options.group_columns) > 1:
            raise InputError(Message("The split takes one {group_column}."))
        if has_inputs(inputs.get("validation")) and options.group_columns:
            raise InputError(
                Message("{group_column} controls the split, and with {validation} there is none.")
            )
        stored_identity = RunDirectory(output).identity() if output else {}
        pinned_snapshots = None
        if output and stored_identity and not RunDirectory(output).is_finished():
            # An interrupted run resumes on its original table snapshots, despite later commits.
            pinned_snapshots = stored_identity.get("snapshots")
        if rules := options.label_map:
            # An equivalent map keeps its stored text, so that the run's identity is unchanged.
            stored_rules = stored_identity.get("--label-map")
            is_equivalent = LabelMap.parse(stored_rules) == LabelMap.parse(rules)
            options = replace(
                options, label_map=stored_rules if is_equivalent else format_label_rules(rules)
            )
        files = {
            role: list_inputs([] if role_inputs is None else role_inputs, output, pinned_snapshots)
            for role, role_inputs in inputs.items()
            if has_inputs(role_inputs) or role == "training"
        }
        _check_disjoint(files.get("training", []), files.get("validation", []))
        names = {
            key: format_inputs(inputs[role]) for role, key in NAME_KEYS.items() if role in files
        }
        return cls(files, options, label_map, teacher_labels, names)

    @property
    def samples(self) -> list[Location]:
        """The first file of each role."""
        return [files[0].location for files in self.files.values()]

    def identity(self, settings: Settings) -> dict[str, Any]:
        """Return everything that determines the run's result, except its starting model."""
        files_by_role = {str(role): files for role, files in self.files.items()}
        if settings.vectors.file:
            files_by_role["vectors"] = list_inputs(settings.vectors.file)
        values = dict(flatten(settings.model_dump()))
        del values["training.start"]  # stored separately, with the starting model's id
        snapshots = get_snapshots(file for files in files_by_role.values() for file in files)
        if snapshots:
            values["snapshots"] = {name: snapshot.version for name, snapshot in snapshots.items()}
        return {
            "data": {
                role: [list(file.version) for file in files]
                for role, files in files_by_role.items()
            },
            "--text-column": list(self.options.text_columns),
            "--label-column": self.options.label_column,
            "--label-map": self.options.label_map,
            "--group-column": next(iter(self.options.group_columns), None),
            "--encoding": self.options.encoding,
            **values,
        }

    @cached_property
    def sources(self) -> dict[Role, Source]:
        return {role: self._open_source(role) for role in self.files}

    def _open_source(self, role: Role) -> Source:
        if role == "taught":
            options = InputOptions((TEXT,), group_columns=(REVIEW,))
            return open_files(
                self.files[role], options, keep=get_probability_column_names(self.teacher_labels)
            )
        is_split = role == "training" and "validation" not in self.files
        return open_files(
            self.files[role],
            self.options if is_split else replace(self.options, group_columns=()),
            labelled=role != "unlabelled",
            for_split=is_split,
        )

    def check_labels(self) -> None:
        """Raise InputError if a true label is not one of the teacher's."""
        for source in map(self._open_source, self.files.keys() & ("training", "validation")):
            for _, table in read_shards(source.shards, source.columns.schema):
                self.label_map.encode_classes(table[source.columns.label], self.teacher_labels)

    def check_use(self, settings: Settings) -> None:
        """Raise InputError if there is unlabelled input that `settings` would not use."""
        if "unlabelled" not in self.files or settings.training.self_training:
            return
        is_from_scratch = settings.training.start in ("auto", SCRATCH)
        if not (is_from_scratch and settings.vectors.source in ("auto", "lsa", "word2vec")):
            raise InputError(
                Message(
                    "These settings do not use {unlabelled} text. Set training.self_training, "
                    "or start from scratch with vectors.source as lsa or word2vec."
                )
            )


def _check_disjoint(training_files: list[InputItem], validation_files: list[InputItem]) -> None:
    validation_versions = {file.version for file in validation_files}
    for file in training_files:
        if file.version in validation_versions:
            raise InputError(
                Message("{} is in both the input and {validation}. Remove it from one.", file.name)
            )


def resolve_vector_settings(settings: Settings) -> Settings:
    """Return `settings` with the vector file's absolute path and its `network.embedding_dim`."""
    if not settings.vectors.file:
        return settings
    name = get_storable_name(settings.vectors.file)
    file = Location.from_uri(name)
    network = copy.replace(settings.network, embedding_dim=read_vector_width(file))
    vectors = copy.replace(settings.vectors, source=name)
    return copy.replace(settings, network=network, vectors=vectors)
