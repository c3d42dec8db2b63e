"""Plays whole games with a policy alone, and gives each player's moves as episodes of their own."""

from typing import NamedTuple

import numpy as np

from forward_models.games.base import BatchedGame
from framework.acting.search.network import Network


class Games(NamedTuple):
    steps: dict[str, np.ndarray]  # those of an environment; the episodes lie end to end
    returns: np.ndarray  # [games, players]
    lengths: np.ndarray
    to_come: np.ndarray  # for each step, what its player earned from there on


def play(game: BatchedGame, network: Network, count: int, temperature: float, random: np.random.Generator) -> Games:
    states, numbers = game.dealt(game.new_seeds(count, random)), np.arange(count)
    seen, returns = game.look(states), np.empty((count, game.num_players), np.float32)
    plies: list[tuple[np.ndarray, ...]] = []
    with network.evaluating(count) as evaluate:
        while len(numbers):
            game.require_end(len(plies) + 1)
            logits = evaluate(seen.obs)[0] + temperature * random.gumbel(size=seen.legal.shape)
            actions = np.where(seen.legal, logits, -np.inf).argmax(1)
            earned = seen.returns()[np.arange(len(numbers)), seen.mover]
            plies.append((numbers, seen.mover, seen.obs, seen.legal, actions, earned))
            seen = game.look(states := game.step(states, actions))
            returns[numbers], ongoing = seen.returns(), seen.ongoing
            states, numbers, seen = states[ongoing], numbers[ongoing], seen.rows(ongoing)
    numbers, movers, *columns = map(np.concatenate, zip(*plies, strict=True))
    episodes = numbers * game.num_players + movers
    order = np.argsort(episodes, kind="stable")
    s, mask, a, earned = (column[order] for column in columns)
    final, is_last = returns.ravel()[episodes[order]], np.diff(episodes[order], append=-1) != 0
    following = np.arange(len(order)) + ~is_last  # after a last step, nothing is read
    steps = {"s": s, "mask": mask, "a": a, "r": np.where(is_last, final, earned[following]) - earned}
    steps |= {"s_next": s[following], "mask_next": mask[following]}
    steps |= {"terminated": is_last, "truncated": np.zeros_like(is_last)}
    return Games(steps, returns, np.bincount(numbers), final - earned)
