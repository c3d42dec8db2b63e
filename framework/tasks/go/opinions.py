"""A player's opinion of each position and each move of a game. Scores and chances are Black's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from forward_models.go import referee
from forward_models.go.board import Board
from forward_models.go.rules import BLACK, COLOUR, POINT, WHITE
from framework.tasks.go.player import GoPlayer

SIDES = {"black": BLACK, "white": WHITE}
FAINTEST = 0.003  # of the chances that are drawn
VARIATION = 8  # moves
WORST = 5  # moves of each player
NOTICEABLE = {"points_lost": 1.0, "chance_lost": 0.02}
Opinion = dict[str, Any]


class _Judgement(NamedTuple):
    line: list[int]  # what it expects to be played
    estimates: dict[str, np.ndarray]  # the value, score and ownership, as far as the network has them


def _judge(player: GoPlayer, board: Board, colour: int) -> _Judgement:
    mask = player.searchable(board.verdicts(colour) > referee.OWN_EYE)
    if player.budget is None:
        outputs = {name: part[0] for name, part in player.assess([board], [colour]).items()}
        moves = np.flatnonzero(mask)
        best = int(moves[outputs.pop("policy")[moves].argmax()])
        return _Judgement([best], {name: colour * part for name, part in outputs.items()})
    root = player.root(board, colour, mask)
    line = (thinker := player.thinker(root.game)).lines(root, player.budget)[0]
    names = [*line.estimates, *["ownership"] * player.has_ownership]
    return _Judgement(line.moves, {name: colour * thinker.search.mean(name) for name in names})


def _choices(player: GoPlayer, board: Board, colour: int, played: int | None) -> Opinion:
    logits = player.assess([board], [colour])["policy"][0]
    legal = np.where(board.verdicts(colour) >= referee.REPEATS, logits, -np.inf)
    legal[-1] = max(legal[-1], -1e30)  # a full board leaves the pass
    chances = np.exp(legal - np.logaddexp.reduce(legal))
    order = np.argsort(-chances, kind="stable").tolist()
    opinion: Opinion = {"choices": [[move, round(chances[move], 4)] for move in order if chances[move] >= FAINTEST]}
    if played is not None and chances[played] > 0:
        opinion |= {"place": order.index(played) + 1, "chance": round(chances[played], 4)}
    return opinion


def _standing(estimates: dict[str, np.ndarray]) -> Opinion:
    opinion: Opinion = {}
    if "value" in estimates:
        opinion["black_wins"] = round(float(np.clip(1 + estimates["value"], 0, 2)) / 2, 3)
    if "score" in estimates:
        opinion["score"] = round(float(estimates["score"]), 1)
        # A digit for each point, from 0 for White's to 8 for Black's.
        opinion["owners"] = "".join(map(str, np.rint(4 * (1 + estimates["ownership"].clip(-1, 1))).astype(int)))
    return opinion


def _losses(better: _Judgement, played: _Judgement, colour: int) -> Opinion:
    """Both are of positions with the other side to move, so a bias toward the mover cancels out."""
    lost = {
        name: max(float(colour * (part - played.estimates[name])), 0.0)
        for name, part in better.estimates.items()
        if not part.ndim
    }
    return {"chance_lost": round(lost["value"] / 2, 3)} | (
        {"points_lost": round(lost["score"], 1)} if "score" in lost else {}
    )


def opinions_of(player: GoPlayer, game: Board) -> Iterator[Opinion]:
    """One for the position before each move, and one for the last."""
    moves, movers = game.moves[:, POINT].tolist(), [*game.moves[:, COLOUR].tolist(), game.mover]
    now = _judge(player, game.after(0), movers[0])
    for ply, colour in enumerate(movers):
        board, played = game.after(ply), moves[ply] if ply < len(moves) else None
        opinion = {"mover": colour, **_choices(player, board, colour, played), **_standing(now.estimates)}
        if played is not None:
            best, better = now.line[0], None
            # A network of records cannot tell whether a pass was right.
            if player.has_value and played not in (best, board.pass_move):
                board.play(best, colour)
                better = _judge(player, board, -colour)
            now = answered = _judge(player, game.after(ply + 1), -colour)
            if movers[ply + 1] == colour:
                now = _judge(player, game.after(ply + 1), colour)
            if player.has_value:
                opinion |= _losses(better or answered, answered, colour)
            if better and opinion[measure(player)] >= NOTICEABLE[measure(player)]:
                opinion["better"] = [best, *better.line][:VARIATION]
        yield opinion


def measure(player: GoPlayer) -> str:
    return "points_lost" if player.has_ownership else "chance_lost"


def worst_moves(opinions: list[Opinion], by: str) -> dict[str, list[int]]:
    """For each side, the numbers of moves before its costliest ones."""
    order = sorted((ply for ply, each in enumerate(opinions) if "better" in each), key=lambda ply: -opinions[ply][by])
    return {side: [ply for ply in order if opinions[ply]["mover"] == SIDES[side]][:WORST] for side in SIDES}
