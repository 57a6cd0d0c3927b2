import pickle

import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.settings.loading import load_settings, parse_assignments, with_values
from senti_ray.settings.space import load_space
from senti_ray.storage.location import Location
from senti_ray.storage.uris import redact_credentials
from tests.reviews import make_reviews, write

OPTIONS = "?region=us-east-1&endpoint_override=127.0.0.1:1"
SIGNED = f"s3://key:hid/den@bucket/a{OPTIONS}"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (SIGNED, f"s3://bucket/a{OPTIONS}"),
        ("s3://key:12/hidden@bucket/a@b", "s3://bucket/a@b"),
        ("abfs://box@account/a?sv=1&sig=hidden", "abfs://box@account/a"),
        ("s3://bucket/10:00/a@b", "s3://bucket/10:00/a@b"),
        ("hdfs://host:8020/a@b", "hdfs://host:8020/a@b"),
        ("gs://anonymous@bucket/a", "gs://anonymous@bucket/a"),
        ("a:b@c", "a:b@c"),
    ],
)
def test_a_name_loses_its_credentials_and_nothing_else(text, name):
    assert redact_credentials(text) == name


@pytest.mark.parametrize("typed", ["hid/d+en", "hid%2Fd%2Ben"])
def test_a_secret_reaches_a_worker_through_the_settings(typed):
    settings = load_settings(from_model=f"s3://key:{typed}@bucket/a{OPTIONS}")
    settings = pickle.loads(pickle.dumps(with_values(settings, {"training.epochs": 1})))
    assert "hid" not in f"{settings.training!r} {settings.training.model_dump_json()}"
    [options] = Location.from_uri(settings.training.start).filesystem.__reduce__()[1]
    assert (options["secret_key"], options["endpoint_override"]) == ("hid/d+en", "127.0.0.1:1")


def test_a_file_system_that_a_library_stores_has_no_secret():
    filesystem = Location.from_uri(SIGNED).storable_filesystem
    assert b"hid/den" not in pickle.dumps(filesystem)
    assert pickle.loads(pickle.dumps(filesystem)).region == "us-east-1"


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: Location.from_uri(f"s3://key:hid/den@a bucket/a{OPTIONS}"),
        lambda: Location.from_uri("s4://key:hidden@bucket/a"),
        lambda: Location.from_uri("s4://key:hid/den@bucket/a"),
        lambda: parse_assignments([SIGNED]),
        lambda: load_settings(overrides={"training.epochs": SIGNED}),
        lambda: load_space({"vectors.source": ["lsa", SIGNED]}, load_settings(), ()),
    ],
)
def test_no_error_shows_a_secret(invalid_call):
    with pytest.raises(InputError) as error:
        invalid_call()
    assert "hid" not in str(error.value)


def test_a_store_without_atomic_writes_is_no_output(model, tmp_path):
    source = write(make_reviews(50), tmp_path / "a.csv")
    with pytest.raises(InputError, match="only reads mock://"):
        senti_ray.score(model, source, "mock://host/out")
    with pytest.raises(InputError, match="only reads mock://"):
        senti_ray.train(source, "mock://host/out")
    for scheme in "abfs://", "abfss://", "hdfs://", "viewfs://":
        with pytest.raises(InputError, match=f"only reads {scheme}"):
            Location(str(tmp_path / "b"), scheme).write(b"")
    assert list(tmp_path.iterdir()) == [source]
