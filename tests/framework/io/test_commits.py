import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import run_signs

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(*words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", "code", *who, *words], text=True).strip()


def commits(out):
    return json.loads(Path(out, "options.json").read_text())["versions"].get("git")


@pytest.fixture
def script(monkeypatch):
    """It is in a repository without a commit, and the working folder is not."""
    (path := Path("code/train.py").absolute()).parent.mkdir()
    path.write_text("")
    git("init", "-q")
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(path), raising=False)
    return path


def test_a_run_notes_the_commits_that_it_began_and_went_on_with(script):
    git("add", "train.py")
    git("commit", "-qm", "first")
    first = git("rev-parse", "HEAD")
    run_signs(out="code/run", maxepoch=1)
    run_signs(out="code/run", maxepoch=2, resume=True)
    assert commits("code/run") == [first]
    script.write_text("changed")
    run_signs(out="code/run", maxepoch=3, resume=True)
    assert commits("code/run") == [first, f"{first}-dirty"]


def test_it_trains_in_silence_without_a_commit_or_git(script, monkeypatch, capfd):
    run_signs(out="uncommitted")
    monkeypatch.setenv("PATH", "")
    run_signs(out="no_git")
    assert (commits("uncommitted"), commits("no_git"), capfd.readouterr().err) == (None, None, "")
