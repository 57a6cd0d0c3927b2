import json

import pytest
from typer.testing import CliRunner

import senti_ray
from senti_ray.cli.app import app
from tests.reviews import make_reviews, write


@pytest.fixture
def run(tmp_path, monkeypatch, model_path):
    monkeypatch.chdir(tmp_path)
    write(make_reviews(100), tmp_path / "a.csv")
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    (tmp_path / "MODEL").symlink_to(model_path)
    return lambda line, *more, **options: CliRunner().invoke(app, [*line.split(), *more], **options)


def test_predict_gives_a_line_for_each_text(run, model):
    texts = ["the film was great", "", "it was not great"]
    answers = [json.loads(line) for line in run("predict MODEL --json", *texts).stdout.splitlines()]
    assert [answer["label"] for answer in answers] == ["positive", None, "negative"]
    assert [*answers[0]["probabilities"].values()] == model.predict_proba(texts)[0].tolist()
    assert answers[1]["error"] == "text is blank"
    piped = run("predict MODEL", input="\r\n".join(texts).encode("utf-16")).stdout
    assert piped == run("predict MODEL", *texts).stdout
    assert piped.startswith("positive\t0.")


def test_the_version_is_printed(run):
    assert run("--version").stdout == f"senti-ray {senti_ray.__version__}\n"


def test_predict_explains(run):
    assert "awful" in run("predict MODEL --explain", "the cast was awful").stdout.splitlines()[1]
    lines = run("predict MODEL --explain --json", "awful", "").stdout.splitlines()
    first, second = (json.loads(line)["explanation"] for line in lines)
    assert (first["phrases"][0]["text"], second) == ("awful", None)


def test_evaluate_prints_one_json_object(run):
    result = run("evaluate MODEL a.csv --json")
    metrics = json.loads(result.stdout)
    assert metrics["rows"] == 100
    assert min(metrics[name] for name in ("accuracy", "macro_f1", "spearman")) > 0.9
    assert max(metrics[name] for name in ("mean_absolute_error", "calibration_error")) < 0.1
    assert "Text: 'text'. Label: 'label'." in result.stderr


def test_score_closes_with_a_summary(run):
    printed = run("score MODEL a.csv --output out --keep id").stdout
    for expected in ("100 rows are in", "positive: ", "Set aside  0", "a second"):
        assert expected in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score MODEL b.csv --output out", "b.csv does not exist"),
        ("score MODEL a.csv cut.parquet --output out", "cut.parquet is damaged or truncated"),
        ("score MODEL a.csv --output out --text-column words", "no column 'words'"),
        ("score MODEL a.csv --output out --keep shop", "no column 'shop'"),
        ("score MODEL a.csv --output out --workers 0", "--workers"),
        ("score MODEL a.csv --output out --encoding klingon", "--encoding"),
        ("score MODEL a.csv --output cut.parquet", "exists"),
        ("score MODEL a.csv --output MODEL/model.json", "must be a directory"),
        ("score MODEL a.csv --output MODEL/weights.safetensors", "is a file"),
        ("score MODEL a.csv --output cut.parquet/out", "Cannot create"),
        ("score nothing a.csv --output out", "does not exist"),
        ("evaluate MODEL a.csv --by shop", "no column 'shop' (--by)"),
        ("train a.csv --output out --group-column shop", "no column 'shop' (--group-column)"),
        ("train a.csv --output out --set vectors.source=glove", "vectors.source is"),
        ("predict a.csv good", "holds no model.json"),
        ("train a.csv --output out --label-column stars", "no column 'stars'"),
        ("train a.csv --output out --preset slow", "no preset 'slow'"),
        ("train a.csv --output out --config a.csv", "a.csv must hold settings"),
        ("train a.csv --output out --validation a.csv", "in both"),
        ("train a.csv --output out --preset quick --unlabelled a.csv", "word2vec"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(run, tmp_path, line, message):
    result = run(line)
    assert result.exit_code == 2
    assert result.stderr.count("Error: ") == 1
    assert message in result.stderr.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_inspect_shows_how_a_file_is_read(run, tmp_path):
    (tmp_path / "b.csv").write_text("Review;Stars\nso good;5\nSo  good;5.0\n;1\nbad;\na;b;c\n")
    found = json.loads(run("inspect b.csv --json").stdout)
    counts = [found[key] for key in ("rows", "unscorable_rows", "unlabelled_rows", "duplicates")]
    assert (counts, found["labels"], found["tokens"]["most"]) == ([5, 2, 1, 1], {"5": 2}, 2)
    printed = run("inspect b.csv").stdout
    for expected in ("semicolon", "Text: 'Review'. Label: 'Stars'.", "line 6"):
        assert expected in printed
