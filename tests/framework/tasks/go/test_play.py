import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sgfmill import sgf, sgf_moves

from framework.acting.search.ratings import wilson
from framework.cli import main
from framework.tasks.go.engine import GoEngine
from framework.tasks.go.gtp import Commands
from framework.tasks.go.player import open_go_player
from framework.tasks.go.protocol import Connection
from tests.helpers import as_json, python

GNUGO = shutil.which("gnugo", path=f"{os.environ['PATH']}:/usr/games")
needs_gnugo = pytest.mark.skipif(not GNUGO, reason="needs gnugo")


@pytest.fixture
def talk(go_run):
    def answers(*lines):
        engine = GoEngine(open_go_player(go_run, {"device": "cpu"}), {})
        connection = Connection(lines, out := io.StringIO())
        connection.serve(Commands(engine, connection.input.has_more))
        return [answer.strip() for answer in out.getvalue().split("\n\n")[:-1]]

    return answers


def setting_up(picture):
    rows = picture.split()
    places = [(c, f"{'ABCDEFG'[x]}{len(rows) - y}") for y, row in enumerate(rows) for x, c in enumerate(row)]
    return [f"boardsize {len(rows)}", *(f"play {'b' if c == 'X' else 'w'} {at}" for c, at in places if c != ".")]


def test_the_command_speaks_the_protocol_and_nothing_else(go_run):
    script = "1 protocol_version\r\n\n# a comment\n2\tname # another\nboardsize 9\ngenmove B\nquit\nname\n"
    done = python("-m", "framework", "gtp", go_run, "--rank", "3d", input=script)
    assert re.fullmatch(r"=1 2\n\n=2 Moyo\n\n= \n\n= [A-J]\d\n\n= \n\n", done.stdout), done.stderr


def test_bad_commands_get_a_question_mark_and_change_nothing(talk):
    bad = "7|fly|_set_handicap a b|boardsize 25|boardsize x|komi nan|komi 1e999|play b|play red A1|play b I1|play b A8"
    bad += "|play w D4|genmove|genmove x|fixed_handicap 2|set_free_handicap A1 A2|loadsgf ~none/x|final_status_list x"
    _, before, *answers, after = talk("play b d4", "showboard", *bad.split("|"), "showboard")
    assert [answer[0] for answer in answers] == ["?"] * len(bad.split("|"))
    assert before == after
    assert " 4 . . . X . . . 4" in after


def test_suicide_and_ko_are_refused_and_undo_brings_stones_back(talk):
    ko = setting_up(".XO.. XO.O. .XO.. ..... .....")
    answers = talk(*ko, "showboard", "play b C4", "play w B4", "play w A5", "undo", "showboard")[len(ko) :]
    assert answers[1:5] == ["=", "? illegal move", "? illegal move", "="]
    assert answers[0] == answers[-1]
    assert talk("fixed_handicap 2", "undo") == ["= C3 E5", "? cannot undo"]


@needs_gnugo
def test_fixed_handicaps_are_those_of_gnu_go(talk):
    sizes = sorted({*range(5, 20)} - {12})  # on 12 lines it takes the fourth line, and the protocol the third
    lines = [line for size in sizes for n in range(1, 11) for line in (f"boardsize {size}", f"fixed_handicap {n}")]
    theirs = subprocess.check_output([GNUGO, "--mode", "gtp"], input="\n".join([*lines, "quit\n"]), text=True)
    for size, ours, other in zip(lines[::2], talk(*lines)[1::2], theirs.split("\n\n")[1::2], strict=False):
        assert ours[0] == other[0] == "?" or set(ours.split()) == set(other.split()), size


def test_free_handicaps(talk):
    assert len(set(talk("boardsize 9", "place_free_handicap 12")[1].split()[1:])) == 12
    answers = talk("set_free_handicap A1 A1", "set_free_handicap A1 pass", "set_free_handicap A1 B2", "play w B2")
    assert [answer[0] for answer in answers] == ["?", "?", "=", "?"]


def test_loadsgf_stops_before_a_move(talk):
    Path("my game.sgf").write_text("(;SZ[5]KM[3.5]AB[aa][bb];W[cc];B[dd];W[ee])")
    answers = talk("loadsgf my game.sgf 2", "showboard", "undo", "undo", "final_score", "loadsgf my game.sgf")
    assert answers[1].splitlines()[2:6] == [" 5 X . . . . 5", " 4 . X . . . 4", " 3 . . O . . 3", " 2 . . . . . 2"]
    assert [answers[0], *answers[2:]] == ["= black", "=", "? cannot undo", "= B+19.5", "= black"]


def test_loadsgf_knows_whose_turn_a_problem_is(talk):
    Path("g.sgf").write_text("(;SZ[5]AB[aa]AW[bb]PL[W])")
    assert talk("loadsgf g.sgf") == ["= white"]


