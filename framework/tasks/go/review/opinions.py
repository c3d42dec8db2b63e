"""A player's opinion of each position and each move of a game. Scores and chances are Black's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from forward_models.go import referee
from forward_models.go.board import Board
from forward_models.go.rules import COLOUR, EMPTY, POINT
from framework.config.games import MAX_SIMULATIONS
from framework.tasks.games.thinking import Budget
from framework.tasks.go.player import GoPlayer

FAINTEST = 0.003  # of the chances that are drawn
VARIATION = 8  # moves
MISTAKE = {"points_lost": 2.0, "chance_lost": 0.05}
DEEPER, SHALLOWEST = 4, 16  # a second search has so many times the simulations, and at least so many
Opinion = dict[str, Any]


class _Judgement(NamedTuple):
    line: list[int]  # what it expects to be played
    estimates: dict[str, np.ndarray]  # the value, score and ownership, as far as the network has them


def measure(player: GoPlayer) -> str:
    return "points_lost" if player.has_ownership else "chance_lost"


def deeper_budget(player: GoPlayer) -> Budget | None:
    """None if the network cannot search."""
    simulations = DEEPER * (player.budget.simulations if player.budget else 0)
    return Budget(min(max(simulations, SHALLOWEST), MAX_SIMULATIONS)) if player.can_search else None


def _judge(player: GoPlayer, board: Board, colour: int, budget: Budget | None) -> _Judgement:
    mask = player.searchable((board.verdicts(colour) > referee.OWN_EYE) & ~player.futile(board, colour))
    if budget is None:
        outputs = {name: part[0] for name, part in player.assess([board], [colour]).items()}
        moves = np.flatnonzero(mask)
        best = int(moves[outputs.pop("policy")[moves].argmax()])
        return _Judgement([best], {name: colour * part for name, part in outputs.items()})
    root = player.root(board, colour, mask)
    line = (thinker := player.thinker(root.game)).lines(root, budget)[0]
    names = [*line.estimates, *["ownership"] * player.has_ownership]
    return _Judgement(line.moves, {name: colour * thinker.search.mean(name) for name in names})


def _judge_after(player: GoPlayer, board: Board, move: int, colour: int, budget: Budget | None) -> _Judgement:
    board = board.after(len(board.moves))
    board.play(move, colour)
    return _judge(player, board, -colour, budget)


def _choices(player: GoPlayer, board: Board, colour: int, played: int | None) -> Opinion:
    logits, futile = player.assess([board], [colour])["policy"][0], player.futile(board, colour)
    legal = np.where((board.verdicts(colour) >= referee.REPEATS) & ~futile, logits, -np.inf)
    legal[-1] = max(legal[-1], -1e30)  # a full board leaves the pass
    chances = np.exp(legal - np.logaddexp.reduce(legal))
    order = np.argsort(-chances, kind="stable").tolist()
    opinion: Opinion = {"choices": [[move, round(chances[move], 4)] for move in order if chances[move] >= FAINTEST]}
    if played is not None and chances[played] > 0:
        opinion |= {"place": order.index(played) + 1, "chance": round(chances[played], 4)}
    if played is not None and futile[played]:
        opinion["futile"] = "breaks a seki" if board.seki_liberties()[played] else "runs in a ladder that does not work"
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

    def lost(name: str) -> float:
        return max(0.0, float(colour * (better.estimates[name] - played.estimates[name])))

    losses = {"chance_lost": round(lost("value") / 2, 3)}
    if "score" in better.estimates:
        losses["points_lost"] = round(lost("score"), 1)
    return losses


def _captures(board: Board, line: list[int], colour: int) -> list[list[int]]:
    """The points whose stones each move of the line takes."""
    board, taken = board.after(len(board.moves)), []
    for number, move in enumerate(line):
        before = board.colours()
        board.play(move, colour * (-1) ** number)
        taken.append(np.flatnonzero((before != EMPTY) & (board.colours() == EMPTY)).tolist())
    return taken


def _second_opinion(player: GoPlayer, board: Board, played: int, colour: int, budget: Budget) -> Opinion:
    """It takes the place of the first. Only a mistake that it confirms gets a `better` line."""
    player.forget()  # the other searches must not inherit deeper trees, or their estimates would not compare
    now = _judge(player, board, colour, budget)
    best = now.line[0]
    better = _judge_after(player, board, best, colour, budget)
    answered = better if best == played else _judge_after(player, board, played, colour, budget)
    player.forget()
    opinion: Opinion = {"best": best, **_losses(better, answered, colour)}
    if opinion[measure(player)] >= MISTAKE[measure(player)]:
        line = [best, *better.line][:VARIATION]
        opinion |= {"better": line, "captures": _captures(board, line, colour)}
    return opinion


def opinions_of(player: GoPlayer, game: Board) -> Iterator[Opinion]:
    """One for the position before each move, and one for the last."""
    moves, movers = game.moves[:, POINT].tolist(), [*game.moves[:, COLOUR].tolist(), game.mover]
    by, budget, deeper = measure(player), player.budget, deeper_budget(player)
    player.forget()
    now = _judge(player, game.after(0), movers[0], budget)
    for ply, colour in enumerate(movers):
        board, played, best = game.after(ply), moves[ply] if ply < len(moves) else None, now.line[0]
        opinion = {"mover": colour, "best": best, **_choices(player, board, colour, played), **_standing(now.estimates)}
        if played is not None:
            # A network of records cannot tell whether a pass was right.
            is_judged = player.has_value and played != board.pass_move
            better = _judge_after(player, board, best, colour, budget) if is_judged and played != best else None
            now = answered = _judge(player, game.after(ply + 1), -colour, budget)
            if movers[ply + 1] == colour:
                now = _judge(player, game.after(ply + 1), colour, budget)
            if is_judged:
                opinion |= _losses(better or answered, answered, colour)
            if is_judged and deeper and opinion[by] >= MISTAKE[by]:
                opinion |= _second_opinion(player, board, played, colour, deeper)
        yield opinion
