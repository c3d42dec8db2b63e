import pytest
from hypothesis import given
from hypothesis import strategies as st
from sgfmill import sgf as sgfmill

from forward_models.go.games import Unusable, read_games
from forward_models.go.ranks import dan
from tests.go_reference import random_game, to_sgf

CLEAN = "(;SZ[19]PB[Ann]BR[3d]AB[dd][de];W[pd];B[dp];W[];B[qq])"
STONES = [[60, 1], [79, 1], [72, -1], [288, 1], [361, -1], [320, 1]]


def read(text, name="game.sgf", size=19):
    return list(read_games(name, text if isinstance(text, bytes) else text.encode(), size))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(";", "\r\n ;").replace("][", "]\n["),
        CLEAN.replace("SZ[19]", ""),
        CLEAN.replace("SZ[19]", "SiZe[19]CoPyright[x]").replace("BR", "BlackRank").replace(";W[pd", ";White[pd"),
        CLEAN.replace("SZ[19]", "SZ[19:19]"),
        CLEAN.replace("[dd][de]", "[dd:de]"),
        CLEAN.replace("AB", ";AB[aa];AE[aa]AB"),
        CLEAN.replace(";W[pd]", "W[pd]"),
        CLEAN.replace("W[]", "W[tt]").replace("[dp]", "[dp\r\n]"),
        CLEAN.replace("(;", "("),
        CLEAN.replace("[pd]", r"[pd]C[not (;B[aa\]) a move \\]"),
        CLEAN.replace(";B[qq])", "(;B[qq])(;B[aa];W[bb](;B[cc])))"),
        CLEAN.replace(";B[qq])", ";B[qq];AB[aa];W[bb])"),
        CLEAN.replace("Ann", "José Müller").encode("latin-1"),
        CLEAN.replace("[pd]", "[pd]C[可能]").encode("cp932"),
        CLEAN.replace("[qq]", "[qq]C[成功]").encode("big5"),
        CLEAN.replace("[pd]", r"[pd]C[安 [五段\]: hi]"),
        CLEAN.replace("Ann", "Иван").encode("cp1251"),
        CLEAN.encode().replace(b"Ann", "你若有坐".encode()[:-1]),
        f"Here it is (at last; enjoy):\n{CLEAN}\n-- sent by mail\x1a",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    (game,) = read(text)
    assert (game["stones"][:, :2].tolist(), game["setup"], game["black_dan"]) == (STONES, 2, 3)


def test_a_shift_jis_character_may_end_in_a_backslash():
    (game,) = read("(;TE[第一回 囲碁名人戦 挑戦手合]PC[日本棋院]PB[山田ソ]BR[七段];B[pd];W[dd])".encode("cp932"))
    assert (game["black"], game["black_dan"], len(game["stones"])) == ("山田ソ", 7, 2)


def test_collections_and_deep_nesting():
    deep = "(;SZ[19];B[aa]" + "(;W[]" * 3000 + ")" * 3001
    assert [len(game["stones"]) for game in read(CLEAN + deep + CLEAN)] == [6, 3001, 6]


def test_gib():
    (game,) = read("\\HS\n\\[GAMEBLACKNAME=ann (5D)\\]\n\\HE\n\\GS\nSTO 0 2 1 15 3\nSTO 0 3 2 3 15\n\\GE\n", "a.GIB")
    assert (game["stones"][:, 1].tolist(), game["black"], game["black_dan"]) == ([1, -1], "ann", 5)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(;PB[a])", "no moves"),
        ("(;B[aa];W[aa])", "move on an occupied point"),
        ("(;B[R16])", "unreadable coordinate"),
        ("(;B[zz])", "point off the board"),
        ("(;SZ[9];B[aa])", "another board size"),
        ("(;SZ[19:9];B[aa])", "another board size"),
        ("(;GM[2];B[aa])", "not a game of Go"),
        ("(;B[aa];W[bb]", "cut short"),
        ("(;B[aa]C[oh :)", "cut short"),
        ("[Header]\nSize=19", "not a supported format"),
        (bytes(range(256)), "not a supported format"),
        ("", "not a supported format"),
    ],
)
def test_an_unusable_game_gives_its_reason(text, reason):
    assert [str(game) for game in read(text)] == [reason]


@given(st.text("();[]\\BWASZ:adt19 \n", max_size=40))
def test_any_text_gives_records_or_reasons(text):
    games = read("(;B[aa]" + text)
    assert games
    assert all(isinstance(game, dict | Unusable) for game in games)


@given(seed=st.integers(0, 10**6), comment=st.text("[]\\();BW:a \n", max_size=20))
def test_the_main_line_is_sgfmills(seed, comment):
    game = sgfmill.Sgf_game.from_string(to_sgf(9, {}, random_game(seed, 9, 20)[1]))
    for node in game.get_main_sequence()[:-1:3]:
        node.set("C", comment)
        node.new_child().set_move("b", (0, 0))
    moves = [node.get_move() for node in game.get_main_sequence()[1:]]
    expected = [[81 if p is None else (8 - p[0]) * 9 + p[1], 1 if colour == "b" else -1] for colour, p in moves]
    assert read(game.serialise(), size=9)[0]["stones"][:, :2].tolist() == expected


def test_ranks():
    expected = {
        1: ["", "?", "NR", "13k*", "2 kyu", "15级", "3급", "初段", "1d"],
        5: ["5d", "5 Dan", "5d*", "5d?", "5段", "五段", "5단", "５段", "5d ama", "5d & 9p", "5th dan"],
        9: ["9d", "10d", "1p", "3P", "P2段", "Honinbo", "Honorary Meijin", "4p, Oza", "2 dan pro"],
    }
    assert {rank: dan(rank) for ranks in expected.values() for rank in ranks} == {
        rank: value for value, ranks in expected.items() for rank in ranks
    }
