import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import framework as rl
from forward_models.go.board import Board
from framework.cli import main
from framework.tasks.games.clock import LAG, Clock
from framework.tasks.games.thinking import Budget
from framework.tasks.go.player import open_go_player
from tests.framework.tasks.go.test_play import setting_up
from tests.helpers import ROOT


class Counting(torch.nn.Module):
    """It likes the centre, and takes each point to be the nearer side's."""

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(()))

    def forward(self, s):
        ownership = (s[:, 14] - s[:, 15]).flatten(1)
        score = ownership.sum(1) + 7.5 * s[:, -1, 0, 0] + 0 * self.unused
        return torch.nn.functional.pad(s[:, 13].flatten(1), (0, 1))[:, None], (score / 10).tanh(), ownership, score


def counting(opt):
    return Counting()


NAMED = ["--model_name", f"{__name__}:counting"]


@pytest.fixture(scope="module")
def counter(games_dir, tmp_path_factory):
    sizes = {"epoch_size": 64, "epoch_size_test": 16, "maxepoch": 1, "out": tmp_path_factory.mktemp("counter")}
    data = {"datasource": "toy", "dataset_dir": games_dir, "recipe": "small", "with_ownership": True}
    return str(rl.train(rl.parse_options(NAMED, device="cpu", **data, **sizes)).out)


@pytest.fixture
def talk(counter, monkeypatch, capsys):
    def answers(*lines, flags=("--simulations", 20)):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
        capsys.readouterr()
        assert main(["gtp", counter, *NAMED, *map(str, flags)]) == 0
        return [answer.strip() for answer in capsys.readouterr().out.split("\n\n")[:-1]]

    return answers


@given(main=st.floats(0, 600), period=st.floats(1, 60), stones=st.integers(0, 25), overtime=st.booleans())
def test_no_clock_runs_out(main, period, stones, overtime):
    period = period + stones * LAG if overtime else 0
    clock = Clock(main + (not overtime), period, stones * overtime)
    for move in range(0, 600, 2):
        seconds = clock.allowance((289 - move) / 2)
        assert 0 < seconds < clock.main + (clock.period_left if clock.stones_left else period)
        clock.spend(seconds)


def test_the_clock_follows_what_the_server_says():
    canadian, byo_yomi = Clock(600, 300, 25), Clock(600, 30)
    canadian.set_left(20, 10)
    byo_yomi.set_left(2, 3)  # this holds for one move only
    byo_yomi.spend(1)
    assert [canadian.allowance(144), byo_yomi.allowance(144)] == pytest.approx([0.85 * 2 - LAG, 0.85 * 30 - LAG])


def test_the_search_gets_the_clocks_time(talk, monkeypatch):
    budgets = []
    monkeypatch.setattr("framework.tasks.games.engine.SECONDS", 0.03)
    think = (thinker := sys.modules["framework.tasks.games.thinking"].Thinker).think
    monkeypatch.setattr(thinker, "think", lambda *given: budgets.append(given[-1]) or think(*given[:-1], Budget(2)))
    clocks = ["time_settings 0 1 0", "kgs-time_settings byoyomi 0 10 3", "time_settings 0 100 20", "time_left b 300 0"]
    talk(*(line for clock in clocks for line in (clock, "genmove b")), flags=())
    expected = [0.03, 8.5 - LAG, 4.25 - LAG, 10 + 4.25 - LAG]
    assert all(
        0 <= wanted - budget.seconds < max(wanted / 2, 1) for budget, wanted in zip(budgets[2:], expected, strict=True)
    )


def test_the_tree_is_kept_while_the_game_goes_on(counter):
    player, board = open_go_player(counter, {"model_name": NAMED[1]}), Board(7, 0.5)
    thinker = player.thinker(player.game_on(board))

    def think(colour, simulations):
        return list(thinker.think(player.root(board, colour, player.candidates(board, colour)), Budget(simulations)))

    think(1, 300)
    best = thinker.search.lines()[0]
    board.play(best.moves[0], 1)
    assert not think(-1, 1)
    assert thinker.search.visits == best.visits - 1 > 1
    think(1, 1)
    assert thinker.search.visits == 1


def test_openings_vary_by_seed(talk):
    def opening(*flags):
        return tuple(talk("genmove b", "genmove w", flags=["--simulations", 0, *flags]))

    assert opening("--seed", 1) == opening("--seed", 1) != opening("--seed", 2)
    assert opening("--seed", 1, "--T", 0) == opening("--seed", 2, "--T", 0)


def test_it_resigns_a_lost_game_but_not_at_once(talk):
    game = ["komi 100", *["genmove b", "genmove w"] * 9]
    answers = talk(*game)[1:]
    assert answers.index("= resign") == 14  # Black's first move after a quarter of the board
    assert "= resign" not in talk(*game, flags=["--simulations", 20, "--resign", 0])


# Black has A to C with a dead stone in it, and White has D to G: 21 points of area against 28.
WALLS = "AB[ca:cg]AW[da:dg][ad]"