def test_it_passes_when_the_game_is_settled_and_not_before(talk):
    assert talk(*setting_up(".XXO. XXXOO .XXO. XXXOO .XXO."), "genmove b", "genmove w")[-2:] == ["= pass"] * 2
    assert talk(*setting_up(".XXO. XXXOO .X.OO XXXOO .XXO."), "play w pass", "genmove b")[-1] == "= C3"
    assert talk("play b D4", "play w pass", "genmove b")[-1] != "= pass"
    walls = setting_up("..XO... ..XO... O.XO... ..XO... ..XO.X. ..XO... ..XO...")
    assert talk(*walls, "komi 0.5", "final_score", "final_status_list dead")[-2:] == ["= W+7.5", "= A5 F3"]


def test_wilson_gives_the_published_intervals():
    # Newcombe 1998, table II
    assert wilson(81 / 263, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)
    assert wilson(0, 20) == pytest.approx([0, 0.1611], abs=1e-4)


def saved_games(folder):
    return [sgf.Sgf_game.from_bytes(path.read_bytes()) for path in sorted(Path(folder).glob("*.sgf"))]


def test_a_checkpoint_splits_each_pair_of_games_with_itself(go_run, capsys):
    flags = ["match", go_run, "--opponent", go_run, "--games", 6, "--board_size", 5, "--out", "games"]
    result = as_json(capsys, *flags)
    assert (result["games"], result["wins"], result["endings"]) == (6, 3, {"scored by area": 6})
    games = [tuple(sgf_moves.get_setup_and_moves(game)[1]) for game in saved_games("games")]
    assert (games[::2], len(set(games))) == (games[1::2], 3)
    Path("games/match.json").unlink()  # as the first release left a match
    assert main(list(map(str, flags))) == 2
    assert "holds the games of another match" in capsys.readouterr().err


@needs_gnugo
def test_a_match_against_gnu_go(go_run, capsys):
    result = as_json(
        capsys, "match", go_run, "--opponent", f"{GNUGO} --mode gtp --level 1 --chinese-rules", "--games", 2
    )
    games = saved_games(result["out"])
    assert [game.get_player_name("b").startswith("GNU Go") for game in games] == [False, True]
    assert result["wins"] == (games[0].get_winner() == "b") + (games[1].get_winner() == "w")
    assert all(ending == "resigned" or ending.startswith("scored by GNU Go") for ending in result["endings"])


def engine(on_genmove):
    script = f"import sys, time\nfor line in sys.stdin:\n if 'genmove' in line: {on_genmove}\n"
    script += " else: print('? no' if 'score' in line else '= x]', end='\\r\\n\\r\\n')"
    return shlex.join([sys.executable, "-uc", script])


@pytest.mark.parametrize(("answer", "ending"), [("resign", "resigned"), ("PASS", "scored by area")])
def test_an_engine_that_gives_up(answer, ending, go_run, capsys):
    flags = ["--games", 2, "--opening_moves", 0, "--board_size", 5]
    result = as_json(capsys, "match", go_run, "--opponent", engine(f"print('= {answer}\\n')"), *flags)
    assert (result["wins"], result["endings"], result["openings"]) == (2, {ending: 2}, 1)
    assert saved_games(result["out"])[0].get_player_name("w") == "x] x]"


@pytest.mark.parametrize(
    ("on_genmove", "cause"),
    [
        ("sys.exit()", "ended without answering"),
        ("time.sleep(99)", "did not answer"),
        ("print('= Z9\\n')", "not a legal move"),
        ("print('hello\\n')", "does not speak GTP"),
    ],
)
def test_an_engine_that_fails_ends_the_match_and_the_game_is_kept(on_genmove, cause, go_run, capsys):
    assert (
        main(["match", go_run, "--opponent", engine(on_genmove), "--timeout", "2", "--out", "games", "--nthread", "2"])
        == 1
    )
    assert cause in capsys.readouterr().err
    assert [game.get_root().get("RE") for game in saved_games("games")] in (["Void"], ["Void"] * 2)


def test_mistakes_are_named(go_run, go_flags, capsys):
    as_json(capsys, "train", *go_flags, "--out", "plain")
    as_json(capsys, "train", "--env", "CartPole-v1", "--total_steps", 1, "--rollout_length", 2, "--out", "cart")
    for words, cause in [
        (["gtp", "cart"], "not a network for Go"),
        (["gtp", "plain", "--rank", "3d"], "--userank"),
        (["gtp", go_run, "--rank", "strong"], "not a rank"),
        (["match", go_run], "--opponent is required"),
        (["match", go_run, "--opponent", "runs/typo"], "is not a checkpoint, and cannot be run"),
        (["review", go_run, "none.sgf"], "cannot read none.sgf"),
        (["review", go_run, "g.sgf", "--out", "g.txt"], "must end in .html"),
    ]:
        assert main(words) == 2
        assert cause in capsys.readouterr().err
