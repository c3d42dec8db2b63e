"""What a review names, and how it sums up a folder."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from sgfmill import sgf

from forward_models.go import notation
from forward_models.go.board import Board
from forward_models.go.rules import BLACK, WHITE
from framework.cli import main
from framework.tasks.go.player import open_go_player
from framework.tasks.go.review import folder, opinions
from framework.tasks.go.review.lessons import lessons_of
from tests.forward_models.go.test_proofs import SEKIS, drawn
from tests.framework.tasks.go.test_engine import NAMED, counter  # noqa: F401
from tests.helpers import as_json

GAME = "(;SZ[7]KM[0]PB[a\\]b];B[aa]C[ha \\\\];W[dd];B[];W[cd];B[ba])"
LADDER = "(;SZ[9]KM[7.5]AB[ed][de][fe][ff]AW[ee][gc];W[ef];B[eg];W[df];B[cf];W[dg];B[dh];W[cg];B[bg])"


@pytest.fixture
def review(counter, capsys):  # noqa: F811
    return lambda *words: as_json(capsys, "review", counter, *NAMED, "--simulations", 0, *words)


@pytest.fixture
def refusal(counter, capsys):  # noqa: F811
    def message(*words):
        assert main(["review", counter, *NAMED, *words]) == 2
        return capsys.readouterr().err

    return message


@pytest.mark.parametrize("simulations", [0, 8])
def test_a_review_names_the_worst_moves(simulations, review):
    Path("g.sgf").write_text(GAME)
    flags = ["g.sgf", "--simulations", simulations, "--out"]
    worst = review(*flags, "r.sgf")["worst"]
    assert review(*flags, "r.html")["worst"] == worst == review(*flags, "r.sgf")["worst"]
    assert worst["black"][0]["points_lost"] > 3
    page = json.loads(re.search(r'application/json">(.*?)</script>', Path("r.html").read_text("utf-8"))[1])
    assert (len(page["opinions"][-1]["owners"]), page["opinions"][-1]["score"] < 0) == (49, True)
    game = sgf.Sgf_game.from_bytes(Path("r.sgf").read_bytes())
    nodes = game.get_main_sequence()
    assert [node.get_move() for node in nodes] == [
        node.get_move() for node in sgf.Sgf_game.from_string(GAME).get_main_sequence()
    ]
    assert (game.get_player_name("b"), nodes[1].get("C")[:6]) == ("a]b", "ha \\\n\n")
    assert "A KataGo network judges better" in page["judge"] and page["judge"] in nodes[0].get("C")
    for mistake in worst["black"]:
        played, better = nodes[mistake["move"] - 1]
        row, column = better.get_move()[1]
        assert f"Better is {'ABCDEFG'[column]}{row + 1}." in played.get("C")
        assert mistake["better"] in played.get("C")


def test_json_has_every_move_and_a_pass_has_no_loss(review):
    Path("g.sgf").write_text(GAME)
    moves = review("g.sgf")["by_move"]
    assert [(each["move"], each["side"], each["played"]) for each in moves] == [
        *[(1, "black", "A7"), (2, "white", "D4"), (3, "black", "pass"), (4, "white", "C4"), (5, "black", "B7")]
    ]
    assert [each["points_lost"] is None for each in moves] == [False, False, True, False, False]
    for each in moves:
        assert each["mistake"] == ((each["points_lost"] or 0) >= 2) == (each["variation"][:1] == [each["best"]])


def test_a_review_never_replaces_a_record(refusal):
    for name in ("g.sgf", "other.sgf"):
        Path(name).write_text(GAME)
        assert ("would replace" in refusal("g.sgf", "--out", name), Path(name).read_text()) == (True, GAME)


@pytest.mark.parametrize(("deep_loss", "is_named"), [(0.5, False), (3.0, True)])
def test_only_a_deeper_search_names_a_mistake(deep_loss, is_named, counter, monkeypatch):  # noqa: F811
    def judge(player, board, colour, budget):
        """The centre is best, and the shallow search thinks nine points less of the corner."""
        loss = (deep_loss if budget.simulations == 40 else 9.0) * (board.colours()[0] == BLACK)
        estimates = {"value": np.zeros(()), "score": np.array(-loss), "ownership": np.zeros(49)}
        return opinions._Judgement([24 + len(board.moves)], estimates)

    monkeypatch.setattr(opinions, "_judge", judge)
    player, game = open_go_player(counter, {"model_name": NAMED[1]}), Board(7)
    player.limit(10)
    game.play(0, BLACK)
    first, _ = opinions.opinions_of(player, game)
    assert (first["points_lost"], first.get("better")) == (deep_loss, [24, 25] if is_named else None)


def test_a_point_that_is_missed_again_is_one_lesson_until_it_is_played():
    game = Board(9)
    for name in ["A1", "J9", "A2", "J8", "A3", "J7", "A4", "E5", "A5", "J6"]:
        game.play(notation.point_of(name, 9), game.mover)
    found = [{"mover": BLACK if ply % 2 == 0 else WHITE} for ply in range(11)]
    for ply, better, loss in [(0, "E5", 3), (1, "E5", 9), (2, "C8", 4), (4, "E6", 7), (6, "E5", 5), (8, "E4", 2)]:
        found[ply] |= {"better": [notation.point_of(better, 9)], "points_lost": loss}
    assert lessons_of(game, found, BLACK, "points_lost") == [[4, 6, 0], [2], [8]]
    assert lessons_of(game, found, WHITE, "points_lost") == [[1]]


def test_a_dead_ladder_is_never_advised_and_is_one_lesson(capsys):
    Path("g.sgf").write_text(LADDER)
    found = as_json(capsys, "review", "builtin", "g.sgf", "--simulations", 8, "--out", "r.sgf")
    runs = found["by_move"][::2]
    assert all(each["best"] != each["played"] and each["place"] is None for each in runs)
    assert Path("r.sgf").read_text().count("runs in a ladder that does not work") == 4
    assert [len(lesson["also_at"]) + 1 for lesson in found["worst"]["white"]] == [sum(each["mistake"] for each in runs)]


@pytest.mark.parametrize("colour", [BLACK, WHITE])
def test_no_player_breaks_a_seki(colour, go_run):
    board = drawn(SEKIS["without eyes"][:30] + "......... " * 6)
    candidates = open_go_player(go_run, {}).candidates(board, colour)
    assert candidates[:-1].any() and not candidates[[0, 4]].any()


def write_games(name="games"):
    Path(name, "old").mkdir(parents=True)
    ann_is_black = (
        "(;SZ[7]KM[0]PB[Ann]PW[<b>Bo</b>]DT[2020-02-02]RE[W+R];B[aa];W[dd];B[ba];W[cd];B[];W[ee];B[ab];W[ec];B[ga])"
    )
    Path(name, "one.sgf").write_text(ann_is_black)
    Path(name, "one again.sgf").write_text(ann_is_black)
    two = "(;SZ[7]PB[Cy]PW[ANN]DT[2019-01-01];B[dd];W[gg])(;SZ[7]PB[Cy]PW[Di];B[cc])"
    Path(name, "old", "two.sgf.gz").write_bytes(gzip.compress(two.encode()))
    Path(name, "nine.sgf").write_text("(;SZ[9]PB[Ann];B[aa])")
    Path(name, "notes.txt").write_text("Play more.")
    Path(name, "three.sgf").write_text("(;SZ[7]PB[Ann]PW[Ed]DT[2021-03-03];B[])")


def test_a_folder_sums_up_the_player_with_the_most_games(review):
    write_games()
    found = review("games", "--out", "out/all.html")
    assert (sum(found["skipped"].values()), len(found["games"])) == (3, 3)
    (ann,) = found["players"]
    by_file = {game["file"]: game["by_move"] for game in found["games"]}
    ours = [move for game in ann["by_game"] for move in by_file[game["file"]] if move["side"] == game["side"]]
    losses = [move["points_lost"] for move in ours if move["played"] != "pass"]
    assert [(game["side"], game["moves"]) for game in ann["by_game"]] == [("white", 1), ("black", 4), ("black", 0)]
    assert (ann["name"], ann["moves"], ann["points_lost_a_move"]) == ("Ann", 5, pytest.approx(np.mean(losses)))
    # On 7 lines, the opening has 50 * 49 / 361 moves.
    assert [phase["moves"] for phase in ann["by_phase"].values()] == [3, 2, 0]
    assert ann["worst"][0]["points_lost"] == max(losses)
    page = Path("out/all.html").read_text("utf-8")
    assert "<b>" not in page and "against &lt;b&gt;Bo" in page
    assert all(Path("out", link).is_file() for link in re.findall(r'href="(.*?)#', page))
    assert review("games", "--player", "di|nobody")["players"][0]["by_game"][0]["opponent"] == "Cy"
    assert len(review("games/old/two.sgf.gz", "--player", "Cy")["games"]) == 2


def test_a_folder_searches_only_what_is_new(review, monkeypatch):
    write_games()
    searched, opinions_of = [], folder.opinions_of
    monkeypatch.setattr(folder, "opinions_of", lambda *given: searched.append(1) or opinions_of(*given))
    first = review("games", "--out", "games/all.html")
    assert (review("games", "--out", "games/all.html"), len(searched)) == (first, 3)
    Path("games/new.sgf").write_text("(;SZ[7]PB[Ann];B[bb])")
    Path("games/three.sgf").write_text("(;SZ[7]KM[3]PB[Ann]PW[Ed]DT[2021-03-03];B[])")
    review("games", "--out", "games/all.html")
    assert len(searched) == 5
    review("games", "--out", "games/all.html", "--simulations", 2)
    assert len(searched) == 9


def test_a_folder_names_what_is_wrong(refusal):
    write_games()
    Path("empty").mkdir()
    Path("all").mkdir()
    Path("all/g.sgf").write_text("(;SZ[7]PB[a]PW[b];B[aa])(;SZ[7]PB[c]PW[d];B[bb])")
    assert "no game is of --player 'Zed'; some are of 'Ann'" in refusal("games", "--player", "Zed")
    assert "must end in .html" in refusal("games", "--out", "r.sgf")
    assert "no usable game of Go: no files found" in refusal("empty")
    assert "give --player" in refusal("all")
    assert not list(Path().glob("review*"))
