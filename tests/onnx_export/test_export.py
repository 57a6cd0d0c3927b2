import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import transformers
from tokenizers import Tokenizer
from typer.testing import CliRunner

import senti_ray
from senti_ray import InputError
from senti_ray.cli.app import app
from senti_ray.model.threshold import Threshold
from senti_ray.workflows import export as export_module
from tests.model.tiny_transformer import save_transformer
from tests.onnx_export.runtime import run_export
from tests.onnx_export.texts import TOKENIZER_CASES
from tests.reviews import make_reviews

TEXTS = make_reviews(100, seed=5).text.tolist()
MANUAL = (Path(__file__).parents[2] / "docs/export.md").read_text()
NODE_PROJECT = Path(__file__).with_name("node")


def get_code_block(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)[0]


def run_manual_command():
    result = CliRunner().invoke(app, get_code_block("sh").split()[1:])
    assert result.exit_code == 0, result.output
    return Path("sentiment")


def test_the_manual_exports_base_and_runs_it_in_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    directory = run_manual_command()
    exec(get_code_block("python"), {})
    assert capsys.readouterr().out == "['positive', 'negative']\n"

    base = senti_ray.load("base")
    _, probabilities = run_export(directory, TEXTS)
    np.testing.assert_allclose(probabilities, base.predict_proba(TEXTS), atol=0.02)
    graph = onnx.load(directory / "model.onnx")
    assert {node.domain for node in graph.graph.node} == {""}
    config = transformers.AutoConfig.from_pretrained(directory)
    assert list(config.id2label.values()) == base.labels
    assert config.senti_ray["model_id"] == base.id
    encodings = Tokenizer.from_file(str(directory / "tokenizer.json")).encode_batch(TOKENIZER_CASES)
    inputs = transformers.AutoTokenizer.from_pretrained(directory)(TOKENIZER_CASES, padding=True)
    assert inputs.data == {
        "input_ids": [encoding.ids for encoding in encodings],
        "attention_mask": [encoding.attention_mask for encoding in encodings],
    }


def test_an_earlier_export_is_replaced(model, trained, tmp_path):
    (tmp_path / "README.md").write_text("notes")
    for source in model, senti_ray.load(trained):
        result = senti_ray.export(source, tmp_path)
        logits, _ = run_export(tmp_path, TEXTS)
        assert [result["labels"][index] for index in logits.argmax(axis=1)] == source.predict(TEXTS)
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*")}
    assert files == {*result["files"], "README.md"}


@pytest.mark.parametrize("name", ["config.json", "model.onnx", "tokenizer.json"])
def test_the_files_of_another_program_are_not_replaced(model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"already has a {name}"):
        senti_ray.export(model, tmp_path)
    with pytest.raises(InputError, match="must be a directory"):
        senti_ray.export(model, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_unsupported_requests_are_rejected(model, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Distill it"):
        senti_ray.export(save_transformer(tmp_path / "bert"), tmp_path / "out")
    monkeypatch.setattr(export_module, "MAX_WEIGHT_BYTES", 100)
    with pytest.raises(InputError, match="at most 100 bytes"):
        senti_ray.export(model, tmp_path / "out")
    monkeypatch.setattr(export_module, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"senti-ray\[onnx\]"):
        senti_ray.export(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
def test_transformers_js_runs_an_export(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(NODE_PROJECT, tmp_path / "node"))
    # The install script of onnxruntime-node only downloads its CUDA libraries.
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit"], check=True)

    def run_node(*arguments, **options):
        command = ["node", *map(str, arguments)]
        return subprocess.check_output(command, text=True, **options)

    base_directory = run_manual_command()
    Path("manual.js").write_text(get_code_block("js"))
    assert re.findall(r"label: '(\w+)'", run_node("manual.js")) == ["positive", "negative"]

    model = senti_ray.load(trained)
    assert model.ngrams
    probability = float(np.quantile(model.predict_proba(TEXTS)[:, 0], 0.2))
    senti_ray.export(replace(model, threshold=Threshold(0, probability)), "trained")
    texts = [*TEXTS, *TOKENIZER_CASES]
    for directory in base_directory, Path("trained"):
        result = json.loads(run_node("classify.js", directory.resolve(), input=json.dumps(texts)))
        logits, probabilities = run_export(directory, texts)
        labels = json.loads((directory / "config.json").read_text())["id2label"]
        assert result["labels"] == [labels[str(index)] for index in logits.argmax(axis=1)]
        np.testing.assert_allclose(result["probabilities"], probabilities, atol=1e-4)
    np.testing.assert_allclose(probabilities[: len(TEXTS)], model.predict_proba(TEXTS), atol=0.02)
