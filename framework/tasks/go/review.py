"""A page, or an SGF file, that steps through a game beside a player's opinion of it."""

import json
import math
from importlib.resources import files
from pathlib import Path
from typing import Any

from tqdm import tqdm

from forward_models.go import notation, results, scoring
from forward_models.go.board import Board, handicap_points
from forward_models.go.games import DETAILS
from framework.errors import UsageError
from framework.io.outputs import replacing
from framework.tasks.go.opinions import Opinion, measure, opinions_of, worst_moves
from framework.tasks.go.play_options import ReviewOptions
from framework.tasks.go.player import GoPlayer
from framework.tasks.go.review_sgf import review_as_sgf


def _page(game: Board, record: dict[str, Any], opinions: list[Opinion], **more: Any) -> str:
    data = {key: record[key] for key in (*DETAILS, "size", "comments")} | more
    data |= {"stones": game.stones.tolist(), "setup": game.setup, "opinions": opinions}
    data["stars"] = handicap_points(game.size, 9 if game.size > 13 else 5) or handicap_points(game.size, 4)
    # Without "<", nothing in the record can end the script element that holds it.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return files(__package__).joinpath("review.html").read_text("utf-8").replace("{{game}}", text)


def write_review(player: GoPlayer, name: str, opt: ReviewOptions) -> dict[str, Any]:
    if not opt.out.lower().endswith((".html", ".htm", ".sgf")):
        raise UsageError(f"--out {opt.out}: the name must end in .html or .sgf")
    as_sgf = opt.out.lower().endswith(".sgf")
    if Path(opt.out).expanduser().resolve() == Path(name).expanduser().resolve():  # a review leaves out its variations
        raise UsageError(f"--out {opt.out} would replace the game record: give another name")
    game, record = notation.open_game(name, opt.encoding)
    game.komi = game.komi if player.komi is None else player.komi
    game.scoring = player.rules or scoring.named(record["rules"]) or scoring.JAPANESE
    player.require_size(game.size)
    if player.komi is not None:
        record["komi"] = f"{player.komi:g}"
    elif math.isnan(results.komi(record["komi"])):
        print(f"The record's komi, {record['komi']!r}, cannot be read, so the review takes {game.komi:g}.")
    hidden = None if opt.progress is None else not opt.progress
    with replacing(opt.out, "--out", opt.replace) as path:
        opinions = list(tqdm(opinions_of(player, game), "reviewing", len(game.moves) + 1, unit="move", disable=hidden))
        worst = worst_moves(opinions, measure(player))
        text = (
            review_as_sgf(game, record, opinions, worst)
            if as_sgf
            else _page(game, record, opinions, worst=worst, network=player.name)
        )
        path.write_text(text, encoding="utf-8", errors="replace")
    agreed = sum(opinion.get("place") == 1 for opinion in opinions)
    print(f"Wrote {opt.out}. The network's first choice was played in {agreed} of {len(game.moves)} moves.")
    mistakes = {
        side: [
            {"move": ply + 1, "better": notation.vertex(opinions[ply]["better"][0], game.size)}
            | {measure(player): opinions[ply][measure(player)]}
            for ply in plies
        ]
        for side, plies in worst.items()
    }
    return {"out": opt.out, "moves": len(game.moves), "agreed": agreed, "worst": mistakes}
