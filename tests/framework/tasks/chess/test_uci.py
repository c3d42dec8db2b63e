"""`moyo uci`, and matches with other engines."""

import io
import json
import os
import shlex
import shutil
import sys
import time
from pathlib import Path

import chess
import chess.engine
import chess.pgn
import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.cli import main
from framework.tasks.games.clock import Clock
from framework.tasks.games.thinking import Budget, Thinker
from tests.helpers import ENV, as_json

STOCKFISH = shutil.which("stockfish", path=f"{os.environ['PATH']}:/usr/games")


@pytest.fixture
def talk(chess_run, monkeypatch, capsys):
    def answers(*lines, flags=()):
        """A number among the lines is a pause."""

        def typed():
            for line in lines:
                yield line if isinstance(line, str) else time.sleep(line) or ""

        monkeypatch.setattr("framework.cli.uci.standard_streams", lambda: (typed(), out))
        out = io.StringIO()
        assert main(["uci", chess_run, *map(str, flags)]) == 0
        return out.getvalue().splitlines()

    return answers


def moves_in(answers):
    return [line.split()[1] for line in answers if line.startswith("bestmove")]


def test_python_chess_plays_a_whole_game_on_a_clock(chess_run):
    command = [sys.executable, "-m", "framework", "uci", chess_run]
    with chess.engine.SimpleEngine.popen_uci(command, timeout=300, env=os.environ | ENV) as engine:
        engine.configure({"Rating": 1500})
        board = chess.Board()
        while not board.is_game_over(claim_draw=True):
            board.push(
                engine.play(board, chess.engine.Limit(white_clock=0.5, black_clock=0.5), ponder=board.ply() < 6).move
            )
        found = engine.analyse(chess.Board("7k/8/6K1/8/8/8/8/R7 w - - 0 1"), chess.engine.Limit(nodes=500))
    assert (found["score"].white().mate(), found["pv"], board.ply() > 3) == (1, [chess.Move.from_uci("a1a8")], True)


def test_no_move_comes_before_stop_and_isready_is_answered_meanwhile(talk):
    for go in ("go infinite", "go ponder movetime 1 wtime 1 btime 1"):
        mate = "position fen 7k/8/6K1/8/8/8/8/R7 w - - 0 1"  # the search soon has nothing more to do
        answers = [line for line in talk(mate, go, 1.0, "isready", "stop", "isready") if not line.startswith("info")]
        assert answers == ["readyok", "bestmove a1a8", "readyok"]


def test_each_go_gets_one_move(talk):
    lines = ["joho position startpos moves e2e4", "go ponder wtime 100 btime -5", "ponderhit", "stop", "go nodes 1"]
    lines += [
        "go infinite",
        "ucinewgame",
        "go depth 3 searchmoves a2a3",
        "position startpos moves e2e5",
        "go movetime 1",
    ]
    lines += ["position fen 7k/5Q2/6K1/8/8/8/8/8 b - -", "go", "position startpos moves" + " g1f3 g8f6 f3g1 f6g8" * 3]
    answers = talk(*lines, "go nodes 5 searchmoves e2e4")
    moves = moves_in(answers)
    assert ({move[1] for move in moves[:3]} <= {"7", "8"}, moves[3:]) == (True, ["a2a3", "0000", "0000", "e2e4"])
    assert "info string bad position: 'e2e5 is not a legal move'" in answers


def test_castling_and_promotions_are_written_as_uci_has_them(talk):
    position = "position fen r3k3/8/8/8/8/8/6p1/4K3 b q - 0 1"
    asked = ["e8c8", "g2g1q", "g2g1n"]
    assert moves_in(talk(position, *(f"go nodes 4 searchmoves {move}" for move in asked))) == asked


def test_the_search_gets_the_time_of_the_side_to_move(talk, monkeypatch):
    budgets, think = [], Thinker.think
    monkeypatch.setattr(Thinker, "think", lambda *given: budgets.append(given[-1]) or think(*given[:-1], Budget(2)))
    limits = ["wtime 1000 btime 540000 binc 10000", "wtime 1 btime 60000 movestogo 1", "movetime 20000"]
    talk("position startpos moves e2e4", "setoption name Move Overhead value 0", *(f"go {each}" for each in limits))
    assert [budget.seconds for budget in budgets[2:]] == pytest.approx([10 + 8.5, 30, 20], abs=1)


