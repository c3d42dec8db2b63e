"""PGN as programs and people save it."""

import codecs
import gzip
import json
import math
import shutil
import warnings
from pathlib import Path

import pyspiel
import pytest
from hypothesis import given
from hypothesis import strategies as st

import framework as rl
from forward_models import ForwardModelError, IndexedDataset
from forward_models.data.sources import zstd
from forward_models.records import pgn, pieces, reading
from forward_models.records.index import index_games
from forward_models.records.move_lists import MoveLists
from tests.toy_chess import as_pgn, random_board, rated_game
from tests.toy_games import Pile

HEADER = '[Event "x"]\n[White "Hübner, R"]\n[Black "Bo"]\n[Result "1-0"]\n\n'
MOVES = ["e4", "e5", "Nf3", "Nc6", "Bb5", "Nf6", "O-O"]
PLAIN = "1. e4 e5 2. Nf3 Nc6 3. Bb5 Nf6 4. O-O 1-0\n\n"
OTHER = '[Event "y"]\n[White "Cy"]\n[Result "0-1"]\n\n1. d4 {fine} d5 0-1\n\n'


def read(data, game="chess", name="g.pgn", **more):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return list(rl.read_games(name, game, **more))


def skipped(*sources, game="chess", **more):
    report = index_games(sources, "d", "out", MoveLists(game), replace=True, **more)
    listing = Path("out/d_skipped.jsonl")
    lines = map(json.loads, listing.read_text().splitlines() if listing.exists() else [])
    return report.games, [(line["game"], line["reason"]) for line in lines]


@pytest.mark.parametrize(
    "movetext",
    [
        "1. e4 { [%clk 0:05:00] } 1... e5 {\n[%eval 0.2]\n[%clk 0:05:00] } 2. Nf3?! Nc6!! 3. Bb5+ Nf6 4. O-O 1-0",
        "1.e4 $1 e5$2 (1...c5 {a (bracket} 2.Nf3 (2.c3 -- 3.Z0) 1-0) 2.Nf3 += Nc6 ± 3.Bb5 N [#] Nf6 4.0-0 +- 1-0",
        "1. e2e4 e7-e5 2. Ng1f3 Nb8-c6 3. f1b5 g8f6 4. e1g1 {White wins} 1-0 {a remark}",
        "1 Pe4 e5 2 ♘f3 2… ♞c6 3. Bb5 3....Nf6 ; the rest {of a line\n% and 1-0 this one\n4. o-o 1–0\n------\n",
        '{First\n[Event "quoted"]\n} 1.\u00a0e4 e5 2.\nNf3 Nc6\r3. Bb5 Nf6 4. e1h1',
        f"\n\n\n{PLAIN}\x1a",
    ],
)
def test_one_game_in_many_hands(movetext):
    first, second = read(f"{HEADER}{movetext}\n{OTHER}")
    assert (first.names, first.info["white"], first.info["outcome"]) == (MOVES, "Hübner, R", 1)
    assert (second.names, second.info["white"], second.info["outcome"]) == (["d4", "d5"], "Cy", -1)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode("cp1252"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n\n", "\n").encode(),
        lambda text: text.replace("]\n", "]\n\n").encode(),
        lambda text: text.replace("\n", " ").encode(),
        lambda text: text.replace("[Event", "\ufeff[Event").encode(),  # files that were joined
    ],
)
def test_a_file_as_it_is_really_saved_gives_the_same_games(save, monkeypatch):
    clean = [(game.moves, game.info) for game in read((HEADER + PLAIN + OTHER) * 20)]
    monkeypatch.setattr(pieces, "PIECE_BYTES", 200)
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 77)
    assert [(game.moves, game.info) for game in read(save((HEADER + PLAIN + OTHER) * 20))] == clean


def test_tags_keep_their_text():
    tags = r'[White "a \"b\" ] c"][Black "d "e" f"]' + '\n[Site "C:\\"]\n[WhiteElo "2690:2222"]\n[Own_Tag "Карлсен"]\n'
    (game,) = read((tags + PLAIN).encode("cp1251"), encoding="cp1251")
    assert [game.info[key] for key in ("white", "black", "site", "Own_Tag")] == [
        'a "b" ] c',
        'd "e" f',
        "C:\\",
        "Карлсен",
    ]
    assert read(pgn.write({"White": 'x"]\n[Black "\\', "Result": "*"}, MOVES))[0].info["white"] == 'x"] [Black "\\'


