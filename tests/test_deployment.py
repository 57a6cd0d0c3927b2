"""What is shipped to a cluster: its config, a job's upload, and the wheel."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.reviews import make_reviews, write

ROOT = Path(__file__).parents[1]


def test_the_image_has_what_the_launcher_kuberay_and_triton_run():
    dockerfile = (ROOT / "Dockerfile").read_text()
    [installed] = re.findall(r"apt-get install (.*)", dockerfile)
    assert {"openssh-client", "rsync", "wget", "g++"} <= set(installed.split())
    assert "purge" not in dockerfile


@pytest.mark.parametrize("file", ["jobs/rayjob.yaml", "serve/rayservice.yaml"])
def test_kuberays_pods_run_the_locked_ray_with_a_token_and_can_reach_the_bucket(file):
    spec = yaml.safe_load((ROOT / file).read_text())["spec"]
    cluster = spec.get("rayClusterSpec") or spec["rayClusterConfig"]
    assert f"\nray=={cluster['rayVersion']}\n" in (ROOT / "requirements.lock").read_text()
    assert cluster["authOptions"] == {"mode": "token"}
    for group in cluster["headGroupSpec"], *cluster["workerGroupSpecs"]:
        assert group["template"]["spec"]["serviceAccountName"] == "senti-ray"


def test_a_job_uploads_only_the_code(tmp_path):
    from ray._private.runtime_env.packaging import create_package

    code = ["jobs/score.py", "requirements.lock", "senti_ray/settings/presets/best.yaml"]
    for name in [*code, ".env", ".venv/x", "jobs/.env", "reviews.csv", "my-run/model/model.json"]:
        (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "checkout" / name).write_text("x")
    shutil.copy(ROOT / ".rayignore", tmp_path / "checkout")
    create_package(str(tmp_path / "checkout"), tmp_path / "a.zip", include_gitignore=True)
    assert sorted(zipfile.ZipFile(tmp_path / "a.zip").namelist()) == code


def test_make_says_what_to_install_where_it_finds_no_python(tmp_path):
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text("3.0\n")
    environment = {"PATH": os.environ["PATH"]}
    result = subprocess.run(["make", "demo"], cwd=tmp_path, env=environment, capture_output=True)
    [line] = result.stderr.decode().splitlines()
    assert "Install Python 3.0" in line


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_trains_and_scores_without_gensim(tmp_path):
    """It is installed without dependencies, which are linked from this environment."""
    shutil.copytree(
        ROOT / "senti_ray", tmp_path / "senti_ray", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.glob("senti_ray/**/*.*")}

    def run_command(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    run_command(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ".")
    [wheel] = tmp_path.glob("*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())

    shutil.rmtree(tmp_path / "senti_ray")
    run_command(sys.executable, "-m", "venv", "--without-pip", "venv")
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.search("gensim|senti_ray", package.name):
            (packages / package.name).symlink_to(package)
    run_command("venv/bin/python", "-m", "pip", "install", "-q", "--no-index", wheel)

    write(make_reviews(300), tmp_path / "a.csv")
    run_command(
        "venv/bin/senti-ray", "train", "a.csv", "--output", "run", "--set", "vectors.source=lsa"
    )
    assert "300 rows" in run_command(
        "venv/bin/senti-ray", "score", "run", "a.csv", "--output", "out"
    )
    assert run_command("venv/bin/senti-ray", "predict", "base", "Not good.").startswith("negative")