@pytest.mark.parametrize(
    ("rules", "score"),
    [("", "W+7.5"), ("RU[Chinese]", "W+7.5"), ("RU[Japanese]", "W+6.5")],  # 14 and a prisoner against 21
)
def test_the_record_sets_the_rules(rules, score, talk):
    Path("g.sgf").write_text(f"(;SZ[7]KM[0.5]{rules}{WALLS})")
    assert talk("loadsgf g.sgf", "final_score", "final_status_list dead")[1:] == [f"= {score}", "= A4"]


@pytest.mark.parametrize(
    ("command", "score"),
    [
        ("kgs-rules chinese", "W+9.5"),
        ("kgs-rules aga", "W+8.5"),
        ("kata-set-rules tromp-taylor", "W+7.5"),
        ("kgs-rules japanese", "W+7.5"),  # 14 against 21
        ('kata-set-rules {"scoring": "AREA", "whiteHandicapBonus": "N"}', "W+9.5"),
    ],
)
def test_handicap_compensation(command, score, talk):
    moves = [f"play w D{row}" for row in range(1, 8)] + [f"play b C{row}" for row in range(3, 8)]
    assert (
        talk(command, "clear_board", "komi 0.5", "set_free_handicap C1 C2", *moves, "final_score")[-1] == f"= {score}"
    )


def test_a_pass_by_white_is_no_handicap_and_no_komi_is_too_large(talk):
    moves = ["play b D4", "play w pass", "play b C3"]
    assert talk("kgs-rules chinese", *moves, "final_score")[-1] == "= B+41.5"
    assert re.fullmatch(r"= [A-G]\d", talk("komi 1e39", "genmove b")[-1])


def test_cleanup_captures_dead_stones_before_it_passes(talk):
    walls = setting_up("..XO... ..XO... ..XO... O.XO... ..XO... ..XO... ..XO...")
    answers = talk(*walls, "komi -7", *["play w pass", "kgs-genmove_cleanup b"] * 3, "final_status_list dead")
    assert (set(answers[-6::2]), answers[-1]) == ({"= A3", "= A5", "= B4"}, "=")


def test_bad_commands_are_refused(talk):
    bad = 'kgs-rules x|kata-set-rules {|kata-set-rules {"tax":"ALL"}|kgs-time_settings byoyomi 1|time_left b x 0'
    bad += "|kata-set-rules aga-button"
    bad += "|lz-analyze x|lz-analyze interval|kata-analyze avoid b Z1 1|lz-genmove_analyze allow b A1 1"
    assert {answer[0] for answer in talk(*bad.split("|"))} == {"?"}


def test_analysis_is_from_the_movers_side(talk):
    setup = ["komi 0", "play b D4"]
    lz, kata = talk(*setup, "7 lz-analyze w 1 allow w A1,B2 1", "kata-analyze interval 1 ownership true rootInfo true")[
        2:
    ]
    assert re.fullmatch(
        r"=7(\n(info move (A1|B2) visits \d+ winrate \d+ prior \d+ lcb \d+ order \d pv( \w+)+? ?)+)+", lz
    )
    owners = np.array(kata.splitlines()[-1].partition(" ownership ")[2].split(), float)
    assert (len(owners), owners[24] < -0.5) == (49, True)
    assert float(re.findall(r"rootInfo .* scoreLead (\S+)", kata)[-1]) < 0
    moved, board = talk(*setup, "lz-genmove_analyze w 1", "showboard")[2:]
    assert re.fullmatch(r"=\n(info .*\n)+play [A-G]\d", moved)
    assert board.count("O") == 1


def test_name_needs_no_torch_and_analysis_streams_until_the_next_command(counter):
    held = "import os, sys; from framework.cli import main; import importlib.abc\n"
    held += "class Gate(importlib.abc.MetaPathFinder):\n def find_spec(self, name, *_):\n"
    held += "  while name == 'torch' and not os.path.exists('open'): __import__('time').sleep(0.01)\n"
    held += "sys.meta_path.insert(0, Gate()); sys.exit(main(sys.argv[1:]))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        [sys.executable, "-c", held, "gtp", counter, *NAMED], env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes
    ) as engine:
        print("name", file=engine.stdin)
        assert [engine.stdout.readline() for _ in range(2)] == ["= Moyo\n", "\n"]
        Path("open").touch()
        print("lz-analyze 1", file=engine.stdin)
        streamed = [engine.stdout.readline() for _ in range(4)]
        assert [line[:4] for line in streamed] == ["=\n", "info", "info", "info"]
        assert engine.communicate("quit\n")[0].endswith("\n= \n\n")
    assert engine.returncode == 0


def test_a_handicap_is_counted_as_on_the_servers_that_name_no_rules(talk):
    game = ["komi 0.5", "fixed_handicap 4", "final_score"]
    assert talk(*game)[-1] == "= B+44.5"
    assert talk(*game, flags=("--rules", "new_zealand"))[-1] == "= B+48.5"


def test_lizzie_can_read_the_version(talk):
    assert int(talk("version")[0].split(" ")[1].split(".")[1]) >= 15
