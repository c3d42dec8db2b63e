"""The manual's code runs, its commands parse, and its links lead somewhere."""

import re
import runpy
import shlex
import sys

import pytest

from framework.cli import main
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BRIEF = ["--total_steps", "1200", "--device", "cpu"]
BRIEF_GO = [*BRIEF, "--datasource", "moyo_sample", "--model_name", "resnet-1x8", "--epoch_size_test", "64"]

SHOWN = {"minimal": "test tensor(", "train": "positions from", "dqn_cartpole": "episodes.csv"}
SHOWN |= {"own_forward_model": "it takes", "own_update_rule": "test return", "tictactoe": "lines of play"}
SHOWN |= {"images": " f1 ", "text": "It labels a new text"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def with_blocks(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.mark.parametrize("page", with_blocks("python"))
def test_the_code_of_a_page_runs_from_top_to_bottom(page, monkeypatch, capsys):
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        monkeypatch.setattr(sys, "argv", ["script.py", *(BRIEF_GO if "FMGo" in block else BRIEF)])
        exec(compile(block, page.name, "exec"), names)
    assert re.search(r"^epoch 1\b", capsys.readouterr().out, re.M)


@pytest.mark.parametrize("page", with_blocks("sh"))
def test_the_commands_of_a_page_have_only_flags_that_exist(page, capsys):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").replace("-m framework.run", "moyo train").splitlines():
        for command in re.findall(r"\bmoyo (\w[^&]*)", line.split("#")[0]):
            words = shlex.split(command)
            with pytest.raises(SystemExit, match="0"):
                main([*words, "--help"])
            offered = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
            assert {word for word in words if re.fullmatch(r"--[\w-]+", word)} <= {*offered, "--json"}, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def tiny_bert():
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "file", "lock"]
    BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained("bert")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained("bert")
    return "bert"


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*/*.py")), ids=lambda path: path.stem)
def test_an_example_trains(script, monkeypatch, capsys):
    more = ["--pretrained", tiny_bert()] if script.stem == "text" else []
    monkeypatch.setattr(sys, "argv", [str(script), *(BRIEF_GO if script.parent.name == "go" else BRIEF), *more])
    runpy.run_path(str(script), run_name="__main__")
    out = capsys.readouterr().out
    assert re.search(r"^epoch 1\b.*\| train .*\| test ", out, re.M)
    assert SHOWN[script.stem] in out
