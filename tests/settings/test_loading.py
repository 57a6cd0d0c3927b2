import re
from pathlib import Path

import pytest

from senti_ray import InputError
from senti_ray.settings.loading import flatten, load_settings, parse_assignments
from senti_ray.settings.schema import Settings


def test_values_override_the_file_which_overrides_the_preset(tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_text(
        "text:\ntraining:\n  epochs: 7\n  learning_rate: 1e-3\nnetwork.filters: 8", "utf-16"
    )
    settings = load_settings("quick", config, parse_assignments(["network.filters = 9"]))
    assert (settings.vectors.source, settings.training.epochs) == ("learned", 7)
    assert (settings.network.filters, settings.training.learning_rate) == (9, 0.001)
    assert load_settings("default") == Settings()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("training.epoch=3", "nearest is 'training.epochs'"),
        ("training.epochs=0", "training.epochs cannot be '0'"),
        ("training.dropout=nan", "training.dropout cannot be"),
        ("network.kind=bert", "lstm-cnn"),
        ("training.epochs", "key=value"),
    ],
)
def test_a_wrong_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        load_settings(overrides=parse_assignments([assignment]))


def test_the_manual_lists_every_setting_with_its_default():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    listed = dict(re.findall(r"^\| `([a-z0-9_.]+)` \| (\S+) \|", page, re.MULTILINE))
    defaults = flatten(Settings().model_dump())
    assert listed == {key: "unset" if value is None else str(value) for key, value in defaults}
