import pytest
from hypothesis import given
from hypothesis import strategies as st
from sgfmill import sgf as sgfmill

from forward_models.go.games import Unusable, read_games
from forward_models.go.ranks import dan, strength
from forward_models.go.results import komi, winner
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
        CLEAN.replace("SZ[19]", "SZ[]GM[Go]KM[]HA[two stones]DT[?]"),
        CLEAN.replace("SZ[19]", "SZ[19x19]KM[750]CA[no such]"),
        CLEAN.replace("[pd]", r"[pd]C[(见[图一\]) A[1\] [黑\] B[cc\] 较好]"),
        CLEAN.replace("[pd]", r"[pd]C[hmm :\]").replace("[3d]", r"[3d]PW[a\]"),
        CLEAN.replace("[pd]", r"[pd]C[like (;GM[1\]SZ[9\]) (this]"),
        CLEAN.replace("[de]", "[de]X1[pp]KGS_W[aa]Black[Lee Sedol]Website[example]").replace("[dp]", "[dp]T1[30]"),
        CLEAN.encode() + bytes(5),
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


def test_a_bad_game_does_not_take_the_next_one_with_it():
    for bad, reason in {"(;B[aa];W[bb]": "cut short", "(;B[aa]" + "(" * 30_000: "nested too deeply"}.items():
        first, second = read(bad + CLEAN)
        assert (first.args[0], second["stones"][:, :2].tolist()) == (reason, STONES)


def test_a_game_that_is_cut_anywhere_does_not_change_the_one_joined_to_it():
    whole = "(;GM[1]SZ[9]PB[Bo]AB[aa];B[cc]C[hello (you)];W[dd])"
    for cut in range(len("(;GM[1]SZ[9]"), len(whole)):
        first, second = read(whole[:cut] + CLEAN)
        assert (first.args[0], second["black"], second["stones"][:, :2].tolist()) == ("cut short", "Ann", STONES)


@pytest.mark.parametrize("filler", ["A1", "1", "C[(]", "\\]A", " ", "éA[", "[]", "A", "(;C[x]", "é\\", "( ", "é ;"])
def test_no_text_takes_quadratic_time(filler):
    """Which would be hours here, and so meet the time limit of every test."""
    assert read(f"(;B[aa]{filler * 200_000})")


@pytest.mark.parametrize(
    ("encoding", "name", "rank", "plane"),
    [
        ("gbk", "柯洁", "P9段", 9),
        ("gbk", "聂卫平", "5段", 5),
        ("big5", "周俊勳", "七段", 7),
        ("cp932", "井山裕太", "九段", 9),
        ("euc_kr", "이세돌", "5단", 5),
        ("utf-8", "天空之城", "15级", 1),
    ],
)
@pytest.mark.parametrize("declared", [False, True])
def test_names_and_ranks_in_other_encodings(encoding, name, rank, plane, declared):
    header = f"PB[{name}]BR[{rank}]PW[{name}]WR[{rank}]" + f"CA[{encoding}]" * declared
    (game,) = read(to_sgf(19, *random_game(0, 19, 60), header).encode(encoding))
    assert (game["black"], game["white_rank"], game["white_dan"]) == (name, rank, plane)


@pytest.mark.parametrize(
    ("declared", "saved", "name"),
    [
        ("EUC-JP", "euc_jp", "井山裕太"),
        ("windows-1251", "cp1251", "Иван"),
        ("KOI8-R", "koi8_r", "Иван"),
        ("ISO-8859-2", "iso8859_2", "Łukasz"),
        ("GBK", "gbk", "柯洁"),
        ("gb2312", "gbk", "朴廷桓喆"),
        ("gb2312", "utf-8", "柯洁"),  # converted by an editor
        ("Shift_JIS", "utf-16", "井山裕太"),
    ],
)
def test_a_declared_encoding_is_honoured(declared, saved, name):
    assert read(f"(;CA[{declared}]PB[{name}];B[pd])".encode(saved))[0]["black"] == name


def test_a_fixed_handicap_without_its_stones_gets_them():
    (bare,), (whole,) = read("(;HA[4];W[qq];B[cc])"), read("(;HA[4]AB[dd][pd][dp][pp];W[qq];B[cc])")
    assert (bare["stones"].tolist(), bare["setup"]) == (whole["stones"].tolist(), 4)
    assert [read(text)[0]["setup"] for text in ("(;HA[2];B[dd];B[pp];W[qq])", "(;HA[1];W[qq])")] == [0, 0]


def test_only_a_chinese_komi_is_counted_in_stones():
    assert [komi(text) for text in ("6.25", "0.75", "3.75", "375", "750")] == [6.25, 0.75, 7.5, 7.5, 7.5]


def test_the_older_ngf():
    text = "GI杯赛|GI李四 初段|GI张三 五段|GI|GI|GI2005-1-2|GI19|GI0|GI0|GI6|GI2|"
    text += "PMABBREER|PMACWCDDC|GI1|IDB[2] 黑中盘胜[EndTxt]"
    (game,) = read(text.replace("|", "\r\n").encode("gbk"), "a.ngf")
    assert game["stones"][:, :2].tolist() == [[73, 1], [39, -1]]
    assert (game["white"], game["black_dan"], game["date"], winner(game["result"])) == ("李四", 5, "2005-01-02", 1)


