"""Reads the manual as a user does."""

import os
import re
import subprocess

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```({language})\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def follow(tutorial, programs, folder):
    """Save its files and run its commands, with `programs` first on the path. Return all that they printed."""
    env = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    env.pop("PYTHONPATH", None)
    printed = []
    for language, text in blocks(tutorial):
        if language == "python":
            (folder / re.match(r"# (\S+\.py)\n", text)[1]).write_text(text, encoding="utf-8")
        elif language == "sh":
            done = subprocess.run(["sh", "-ec", text], cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"
            printed.append(done.stdout)
        else:
            assert text in printed[-1]
    return "".join(printed)