@given(main=st.floats(0.01, 600), increment=st.floats(0, 30), moves_to_go=st.integers(0, 40))
def test_no_clock_with_an_increment_runs_out(main, increment, moves_to_go):
    clock = Clock(main, increment=increment)
    for move in range(200):
        seconds = clock.allowance(55 - move, moves_to_go)
        assert 0 < seconds < clock.main
        clock.spend(seconds)


def test_it_samples_all_its_moves_if_asked(talk):
    def moves(*flags, option="false"):
        position = "position startpos moves e2e4 e7e5 g1f3 b8c6 f1b5 a7a6 b5a4 g8f6"
        return moves_in(talk(f"setoption name Sample value {option}", position, *["go nodes 1"] * 10, flags=flags))

    assert (len(set(moves())), len(set(moves(option="true"))) > 3) == (1, True)
    assert moves("--seed", 1, option="true") == moves("--seed", 1, option="true")


def test_a_network_of_another_game_is_refused(go_run, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    assert main(["uci", go_run]) == 2
    assert "is not a network for chess" in capsys.readouterr().err


def games_in(folder):
    with open(Path(folder, "games.pgn"), encoding="utf-8") as file:
        return sorted(iter(lambda: chess.pgn.read_game(file), None), key=lambda game: game.headers["Round"])


@pytest.mark.skipif(not STOCKFISH, reason="needs stockfish")
def test_a_match_against_stockfish_is_written_as_pgn(chess_run, capsys):
    opponent = f'{STOCKFISH} option.UCI_Elo=1400 "option.Move Overhead=0"'
    words = ["match", f"{chess_run}@0", opponent, "--seconds", 0.01, "--out", "m"]
    as_json(capsys, *words, "--games", 1)
    result, games = as_json(capsys, *words, "--games", 2), games_in("m")
    assert [(game.headers["White"] == opponent, game.errors) for game in games] == [(False, []), (True, [])]
    assert [game.headers["Result"] for game in games] == [game.end().board().result(claim_draw=True) for game in games]
    assert result["losses"] == (games[0].headers["Result"] == "0-1") + (games[1].headers["Result"] == "1-0")
    assert "UCI_Elo=1400" in json.loads(Path("m/games.jsonl").read_text().splitlines()[0])["opponent"]


def engine(on_go):
    script = "import sys\nfor line in sys.stdin:\n open('told', 'a').write(line)\n"
    script += " if line == 'uci\\n': print('option name UCI_Elo type spin default 1 min 1 max 9\\n"
    script += "option name UCI_LimitStrength type check default false\\nuciok')\n"
    script += f" if 'isready' in line: print('readyok')\n if line.startswith('go'): {on_go}"
    return shlex.join([sys.executable, "-uc", script])


@pytest.mark.parametrize(
    ("on_go", "cause"),
    [
        ("sys.exit()", "ended without answering"),
        ("[print('info') for _ in iter(lambda: __import__('time').sleep(0.1), 1)]", "did not answer"),
        ("print('bestmove a1a1')", "not a legal move"),
    ],
)
def test_an_engine_that_fails_ends_the_match_and_the_game_is_kept(on_go, cause, chess_run, capsys):
    opponent = f"{engine(on_go)} option.uci_elo=5"
    assert (
        main(["match", f"{chess_run}@0", opponent, "--timeout", "2", "--seconds", "0.1", "--games", "1", "--out", "m"])
        == 1
    )
    assert (cause in capsys.readouterr().err, games_in("m")[0].headers["Result"]) == (True, "*")
    assert "name UCI_Elo value 5\nsetoption name UCI_LimitStrength value true" in Path("told").read_text()


@pytest.mark.parametrize(
    ("option", "cause"), [("UCI_Elo=10", "goes from 1 to 9"), ("UCI_Eol=5", "did you mean UCI_Elo")]
)
def test_an_option_that_the_engine_would_ignore_is_refused(option, cause, chess_run, capsys):
    assert main(["match", chess_run, f"{engine('pass')} option.{option}"]) == 2
    assert cause in capsys.readouterr().err