NGF = "Rated game|19|White Name  5DP|ann  3D*|site|2|0|{}|20170316 [09:51]|5|Black wins!|2|".replace("|", "\r\n")


@pytest.mark.parametrize("stated", ["0", "", "none"])
def test_ngf(stated):
    (game,) = read(NGF.format(stated) + "PMABWREER\r\nPMACBCDDC\r\n", "a.NGF")
    assert game["stones"][:, :2].tolist() == [[72, 1], [288, 1], [73, -1], [39, 1]]
    assert (game["white"], game["white_dan"], game["black"], game["black_dan"]) == ("White Name", 9, "ann", 3)


def test_damaged_gib_and_ngf():
    assert read(NGF.format(0) + "PMABWREER", "a.ngf")[0].args == ("cut short",)
    assert read(NGF.format(0) + "PMABWREER\nPMACB", "a.ngf")[0].args == ("unreadable NGF",)
    assert read("\\GS\nSTO 0 2 1 15 3\n", "a.gib")[0].args == ("cut short",)


@given(st.sampled_from(["gib", "ngf"]), st.text("STOINPMBW0129- \n\\[]=()", max_size=40))
def test_any_gib_or_ngf_gives_a_record_or_a_reason(kind, text):
    (game,) = read((NGF.format(0) if kind == "ngf" else "STO 0 2 1 15 3\n") + text, f"a.{kind}")
    assert isinstance(game, dict | Unusable)


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=3), st.sampled_from([";", "\r\n;", "C[)];", "(;"]))
def test_a_collection_in_any_layout_gives_its_games(seeds, joint):
    games = [to_sgf(9, *random_game(seed, 9, 15)) for seed in seeds]
    text = "".join("(;" + game[2:].replace(";", joint) + ")" * 15 * (joint == "(;") for game in games)
    found = [game["stones"].tolist() for game in read(text, size=9)]
    assert found == [read(game, size=9)[0]["stones"].tolist() for game in games]


def test_gib():
    (game,) = read(
        "\\HS\n\\[GAMEBLACKNAME=ann (5D)\\]\n\\HE\n\\GS\nSTO 0 2 1 15 3\nSKI 0 3\nSTO 0 4 1 3 15\n\\GE\n", "a.GIB"
    )
    assert (game["stones"][:, 1].tolist(), game["black"], game["black_dan"]) == ([1, -1, 1], "ann", 5)
    assert game["stones"][1, 0] == 361


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        pytest.param("(;B[aa]" + ";W[]" * 10_000 + ")", "too long", id="moves"),
        pytest.param("(;" + "AB[aa:ss]" * 10_001 + ")", "too long", id="setup"),
        pytest.param("(;B[aa]" + "(" * 10**7, "nested too deeply", id="depth"),
        ("(;B[aa];W[aa])", "move on an occupied point"),
        ("(;B[R16])", "unreadable coordinate"),
        ("(;B[aa]C[bob [3d]: nice :) ];W[bb])", "unbalanced brackets"),
        ("(;B[aa](;W[bb]);B[cc])", "unbalanced brackets"),
        ("(;B[zz])", "point off the board"),
        ("(;SZ[9];B[aa])", "another board size"),
        ("(;SZ[19:9];B[aa])", "another board size"),
        ("(;GM[2];B[aa])", "not a game of Go"),
        ("(;B[aa];W[bb]", "cut short"),
        ("(;B[aa]C[oh :)", "cut short"),
        ("[Header]\nSize=19", "not a supported format"),
        (bytes(range(256)), "not a supported format"),
        ("", "empty file"),
        (" \r\n".encode("utf-8-sig"), "empty file"),
        ("(;HA[3];W[qq];B[cc])", "handicap without its stones"),
        ("(;HA[4]RU[Chinese];W[qq];B[cc])", "handicap without its stones"),
        ("(;HA[4];W[dd];B[cc])", "handicap without its stones"),
        ("(;HA[12];W[qq];B[cc])", "handicap without its stones"),
    ],
)
def test_an_unusable_game_gives_its_reason(text, reason):
    assert [game.args[0] for game in read(text)] == [reason]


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
        5: [
            "5d",
            "5 Dan",
            "5d*",
            "5d?",
            "5段",
            "五段",
            "5단",
            "５段",
            "5d ama",
            "5d & 9p",
            "5th dan",
            "5d (provisional)",
        ],
        9: ["9d", "10d", "1p", "3P", "P2段", "Honinbo", "Honorary Meijin", "4p, Oza", "2 dan pro", "3DP", "5段P"],
    }
    assert {rank: dan(rank) for ranks in expected.values() for rank in ranks} == {
        rank: value for value, ranks in expected.items() for rank in ranks
    }
    strengths = {
        "十五级": -14,
        "十级": -9,
        "二十级": -19,
        "2.5d": 2,
        "25th Honinbo": 10,
        "Kuksu": 10,
        "P9段": 18,
        "十段": 10,
    }
    assert {rank: strength(rank) for rank in strengths} == strengths
