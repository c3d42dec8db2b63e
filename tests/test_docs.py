"""The manual's code runs, its commands parse, and its links lead somewhere."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from framework.cli import main
from tests.helpers import ROOT
from tests.manual import PAGES, TUTORIALS, blocks, follow

BRIEF = ["--total_steps", "1200", "--device", "cpu"]
BRIEF_GO = [*BRIEF, "--datasource", "moyo_sample", "--model_name", "resnet-1x8", "--epoch_size_test", "64"]

SHOWN = {"minimal": "test tensor(", "train": "positions from", "dqn_cartpole": "episodes.csv"}
SHOWN |= {
    "own_forward_model": "it takes",
    "own_update_rule": "test return",
    "puzzle": "It needs a mean of",
    "pig": "it holds at",
    "three_in_a_row": "It opens in cell",
    "kuhn": "With the king",
    "tictactoe": "lines of play",
}
SHOWN |= {"extra_head": " later ", "images": " f1 ", "text": "It labels a new text"}


def with_blocks(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.mark.docs
@pytest.mark.parametrize("page", with_blocks("python"))
def test_the_code_of_a_page_runs_from_top_to_bottom_and_its_assertions_hold(page, monkeypatch):
    names, code = {"__name__": "__main__"}, [text for _, text in blocks(page, "python")]
    assert any(re.search(r"^assert ", text, re.M) for text in code)
    for text in code:
        monkeypatch.setattr(sys, "argv", ["script.py", *(BRIEF_GO if "FMGo" in text else [])])
        exec(compile(text, page.name, "exec"), names)


@pytest.mark.docs
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_works_as_it_is_written(page, tmp_path):
    assert re.search(r"^epoch 1\b.*\| test ", follow(page, Path(sys.executable).parent, tmp_path), re.M)


@pytest.mark.parametrize("page", with_blocks("sh"))
def test_the_commands_of_a_page_have_only_flags_that_exist(page, capsys):
    commands = "".join(text for _, text in blocks(page, "sh"))
    for line in commands.replace("\\\n", " ").replace("-m framework.run", "moyo train").splitlines():
        for command in re.findall(r"\bmoyo (\w[^&]*)", line.split("#")[0]):
            words = shlex.split(command)
            with pytest.raises(SystemExit, match="0"):
                main([*words, "--help"])
            if words[0] == "sweep":  # which passes on the flags of training
                with pytest.raises(SystemExit, match="0"):
                    main(["train", "--help"])
            offered = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
            assert {word for word in words if re.fullmatch(r"--[\w-]+", word)} <= {*offered, "--json"}, line


@pytest.mark.parametrize("page", PAGES + TUTORIALS, ids=lambda page: page.name)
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


@pytest.mark.docs
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*/*.py")), ids=lambda path: path.stem)
def test_an_example_trains(script, monkeypatch, capsys):
    more = ["--pretrained", tiny_bert()] if script.stem == "text" else []
    if script.stem in ("pig", "puzzle"):  # few enough games for some to end
        more = ["--num_envs", "4", "--episodes", "2"]
    monkeypatch.setattr(sys, "argv", [str(script), *(BRIEF_GO if script.parent.name == "go" else BRIEF), *more])
    runpy.run_path(str(script), run_name="__main__")
    out = capsys.readouterr().out
    assert re.search(r"^epoch 1\b.*\| train .*\| test ", out, re.M)
    assert SHOWN[script.stem] in out