def test_promotions_en_passant_and_a_set_up():
    fen = '[Variant "From Position"][Setup "1"][FEN "4k3/P6P/8/8/5p2/8/1p4P1/4K3 w - - 0 1"]\n'
    (game,) = read(f"{fen}1. g4 fxg3 e.p. 2. a8N b1=q+ 3. Ke2 Qb2+ 4. Kf3 Ke7 5. h8/R *")
    assert game.names == ["g4", "fxg3", "a8=N", "b1=Q+", "Ke2", "Qb2+", "Kf3", "Ke7", "h8=R"]
    assert (game.state(0).fen()[:7], game.state(-1).board[0, 7], math.isnan(game.info["outcome"])) == (
        "4k3/P6P",
        4,
        True,
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{HEADER}1. e4 {{never closed e5 1-0", "a comment that never closes"),
        (f"{HEADER}1. e4 (1. d4 e5 1-0", "unbalanced brackets"),
        (f"{HEADER}1. e4 ) e5 ( 1-0", "unbalanced brackets"),
        (f"{HEADER}1. e4 1-0 e5 2. Nf3", "moves after the result"),
        (f"{HEADER}1. e4 -- 2. d4 1-0", "null move"),
        (f"{HEADER}1. e4 Z0 2. d4 1-0", "null move"),
        (f"{HEADER}1. e5 1-0", "illegal move"),
        (f"{HEADER}1. Sf3 1-0", "unreadable move"),
        (f"{HEADER}1. d4 d5 2. Nf3 e6 3. Nd2 1-0", "ambiguous move"),
        (f"{HEADER}1. f3 e5 2. g4 Qh4 3. a3 1-0", "move after the end"),
        (f'[Variant "Atomic"]\n{HEADER}{PLAIN}', "the variant Atomic"),
        (f'[FEN "8/8/8/8/8/8/8/8 w - - 0 1"]\n{HEADER}{PLAIN}', "impossible FEN"),
        ('[Event "no moves"]\n[Result "*"]\n', "no moves"),
    ],
)
def test_a_bad_game_is_skipped_by_its_reason_and_costs_no_other(text, reason):
    Path("g.pgn").write_text(f"{HEADER}{PLAIN}{text}\n\n{OTHER}")
    assert skipped("g.pgn") == (2, [(2, reason)])
    if reason != "no moves":
        with pytest.warns(UserWarning, match=f"1 skipped: {reason}"):
            assert len(list(rl.read_games("g.pgn", "chess"))) == 2


def test_the_board_knows_the_result_better_than_the_tag():
    games = read(f'{HEADER}1. f3 e5 2. g4 Qh4# 1-0\n{HEADER}1. e4 0-1\n[Result "0-0"]\n1. e4 0-0')
    assert [str(game.info["outcome"]) for game in games] == ["-1.0", "nan", "nan"]


@given(st.lists(st.sampled_from([*'{}()[]";%$\n .\\*', "[A ", '"]', "1.", "e4", "e5", "1-0", "\xe2", "e.p", "O-O"])))
def test_no_text_crashes_the_reader(parts):
    with warnings.catch_warnings(action="ignore"):
        assert read(OTHER + "".join(parts))[0].names == ["d4", "d5"]


def test_random_games_have_the_moves_that_python_chess_wrote():
    boards = [random_board(seed, 300) for seed in range(12)]
    games = read("".join(map(as_pgn, boards)))
    assert [game.state(-1).fen() for game in games] == [board.fen() for board in boards]


def othello_with_a_pass():
    state = pyspiel.load_game("othello").new_initial_state()
    while not state.is_terminal():
        state.apply_action(state.legal_actions()[0])
    assert 64 in state.history()
    return state


@pytest.mark.parametrize("passes", ["", "PA", "--", "pass"])
def test_othello_with_its_passes_left_out_or_written(passes):
    state = othello_with_a_pass()
    names = [passes if action == 64 else f"{'ABCDEFGH'[action % 8]}{action // 8 + 1}" for action in state.history()]
    header = '[Black "Bea"]\n[White "Walt"]\n[Result "20-44"]\n'
    whole, part = read(f"{header}{' '.join(names)}\n\n{header}1. D3 C3 20-44\n", "openspiel:othello")
    assert (whole.moves, whole.info["outcome"], whole.info["black"]) == (state.history(), state.returns()[0], "Bea")
    assert (whole.stored["movers"] == -1).tolist() == [action == 64 for action in state.history()]
    assert (part.info["outcome"], part.state(2).history()) == (-1, [19, 18])


@pytest.mark.parametrize("tags", ['[White "A"][Black "B"]', '[Black "A"][White "B"]'])
def test_in_a_game_without_sides_the_first_player_is_named_first(tags):
    (game,) = read(f"{tags}\n1. 3 3 2. 0 1 1-0", "connect_four")
    assert (game.moves, game.info["first"], game.info["outcome"]) == ([3, 3, 0, 1], "A", 1)


TEXT = "".join(map(rated_game, range(30))).encode()


def test_zstd_in_several_frames_after_a_skippable_one():
    skippable = bytes.fromhex("502a4d180400000000000000")
    data = b"".join(skippable + zstd.compress(part) for part in (TEXT[:5000], TEXT[5000:]))
    assert len(read(data, name="g.pgn.zst")) == 30
    Path("games").mkdir()
    Path("games/g.PGN").write_bytes(TEXT)
    tar = Path(shutil.make_archive("all", "tar", ".", "games")).read_bytes()
    assert read(zstd.compress(tar), name="all.tar.zst")[0].info["source"] == "all.tar/games/g.PGN"


def test_a_broken_download_gives_its_whole_games():
    cut = TEXT.index(b" 7. ", 10_000)
    Path("g.pgn").write_bytes(TEXT[:cut])
    whole = TEXT[:cut].count(b"[Event") - 1
    assert skipped("g.pgn") == (whole, [(whole + 1, "cut short")])
    Path("g.pgn.zst").write_bytes(zstd.compress(TEXT[:cut]) + zstd.compress(TEXT[cut:])[:-20])
    assert skipped("g.pgn.zst") == (whole, [(None, "damaged or unreadable file")])


def test_pieces_and_processes_change_nothing(monkeypatch):
    Path("g.pgn.gz").write_bytes(gzip.compress(TEXT + f"{HEADER}1. e5 1-0\n".encode()))
    whole, digest = skipped("g.pgn.gz"), IndexedDataset(["d_train", "d_test"], "out").digest
    for module, name in ((pieces, "PIECE_BYTES"), (pieces, "BLOCK_BYTES"), (reading, "JOB_BYTES")):
        monkeypatch.setattr(module, name, 900)
    monkeypatch.setattr("forward_models.data.sources.MAX_FILE_BYTES", 5000)
    assert skipped("g.pgn.gz", processes=1) == whole == (30, [(31, "illegal move")])
    assert IndexedDataset(["d_train", "d_test"], "out").digest == digest


def test_other_files_are_named(monkeypatch):
    monkeypatch.setattr(pieces, "MAX_GAME_BYTES", 2**19)
    files = {"a.png": b'\x89PNG\0[a "', "b.pgn": b" \n", "c.pgn": b"e4 " * 10**6, "d.json": b'{\n"a": 1}'}
    for name, data in files.items():
        Path(name).write_bytes(data)
    with pytest.raises(ForwardModelError, match=r"2 skipped: not a supported.*empty file.*without a new game"):
        skipped(*files)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("180+2", 260), ("40/7200:3600", 7200), ("20/600", 1200), ("30/600:300+10", 1000), ("-", math.inf), ("?", None)],
)
def test_time_controls(text, seconds):
    assert (None if math.isnan(found := pgn.seconds(text)) else found) == seconds


