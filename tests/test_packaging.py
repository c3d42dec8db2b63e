import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job_from_an_empty_folder(source, tmp_path):
    """Both are made from the last commit. The dependencies are borrowed, to save installing torch again."""
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(["git", "clone", "-q", ROOT, "clone"], check=True)
        subprocess.run([sys.executable, "-m", "build", "clone", "-o", "dist"], check=True)
        (target,) = Path("dist").glob("*.whl")
    venv.create("env")
    subprocess.run([sys.executable, "-m", "pip", "--python", "env", "install", "--no-deps", target], check=True)
    (packages,) = Path("env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    Path("empty").mkdir()
    flags = ["--actor", "policy", "--sampling", "replay", "--total_steps", "4000", "--epoch_size_test", "1000"]
    output = subprocess.check_output([tmp_path / "env/bin/moyo", "train", *flags, "--json"], cwd="empty")
    assert json.loads(output)["test"]["1pi@1"] > 5
    assert (packages / "forward_models/go/sample/COPYING").exists()
    reply = subprocess.check_output([tmp_path / "env/bin/moyo", "gtp", "builtin"], cwd="empty", input=b"genmove b\n")
    assert reply.startswith(b"= ")
    assert not (packages / "examples").exists()
