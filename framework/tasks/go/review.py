"""A page that steps through a game beside the network's opinion of it."""

import json
from importlib.resources import files
from typing import Any

import numpy as np

from forward_models.go import notation, referee
from forward_models.go.board import Board, handicap_points
from forward_models.go.games import DETAILS
from forward_models.go.rules import COLOUR, POINT
from framework.errors import UsageError
from framework.io.files import replacing
from framework.tasks.go.player import Player
from framework.tasks.play_options import ReviewOptions

BATCH = 64
FAINTEST = 0.003  # of the chances that are drawn


def _opinions(player: Player, game: Board) -> list[dict[str, Any]]:
    """One for the position before each move, and one for the last."""
    played, movers = game.moves[:, POINT].tolist(), [*game.moves[:, COLOUR].tolist(), game.mover]
    opinions = []
    for first in range(0, len(movers), BATCH):
        plies = range(first, min(first + BATCH, len(movers)))
        boards = [game.after(ply) for ply in plies]
        logits, values = player.assess(boards, movers[first : plies.stop])
        for row, (ply, board) in enumerate(zip(plies, boards, strict=True)):
            legal = np.where(board.verdicts(movers[ply]) >= referee.REPEATS, logits[row], -np.inf)
            legal[-1] = max(legal[-1], -1e30)  # a full board leaves the pass
            chances = np.exp(legal - np.logaddexp.reduce(legal))
            order = np.argsort(-chances, kind="stable").tolist()
            opinion: dict[str, Any] = {"mover": movers[ply]}
            opinion["choices"] = [[move, round(chances[move], 4)] for move in order if chances[move] >= FAINTEST]
            if ply < len(played) and chances[played[ply]] > 0:
                opinion |= {"place": order.index(played[ply]) + 1, "chance": round(chances[played[ply]], 4)}
            if values is not None:
                opinion["black_wins"] = round(float(np.clip(1 + values[row] * movers[ply], 0, 2)) / 2, 3)
            opinions.append(opinion)
    return opinions


def write_review(player: Player, name: str, opt: ReviewOptions) -> dict[str, Any]:
    if not opt.out.lower().endswith((".html", ".htm")):
        raise UsageError(f"--out {opt.out}: the name must end in .html")
    game, record = notation.open_game(name, opt.encoding)
    player.require_size(game.size)
    opinions = _opinions(player, game)
    data = {key: record[key] for key in (*DETAILS, "size", "comments")} | {"network": player.name}
    data |= {"stones": game.stones.tolist(), "setup": game.setup, "opinions": opinions}
    data["stars"] = handicap_points(game.size, 9 if game.size > 13 else 5) or handicap_points(game.size, 4)
    # Without "<", nothing in the record can end the script element that holds it.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page = files(__package__).joinpath("review.html").read_text("utf-8").replace("{{game}}", text)
    with replacing(opt.out, "--out") as path:
        path.write_text(page, encoding="utf-8")
    agreed = sum(opinion.get("place") == 1 for opinion in opinions)
    print(f"Wrote {opt.out}. The network's first choice was played in {agreed} of {len(game.moves)} moves.")
    return {"out": opt.out, "moves": len(game.moves), "agreed": agreed}
