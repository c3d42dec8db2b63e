"""MkDocs hooks that add the README, and the references of flags and of the API, which come from the code."""

import contextlib
import importlib
import io
import os
import posixpath
import re
from pathlib import Path
from typing import Any

from framework.cli import COMMANDS, main
from framework.tasks.registry import TASKS
from framework.updates import rules_for

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("framework", "bundles", "bundles.go", "forward_models", "forward_models.go")
# The classes that have internal members too.
MEMBERS = {
    "framework.Agent": "optimize update predict sample value start_episode prepare_env sync_target get_lr set_lr "
    "reduce_lr reset_optimizer save load estimate",
    "framework.Options": "to_dict",
    "framework.State": "log stop",
    "framework.Evaluation": "",
    "bundles.Bundle": "forward output",
    "forward_models.IndexedDataset": "write column",
    "forward_models.FMGames": "",
    "forward_models.Record": "moves names info state",
    "bundles.NextMoves": "",
    "bundles.GameResult": "",
    "forward_models.go.FMGo": "",
}
# The flags that name each job of the command. The rest follow from the algorithm.
SWITCHES = {
    "go_game": "--game go ",
    "game": "",
    "go_records": "",
    "environment": "",
    "go_policy": "--game go ",
    "game_policy": "--game chess ",
    "minari": "--minari ID ",
    "game_records": "--datasource NAME --game chess ",
}
LOG_COMMAND = "train --datasource LOG --optim iql"  # its other algorithms have the flags that they have with --minari
OUTSIDE = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md", "CHANGELOG.md": "changelog.md"}


def help_of(command: str) -> str:
    os.environ["COLUMNS"] = "100"
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    return out.getvalue()


def train_commands() -> list[str]:
    """One for each kind of job and algorithm."""
    data = {task.name: task.data for task in TASKS}
    jobs = [f"train {switch}--optim {rule}" for job, switch in SWITCHES.items() for rule in rules_for(data[job])]
    return [*jobs, LOG_COMMAND]


def flags_page() -> str:
    commands = [*(name for name in COMMANDS if name != "train"), *train_commands()]
    sections = (f"## moyo {command}\n\n```text\n{help_of(command)}```\n" for command in commands)
    return "\n".join(["# Flags\n\nThis page has the output of `--help` for every command and algorithm.\n", *sections])


def api_page() -> str:
    lines = ["# Python API\n\nScripts usually begin with `import framework as rl`. `rl.Bundle` is `bundles.Bundle`.\n"]
    for package in PACKAGES:
        lines.append(f"## {package}\n")
        for name in (f"{package}.{name}" for name in importlib.import_module(package).__all__):
            members = f"\n    options: {{members: {MEMBERS[name].split()}}}" if name in MEMBERS else ""
            lines += [f"::: {name}{members}\n"] * (name != "framework.Bundle")
    return "\n".join(lines)


def on_files(files: Any, config: Any) -> Any:
    from mkdocs.structure.files import File  # the tests read this module without MkDocs

    pages = {page: (ROOT / source).read_text(encoding="utf-8") for source, page in OUTSIDE.items()}
    for name, text in (pages | {"flags.md": flags_page(), "api.md": api_page()}).items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """The links are written for the repository. One to a file that the site lacks becomes that file's name."""
    here = posixpath.dirname(page.file.src_uri)
    origin = "" if page.file.src_uri in OUTSIDE.values() else posixpath.join("docs", here)

    def moved(link: re.Match[str]) -> str:
        text, path, anchor = link.groups()
        path = posixpath.normpath(posixpath.join(origin, path))
        if path not in OUTSIDE and not path.startswith("docs/"):
            return f"`{path}`" if text.strip("/") == path else f"{text} (`{path}`)"
        return f"[{text}]({posixpath.relpath(OUTSIDE.get(path, path.removeprefix('docs/')), here or '.')}{anchor})"

    return re.sub(r"\[([^\[\]]+)\]\((?!https?:)([\w./-]+)(#[\w-]+|)\)", moved, markdown)
