"""Reviews one game."""

from pathlib import Path
from typing import Any

from tqdm import tqdm

from forward_models.go import notation
from framework.errors import UsageError
from framework.io.outputs import replacing
from framework.io.terminal import shows_progress
from framework.tasks.go.play_options import ReviewOptions
from framework.tasks.go.player import GoPlayer
from framework.tasks.go.review.opinions import measure, opinions_of
from framework.tasks.go.review.page import review_as_page
from framework.tasks.go.review.review import Review, judge_of, set_terms
from framework.tasks.go.review.sgf import review_as_sgf


def review_game(player: GoPlayer, name: str, opt: ReviewOptions) -> dict[str, Any]:
    if not opt.out.lower().endswith((".html", ".htm", ".sgf")):
        raise UsageError(f"--out {opt.out}: the name must end in .html or .sgf")
    as_text = review_as_sgf if opt.out.lower().endswith(".sgf") else review_as_page
    if Path(opt.out).expanduser().resolve() == Path(name).expanduser().resolve():  # a review leaves out its variations
        raise UsageError(f"--out {opt.out} would replace the game record: give another name")
    game, record = notation.open_game(name, opt.encoding)
    set_terms(player, game, record)
    hidden = not shows_progress(opt.progress)
    with replacing(opt.out, "--out", opt.replace) as path:
        opinions = list(tqdm(opinions_of(player, game), "reviewing", len(game.moves) + 1, unit="move", disable=hidden))
        review = Review(game, record, opinions, measure(player), judge_of(player))
        path.write_text(as_text(review), encoding="utf-8", errors="replace")
    figures = review.figures()
    print(review.judge)
    print(f"Wrote {opt.out}. The network's first choice was played in {figures['agreed']} of {len(game.moves)} moves.")
    return {"out": opt.out, "network": player.name, **figures}
