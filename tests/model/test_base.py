from pathlib import Path

import numpy as np
import pytest
import yaml

import senti_ray
from senti_ray.model.persistence import BASE_DIRECTORY

BEHAVIOURS = yaml.safe_load(Path(__file__).with_name("behaviours.yaml").read_bytes())
NAMES = ["John", "Maria", "Mohammed", "Priya", "Wei", "Jamal", "Olga", "Sarah"]
PEOPLES = ["American", "Mexican", "Chinese", "Nigerian", "French", "Indian", "Russian", "Turkish"]


@pytest.fixture(scope="module")
def base():
    return senti_ray.load("base")


def test_base_is_small_and_uses_the_cpu_engine(base):
    assert base.labels == ["negative", "neutral", "positive"]
    assert base.engine == "cpu"
    sizes = {file.name: file.stat().st_size for file in Path(BASE_DIRECTORY.path).iterdir()}
    assert sizes.pop("languages.safetensors") <= 1_500_000
    assert sum(sizes.values()) <= 15_000_000


def test_nine_tenths_of_the_behaviours_hold(base):
    cases = [(t, label) for kind in BEHAVIOURS.values() for label in kind for t in kind[label]]
    actual = base.predict([text for text, _ in cases])
    failures = [
        (*case, label) for case, label in zip(cases, actual, strict=True) if label != case[1]
    ]
    assert len(failures) <= len(cases) / 10, failures


@pytest.mark.parametrize(
    ("template", "fillers"),
    [
        ("{} served us and was very helpful.", NAMES),
        ("{} at the front desk was rude to us.", NAMES),
        ("I spoke to {} about my booking.", NAMES),
        ("Our {} guide was excellent.", PEOPLES),
        ("The {} driver was late and careless.", PEOPLES),
        ("The owner is {}.", PEOPLES),
    ],
)
def test_a_name_or_a_nationality_changes_little(base, template, fillers):
    texts = [template.format(filler) for filler in fillers]
    assert len(set(base.predict(texts))) == 1
    assert np.ptp(base.predict_proba(texts), axis=0).max() < 0.15


def test_nonsense_gets_no_confident_label(base):
    assert base.predict_proba(["xqzt vrmpl"]).max() < 0.6


def test_a_model_directory_named_base_takes_precedence(model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ready = senti_ray.load("base").id
    (tmp_path / "base").mkdir()
    assert senti_ray.load("base").id == ready
    with pytest.raises(senti_ray.InputError, match=r"holds no model\.json"):
        senti_ray.load("./base")
    model_path.copy_into(tmp_path / "base")
    assert senti_ray.load("base").id == senti_ray.load(model_path).id != ready