def test_only_a_forced_pass_may_be_left_out():
    Path("g.jsonl").write_text('{"actions": ["e4", "f6", "Qh5+", "a3"]}\n{"actions": ["e4"]}\n')
    assert skipped("g.jsonl") == (1, [(1, "illegal move")])


@pytest.mark.parametrize("tags", ['[White "W"][Black "B"][Result "1-0"]', '[Black "B"][White "W"][Result "0-1"]'])
def test_the_score_in_othello_follows_the_order_of_the_tags(tags):
    (game,) = read(f"{tags}\n1. D3 C3", "openspiel:othello")
    assert (game.info["black"], game.info["outcome"]) == ("B", -1)


@pytest.mark.parametrize("spelling", ["{}-1", "x({},1)", "{}.1", "take {}"])
def test_names_that_pgn_cannot_hold_are_refused(spelling):
    game = Pile()
    game.action_name = lambda state, action: spelling.format(action)
    with pytest.raises(ForwardModelError, match="PGN cannot hold"):
        read(f'[White "A"]\n1. {spelling.format(2)} {spelling.format(0)} *', game)


@pytest.mark.parametrize("tags", ['[Player2 "B"][Player1 "A"]', '[White "A"][Black "B"]'])
def test_a_game_names_its_own_sides(tags):
    game = Pile()
    game.sides = "Player 1", "Player 2"
    (record,) = read(f"{tags}\n1. 0 1 *", game)
    assert (record.info["player1"], record.info["player2"]) == ("A", "B")


def test_json_lines_of_a_users_program():
    lines = [{"version": 1}, {"game": "tests.toy_games:Pile", "actions": [0]}, {"actions": [1], "player": "1"}]
    Path("g.jsonl").write_text("\n".join(map(json.dumps, lines)))
    reasons = [(1, "a line without actions"), (3, "a damaged line of JSON")]
    assert skipped("g.jsonl", game="tests.toy_games:Pile") == (1, reasons)
    (game,) = read('{"actions": ["Q16", 0, "pass"], "score": -1}', "go", "go.jsonl")
    assert (game.names, game.info["result"]) == (["Q16", "A19", "pass"], "W+")
