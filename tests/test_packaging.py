import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.helpers import ROOT
from tests.manual import TUTORIALS, follow


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_and_the_tutorials_from_an_empty_folder(source, tmp_path):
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
    for page in TUTORIALS:
        (folder := tmp_path / page.stem).mkdir()
        assert "epoch 1" in follow(page, tmp_path / "env/bin", folder)
