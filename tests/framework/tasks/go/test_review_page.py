"""The pages of a review, in a browser."""

import json
import re
from pathlib import Path

import pytest

from forward_models.go import notation
from framework.tasks.go.review.opinions import _captures
from framework.tasks.go.review.page import review_as_page
from framework.tasks.go.review.review import Review
from tests.framework.tasks.go.test_engine import NAMED, counter  # noqa: F401
from tests.framework.tasks.go.test_review import write_games
from tests.helpers import as_json

HOSTILE = "</script><img src=x onerror=document.write(1)> & {{game}} <!--"
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}


@pytest.fixture
def visit(browser):
    errors, tabs = [], []

    def opened(name, address="", screen=LAPTOP):
        tabs.append(tab := browser.new_page(viewport=screen, has_touch=screen is PHONE, offline=True))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(Path(name).absolute().as_uri() + address)
        return tab

    yield opened
    for tab in tabs:
        tab.close()
    assert not errors


@pytest.fixture
def hostile(go_run, capsys):
    Path("g.sgf").write_text(f"(;SZ[7]PB[{HOSTILE}];B[ba];W[aa];B[ab]C[{HOSTILE}];W[];B[dd])")
    assert as_json(capsys, "review", go_run, "g.sgf", "--simulations", 4, "--out", "page.html")["moves"] == 5
    return "page.html"


@pytest.fixture
def missed():
    """With the third move, Black should have taken the stone in the corner, and White would then play beside it."""
    Path("g.sgf").write_text("(;SZ[19];B[ba];W[aa]C[Now take it.];B[dd];W[ab])")
    game, record = notation.open_game("g.sgf")
    usual = {"best": 180, "choices": [[180, 0.5]], "black_wins": 0.5, "score": 1.0, "owners": "4" * 361}
    opinions = [{"mover": (-1) ** ply, "points_lost": 0.0, **usual} for ply in range(5)]
    line = [19, 20, 361]
    opinions[2] |= {"better": line, "captures": _captures(game.after(2), line, 1), "points_lost": 6.0}
    review = Review(game, record, opinions, "points_lost", "Judged by hand.")
    Path("page.html").write_text(review_as_page(review), encoding="utf-8")
    return "page.html"


def stones(tab):
    return set(tab.eval_on_selector_all(".stone", "all => all.map(s => `${s.cx.baseVal.value},${s.cy.baseVal.value}`)"))


def test_a_review_holds_each_position_and_the_record_as_data(hostile):
    text = Path(hostile).read_text(encoding="utf-8")
    assert (text.count("</script>"), "<img" in text, "http://" in text) == (2, False, False)
    game = json.loads(re.search(r'application/json">(.*?)</script>', text)[1])
    assert (game["black"], game["comments"], len(game["opinions"])) == (HOSTILE, {"3": HOSTILE}, 6)
    assert all(0 <= opinion["black_wins"] <= 1 for opinion in game["opinions"])
    choices = dict(game["opinions"][3]["choices"])
    assert 0.8 < sum(choices.values()) < 1.01
    assert not choices.keys() & {0, 1, 7}  # suicide, and two stones


def test_the_records_text_stays_text(hostile, visit):
    tab = visit(hostile, "#3")
    assert (stones(tab), tab.locator("img").count()) == ({"1,0", "0,1"}, 0)
    assert (tab.inner_text("#turn"), tab.inner_text("#comment")) == ("Move 4 of 5: White to play", HOSTILE)


def test_a_variation_captures_is_stepped_through_and_ends(missed, visit):
    tab = visit(missed)
    assert tab.is_disabled("#vary")
    tab.click("#worst button")
    tab.click("#vary")
    assert (stones(tab), tab.locator(".heat").count()) == ({"1,0", "0,1"}, 0)
    tab.keyboard.press("ArrowRight")
    assert (stones(tab), tab.locator(".number").all_text_contents()) == ({"1,0", "0,1", "1,1"}, ["1", "2"])
    tab.click("#last")
    tab.click("#next")
    assert tab.inner_text("#turn") == "Instead of move 3: step 3 of 3, pass"
    for leave in (lambda: tab.click("#leave"), lambda: tab.keyboard.press("Escape"), lambda: tab.click("#back")):
        leave()
        assert (stones(tab), tab.locator(".heat").count(), tab.is_visible("#leave")) == ({"1,0", "0,0"}, 1, False)
        tab.click("#vary")


def test_the_address_follows_the_move_both_ways(missed, visit):
    tab = visit(missed, "#2+2")
    assert len(stones(tab)) == 3
    tab.click("#leave")
    tab.click("#next")
    assert tab.url.endswith("#3")
    for address, turn in (("1", "Move 2 of 4"), ("99", "The end"), ("junk", "Move 1 of 4")):
        tab.evaluate(f"location.hash = '{address}'")
        tab.get_by_text(turn).wait_for()
    tab.click("#worst button")
    tab.get_by_text("Move 3 of 4").wait_for()
    tab.go_back()
    tab.get_by_text("Move 1 of 4").wait_for()
    assert tab.url.endswith("#0")


@pytest.mark.parametrize("screen", [LAPTOP, PHONE])
def test_the_board_the_buttons_and_the_comment_are_in_view(screen, missed, visit):
    tab = visit(missed, "#2", screen)
    for name in ("#board", "#next", "#vary", "#comment"):
        box = tab.locator(name).bounding_box()
        assert box["y"] + box["height"] <= screen["height"], name
    assert tab.evaluate("document.documentElement.scrollWidth") <= screen["width"]
    boxes = [each.bounding_box() for each in tab.locator("button:visible, label:visible").all()]
    assert screen is LAPTOP or min(min(box["width"], box["height"]) for box in boxes) >= 44
    tab.click("#next")
    assert not tab.is_visible("#commented")


def test_a_summary_leads_to_the_worst_move_and_back(counter, capsys, visit):  # noqa: F811
    write_games()
    name = "my games #1 & 100%.html"
    found = as_json(capsys, "review", counter, "games", *NAMED, "--simulations", 0, "--out", name)
    worst, tab = found["players"][0]["worst"][0], visit(name, screen=PHONE)
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    tab.locator("a").first.click()
    assert f"played {worst['played']}. It lost {worst['points_lost']:.1f} points." in tab.inner_text("#played")
    tab.click("#summary")
    assert tab.inner_text("h1") == "The games of Ann"
