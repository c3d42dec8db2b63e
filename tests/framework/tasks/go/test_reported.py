"""Situations that users of other Go programs have reported, tried with the network that ships."""

import io
import sys
from pathlib import Path

import pytest
from sgfmill import boards, sgf

from forward_models.go import notation
from framework.cli import main
from tests.helpers import as_json

STONES = "HA[3]KM[0.5]AB[pd][dp][pp]"
HANDICAP = f"(;SZ[19]{STONES};W[dd];B[aa];W[qf];B[as];W[nc];B[sa];W[cn];B[ss])"


def answers(monkeypatch, capsys, *commands):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join([*commands, "quit\n"])))
    capsys.readouterr()
    assert main(["gtp", "builtin", "--simulations", "0"]) == 0
    return [answer[1:].strip() for answer in capsys.readouterr().out.split("\n\n")[: len(commands)]]


def review(capsys, record, out="review.html"):
    Path("game.sgf").write_text(record, encoding="utf-8")
    return as_json(capsys, "review", "builtin", "game.sgf", "--simulations", 4, "--out", out, "--replace")


def test_variations_keep_off_the_handicap_stones_and_have_the_right_colours(capsys):
    """9beach/analyze-sgf#4, lightvector/KataGo#396, online-go/online-go.com#1725."""
    found = review(capsys, HANDICAP, "review.sgf")
    assert found["by_move"][0]["black_wins"] > 0.9 and found["worst"]["black"]

    def walk(node, board, mover):
        for child in node:
            (colour, point), following = child.get_move(), board.copy()
            assert colour == mover and not child.has_setup_stones()
            following.play(*point, colour)  # which raises on an occupied point
            walk(child, following, "b" if mover == "w" else "w")

    root, board = sgf.Sgf_game.from_bytes(Path("review.sgf").read_bytes()).get_root(), boards.Board(19)
    board.apply_setup(*root.get_setup_stones())
    walk(root, board, "w")


def test_a_review_goes_by_the_records_komi(capsys):
    """pnprog/goreviewpartner#18 and #71, leela-zero/leela-zero#1018."""
    low, high, empty = (review(capsys, f"(;SZ[19]KM[{komi}];B[pd])")["by_move"][0] for komi in (0.5, 7.5, ""))
    assert 4 < low["score"] - high["score"] < 10 and low["black_wins"] > high["black_wins"]
    assert abs(high["score"]) < 5 and abs(empty["score"]) < 5


def test_a_move_on_a_stone_is_named(capsys):
    """lightvector/KataGo#911, online-go/online-go.com#1953."""
    Path("game.sgf").write_text("(;SZ[19];B[pd];W[dd];B[dd];W[dp])")
    assert main(["review", "builtin", "game.sgf", "--out", "review.html"]) == 2
    assert "move 3" in capsys.readouterr().err


@pytest.mark.parametrize("passes", [0, 1, 2])
def test_the_dead_stones_stay_dead_after_passes_and_other_questions(passes, monkeypatch, capsys):
    """lightvector/KataGo#366, pasky/pachi#45 and #63."""
    rows = [
        "..XO.....",
        "..XO.....",
        ".OXO..X..",
        "..XO.....",
        "XXXOOOOOO",
        "..XO.....",
        "..XO.....",
        "..XO.....",
        "..XO.....",
    ]
    colours = {"X": "b", "O": "w"}
    stones = [f"play {colours[mark]} {notation.vertex(at, 9)}" for at, mark in enumerate("".join(rows)) if mark != "."]
    ending = [
        *["play b pass", "play w pass"][:passes],
        "final_status_list dead",
        "final_score",
        "final_status_list dead",
    ]
    before, score, after = answers(monkeypatch, capsys, "boardsize 9", "komi 0", *stones, *ending)[-3:]
    assert (sorted(before.split()), score, after) == (["B7", "G7"], "W+27", before)
